"""Things that do not stop training, but that can make a score mean less than it seems to."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.findings import itemise
from boaw_mlops.corpus.readers.columns import SYNONYMS, plain
from boaw_mlops.corpus.utterances import Corpus, Task, Utterance

_MIN_UTTERANCES = 8
_FORMAT_SHARE = 0.25
OTHER_SHARE = 0.5
NATURAL_SHARE = 0.8
"""The limit for what naturally varies with the label: anger is louder, and takes more bits."""
_REGRESSION_RANGES = 4
_MOST_TRIED, _MOST_SHOWN = 100, 5

_FEWEST = 5
_MOST_UNEVEN = 10

_RESTATED = re.compile(rf"(label|{SYNONYMS['label'].replace(' ', '|')})(id|code|name|index|)")
_SET_UP = (
    "so a model can learn the recording set-up in place of the speech. Converting the files does "
    "not undo it. Use comparable recordings, or pass all of them through the poorest format."
)
_COLUMN = (
    "which is harmless if it only restates the label. If it tells where, how or whom you "
    "recorded, a model can learn that in its place: record each class under each value."
)


def find_confounds(corpus: Corpus, task: Task, targets: Container[str] = ()) -> Iterator[str]:
    """Give warnings. Those about labels look at train and dev rows only, and at no other target."""
    if silent := [u for u in corpus.utterances if u.silent]:
        yield itemise("Silent audio", (u.place for u in sorted(silent, key=lambda u: u.row)))
    lengths = {u.seconds for u in corpus.utterances}
    if len(lengths) == 1 and len(corpus) > 1:
        yield (
            f"Every utterance has exactly the same length, {min(lengths):g} s. If the files were "
            "padded or cut to it, the padding can give away the label."
        )
    if task == "classification":
        yield from _small_classes(corpus)
    training = corpus.only("train", "dev").labelled().utterances
    if len(training) >= _MIN_UTTERANCES:
        yield from _following_label(training, task, targets)


def _small_classes(corpus: Corpus) -> Iterator[str]:
    sizes = Counter(corpus.only("train").labelled().labels)
    largest = max(sizes.values(), default=0)
    enough = max(_FEWEST, largest / _MOST_UNEVEN)
    if small := [f"{label!r} has {n}" for label, n in sorted(sizes.items()) if n < enough]:
        yield (
            f"Some classes have too few training utterances to learn reliably: {', '.join(small)}, "
            f"and the largest has {largest}. Each class counts equally in UAR, so these few sway "
            "it. Add recordings, or merge or drop these classes."
        )


def _following_label(
    training: Sequence[Utterance], task: Task, targets: Container[str]
) -> Iterator[str]:
    labels = [u.label for u in training]
    classes = as_classes(labels, task)
    rows = np.arange(len(training))
    # What differs from one speaker to the next, such as age, would otherwise seem to decide any
    # label that belongs to the speaker. A format is audible, so it counts even by chance.
    speakers = _codes([u.speaker or f"\0{row}" for row, u in enumerate(training)])
    formats = [_format(u) for u in training]
    suspects = [
        (name, [f[name] for f in formats], rows, _FORMAT_SHARE, _SET_UP) for name in formats[0]
    ]
    for name in sorted({name for u in training for name in u.extras}):
        if name not in targets and not _RESTATED.fullmatch(plain(name)):
            cells = [repr(u.extras.get(name, "")) for u in training]
            suspects.append((f"column {name!r}", cells, speakers, OTHER_SHARE, _COLUMN))
    for name, values, units, limit, advice in suspects:
        if _association(values, classes, units) > limit:
            yield "\n".join([f"The {name} follows the label, {advice}", *_table(values, labels)])
    for name, amounts, limit, advice in _amounts(training):
        if (share := explained_by_label(amounts, labels, task)) > limit:
            yield (
                f"The {name} follows the label, which explains {share:.0%} of its variance. A "
                f"model can learn it in place of the speech. Check how the audio was {advice}."
            )


def explained_by_label(amounts: ArrayLike, labels: Sequence[str], task: Task) -> float:
    """Give the share of the variance of these amounts' logarithms that the label explains."""
    if len(labels) < _MIN_UTTERANCES:
        return 0.0
    return _explained(np.log(amounts), _codes(as_classes(labels, task)), np.arange(len(labels)))


def as_classes(labels: Sequence[str], task: Task) -> Sequence[str]:
    return _ranges(labels) if task == "regression" else labels


def _amounts(rows: Sequence[Utterance]) -> Iterator[tuple[str, list[float], float, str]]:
    yield "duration", [u.seconds for u in rows], OTHER_SHARE, "cut"
    if not any(u.format.lossless or u.start or u.end for u in rows):
        yield "bit rate", [u.path.stat().st_size / u.seconds for u in rows], NATURAL_SHARE, "saved"


def _format(utterance: Utterance) -> dict[str, str]:
    stored = utterance.format
    filtered = 2 * utterance.bandwidth < min(stored.sample_rate, SAMPLE_RATE)
    return {
        "sample rate": f"{stored.sample_rate} Hz",
        "file format": stored.codec,
        "number of channels": str(stored.channels),
        "bandwidth": f"nothing above {utterance.bandwidth} Hz" if filtered else "full",
    }


def _ranges(labels: Sequence[str]) -> list[str]:
    """Cut numeric labels into a few classes of about equal size.

    >>> _ranges(["0.5", "9", "2", "30", "0.5"])
    ['0', '2', '1', '3', '0']
    """
    numbers = np.array(labels, float)
    distinct, codes = np.unique(numbers, return_inverse=True)
    if len(distinct) > _REGRESSION_RANGES:
        codes = np.searchsorted(np.sort(numbers), numbers) * _REGRESSION_RANGES // len(numbers)
    return list(map(str, codes))


def _association(values: Sequence[str], classes: Sequence[str], units: Array) -> float:
    """Tell how well the values predict some class, or the classes some value."""
    a, b = _codes(values), _codes(classes)
    return max(
        _explained(target == common, groups, units)
        for target, groups in ((a, b), (b, a))
        for common in np.argsort(-np.bincount(target), kind="stable")[:_MOST_TRIED]
    )


def _explained(values: ArrayLike, groups: Array, units: Array) -> float:
    """Give R squared of predicting each value by its group's mean over the other units.

    So a group that lies within one unit, as each does in a column of IDs, explains nothing.
    """
    y = np.asarray(values, float)
    if np.ptp(y) == 0:
        return 0.0
    y = y - y.mean()
    own = _codes(groups * len(y) + units)
    sums, sizes = (np.bincount(groups, w)[groups] - np.bincount(own, w)[own] for w in (y, None))
    return float(1 - np.sum((y - sums / sizes.clip(1)) ** 2) / np.sum(y**2))


def _codes(values: ArrayLike) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _table(values: Sequence[str], labels: Sequence[str]) -> Iterator[str]:
    for value, _ in Counter(values).most_common(_MOST_SHOWN):
        counts = Counter(label for v, label in zip(values, labels, strict=True) if v == value)
        yield f"  {value}: " + ", ".join(f"{k!r} {n}" for k, n in counts.most_common(_MOST_SHOWN))
