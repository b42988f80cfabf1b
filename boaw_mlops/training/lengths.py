"""The timing of the training audio: how long pieces should be, and what cutting may remove."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.audio import MAX_SECONDS
from boaw_mlops.corpus.splits.confounds import NATURAL_SHARE, OTHER_SHARE, explained_by_label
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.frontends.timing import COLUMNS, Timing
from boaw_mlops.learning.metrics import spearman
from boaw_mlops.waveform.cuts import UNCUT, Lengths

_MOST_MEASURED, _MOST_SECONDS, _FEWEST_MEASURED = 600, 4 * 3600, 24
_FEWEST_IN_CLASS = 5
_LEAST_USUAL, _MOST_USUAL = 1.0, 6.0
"""No class shortens the pieces below the first. Recordings of minutes get pieces of the second."""
_LONGEST, _LEAST_PAUSE = 30.0, 0.35
_SHORT, _NEVER_SHORT = 0.35, 1.0
"""A word lasts the first of these, so it takes a corpus of long utterances to ask for more."""
_FOLLOWS = 0.25
"""A correlation from which a number counts as following a length."""
_LEAST_SOUND = 0.25
_BRIEF_WAIT, _LEAST_DECIBELS = 0.25, 2
"""Waits under so many seconds are all alike, and so are levels with a smaller deviation."""
_LONG_PAUSE = 0.6


def timings(training: Corpus, cache: Cache, workers: Workers) -> pd.DataFrame:
    """Give `Timing`'s columns, ``seconds`` and ``label`` for a sample of the utterances."""
    # A corpus is in the order of its audio's digests, so its first rows are a random sample.
    seconds = np.cumsum([u.seconds for u in training.utterances[:_MOST_MEASURED]])
    sample = training.utterances[: max(sum(seconds < _MOST_SECONDS), _FEWEST_MEASURED)]
    (file,), _ = extract(sample, [Timing()], cache, workers)
    table = pd.DataFrame(np.array(file.open().values, float), columns=COLUMNS)
    return table.assign(seconds=[u.seconds for u in sample], label=[u.label for u in sample])


def learn_lengths(training: Corpus, settings: Settings, cache: Cache, workers: Workers) -> Lengths:
    if not settings.hears_audio:
        return UNCUT
    each = [
        lengths_like(timings(training.for_target(target).labelled(), cache, workers), own)
        for target, own in settings.by_target().items()
    ]
    # All heads hear the same pieces, which must keep the context that any of them needs.
    lengths = max(each, key=lambda own: (own.longest, own.pause))
    whole = {"shortest": 0.0, "uncut": MAX_SECONDS}
    return lengths if settings.pieces else lengths.model_copy(update=whole)


def lengths_like(table: pd.DataFrame, settings: Settings) -> Lengths:
    """Choose lengths that every class has, so that a piece's length does not give its class away.

    Where length is meant to count, all the lengths of the corpus are kept. That is so for a number
    that follows it or the pauses, as fluency does, and with `audio.trim` off.
    """
    span = table["span"].where(settings.audio.trim & (table["span"] > 0), table["seconds"])
    classes = table["label"] if settings.task == "classification" else pd.Series(0, table.index)
    follows = settings.task == "regression" and any(
        abs(spearman(each.to_numpy(), table["label"].to_numpy(float))) >= _FOLLOWS
        for each in (span, table["pause"])
    )

    def by_class(values: "pd.Series[float]", quantile: float) -> list[float]:
        own = (each for _, each in values.groupby(classes) if len(each) >= _FEWEST_IN_CLASS)
        return [float(each.quantile(quantile)) for each in [values, *own]]

    usual = np.clip(min(by_class(span, 0.5)), min(_LEAST_USUAL, span.median()), _MOST_USUAL)
    if follows or not settings.audio.trim:
        longest, pause = min(1.2 * span.max(), 8 * usual, _LONGEST), table["pause"].max()
    else:
        longest = min(*by_class(span, 0.95), 2 * usual)
        # Pauses that are usual in some class may be what sets it apart.
        pause = max(min(by_class(table["pause"], 0.95)), 1.5 * max(by_class(table["pause"], 0.5)))
    briefest = span.quantile(0.01)
    return Lengths(
        usual=round(usual, 2),
        longest=round(max(longest, 1.5 * usual), 2),
        pause=round(max(pause, _LEAST_PAUSE), 2),
        shortest=round(min(briefest / 2, max(briefest / 4, _SHORT), _NEVER_SHORT), 2),
    )


def audit_preparation(
    training: Corpus, settings: Settings, cache: Cache, workers: Workers
) -> Iterator[str]:
    timing = timings(training, cache, workers).query("share > 0")
    labels, varies = list(timing["label"]), 20 * np.log10(timing["level"]).std() > _LEAST_DECIBELS
    share = explained_by_label(timing["level"], labels, settings.task) if varies else 0
    follows = f"The volume follows the label, which explains {share:.0%} of its variance."
    if settings.hears_audio and settings.audio.level:
        if share > OTHER_SHARE:
            yield (
                f"{follows} The model will not hear it, because all audio is brought to one "
                "loudness. If loudness is what your label means, add --set audio.level=false."
            )
    elif share > NATURAL_SHARE:
        yield (
            f"{follows} A model can learn it in place of the speech. Check how the audio was "
            "recorded."
        )
    if not (settings.hears_audio and settings.audio.trim):
        return
    share = explained_by_label(timing["wait"].clip(_BRIEF_WAIT), labels, settings.task)
    if share > OTHER_SHARE:
        yield (
            f"The wait before the sound follows the label, which explains {share:.0%} of its "
            "variance. The model will not hear it, because pauses are cut off. If the wait is what "
            "your label means, add --set audio.trim=false."
        )
    share = explained_by_label(timing["pause"].clip(_LONG_PAUSE), labels, settings.task)
    if settings.pieces and share > OTHER_SHARE:
        yield (
            f"Long pauses follow the label, which explains {share:.0%} of their variance. The "
            "model hears only those within a piece. To hear them all, add --set audio.trim=false."
        )
    if (sound := timing["share"].mean()) < _LEAST_SOUND:
        yield (
            f"Only {sound:.0%} of the training audio stands out from its background, and "
            "the rest is cut off as pauses. To hear all of it, add --set audio.trim=false."
        )
