"""Warnings about loudness and pauses: where preparing the audio removes what may be the label."""

from collections.abc import Iterator

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.confounds import NATURAL_SHARE, OTHER_SHARE, explained_by_label
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.training.lengths import timings

_LEAST_SOUND = 0.25
_BRIEF_WAIT, _LEAST_DECIBELS = 0.25, 2
"""Waits under so many seconds are all alike, and so are levels with a smaller deviation."""
_LONG_PAUSE = 0.6


def audit_preparation(
    training: Corpus, settings: Settings, cache: Cache, workers: Workers
) -> Iterator[str]:
    heard = timings(training, cache, workers).query("share > 0")
    labels, varies = list(heard["label"]), 20 * np.log10(heard["level"]).std() > _LEAST_DECIBELS
    share = explained_by_label(heard["level"], labels, settings.task) if varies else 0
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
    share = explained_by_label(heard["wait"].clip(_BRIEF_WAIT), labels, settings.task)
    if share > OTHER_SHARE:
        yield (
            f"The wait before the sound follows the label, which explains {share:.0%} of its "
            "variance. The model will not hear it, because pauses are cut off. If the wait is what "
            "your label means, add --set audio.trim=false."
        )
    share = explained_by_label(heard["pause"].clip(_LONG_PAUSE), labels, settings.task)
    if settings.pieces and share > OTHER_SHARE:
        yield (
            f"Long pauses follow the label, which explains {share:.0%} of their variance. The "
            "model hears only those within a piece. To hear them all, add --set audio.trim=false."
        )
    if (sound := heard["share"].mean()) < _LEAST_SOUND:
        yield (
            f"Only {sound:.0%} of the training audio stands out from its background, and "
            "the rest is cut off as pauses. To hear all of it, add --set audio.trim=false."
        )
