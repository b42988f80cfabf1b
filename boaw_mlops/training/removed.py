"""Warnings about loudness and pauses: where preparing the audio removes what may be the label."""

from collections.abc import Iterator

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.confounds import NATURAL_SHARE, OTHER_SHARE, explained_by_label
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.training.lengths import timings

_LEAST_SOUND = 0.25
_BRIEF_WAIT = 0.2
"""Seconds. It is added to every wait, so that differences of a few frames do not count."""


def audit_preparation(
    training: Corpus, settings: Settings, cache: Cache, workers: Workers
) -> Iterator[str]:
    levels = [u.level + 1e-6 for u in training.utterances]
    share = explained_by_label(levels, training.labels, settings.task)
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
    heard = timings(training, cache, workers).query("sound > 0")
    share = explained_by_label(heard["wait"] + _BRIEF_WAIT, list(heard["label"]), settings.task)
    if share > OTHER_SHARE:
        yield (
            f"The wait before the sound follows the label, which explains {share:.0%} of its "
            "variance. The model will not hear it, because pauses are cut off. If the wait is what "
            "your label means, add --set audio.trim=false."
        )
    if (sound := heard["sound"].sum()) < _LEAST_SOUND * (seconds := heard["seconds"].sum()):
        yield (
            f"Only {sound / seconds:.0%} of the training audio stands out from its background, and "
            "the rest is cut off as pauses. To hear all of it, add --set audio.trim=false."
        )
