"""Things that do not stop training, but that can make a score mean less than it seems to."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from boaw_mlops.corpus.findings import itemise
from boaw_mlops.corpus.utterances import Corpus, Task, Utterance

_MIN_UTTERANCES = 8
_RATE_SHARE = 0.25
_DURATION_SHARE = 0.5


def find_confounds(corpus: Corpus, task: Task) -> Iterator[str]:
    """Give warnings. Those about labels look at train and dev rows only."""
    if silent := [u for u in corpus.utterances if u.silent]:
        yield itemise("Silent audio", (u.place for u in sorted(silent, key=lambda u: u.row)))
    lengths = {u.seconds for u in corpus.utterances}
    if len(lengths) == 1 and len(corpus) > 1:
        yield (
            f"Every utterance has exactly the same length, {min(lengths):g} s. If the files were "
            "padded or cut to it, the padding can give away the label."
        )
    training = corpus.only("train", "dev").utterances
    if len(training) >= _MIN_UTTERANCES:
        yield from _rate_follows_label(training, task)
        yield from _duration_follows_label(training, task)


def _rate_follows_label(training: Sequence[Utterance], task: Task) -> Iterator[str]:
    rates = np.array([u.format.sample_rate for u in training])
    if any(_explained(rates == rate, training, task) > _RATE_SHARE for rate in set(rates)):
        lines = [
            "The sample rate follows the label, so a model can learn the recording set-up in place "
            "of the speech. Bring all files to the lowest rate, or use comparable recordings."
        ]
        for rate in sorted(set(rates)):
            counts = Counter(u.label for u in training if u.format.sample_rate == rate).most_common(
                5
            )
            lines.append(f"  {rate} Hz: " + ", ".join(f"{label!r} {n}" for label, n in counts))
        yield "\n".join(lines)


def _duration_follows_label(training: Sequence[Utterance], task: Task) -> Iterator[str]:
    share = _explained(np.log([u.seconds for u in training]), training, task)
    if share > _DURATION_SHARE:
        yield (
            f"The duration follows the label, which explains {share:.0%} of its variance. A model "
            "can learn the length in place of the speech. Check how the utterances were cut."
        )


def _explained(values: ArrayLike, utterances: Sequence[Utterance], task: Task) -> float:
    """Give the share of the values' variance that the labels explain: adjusted R squared."""
    y = np.asarray(values, float)
    labels = [u.label for u in utterances]
    if task == "regression":
        design = np.vander(np.array(labels, float), 2)
        fitted, parameters = design @ np.linalg.lstsq(design, y)[0], 2
    else:
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        fitted, parameters = (np.bincount(classes, y) / sizes)[classes], len(sizes)
    if np.ptp(y) == 0 or len(y) <= parameters:
        return 0.0
    return float(1 - np.sum((y - fitted) ** 2) / (len(y) - parameters) / y.var(ddof=1))
