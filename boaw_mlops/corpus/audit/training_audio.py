"""A record of the audio that something was learnt from, so that no score is taken on it."""

from collections import defaultdict
from collections.abc import Collection
from typing import Self

import numpy as np

from boaw_mlops.base.records import Record, digest
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.fingerprints import matches
from boaw_mlops.corpus.utterances import Corpus, Utterance

_Span = tuple[int, int, int]
"""The first sample, the one after the last, and the channel or 0 for all."""


class TrainingAudio(Record):
    samples: frozenset[str] = frozenset()
    """Each `Utterance.digest`."""
    voices: frozenset[str] = frozenset()
    """Each speaker in each recording. A voice without a name stands for the whole recording."""
    fingerprints: frozenset[str] = frozenset()
    spans: dict[str, frozenset[_Span]] = {}  # noqa: RUF012  Pydantic gives each its own.
    """The parts of each `Utterance.recording`."""

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        rows, spans = corpus.utterances, defaultdict(set)
        for utterance in rows:
            spans[utterance.recording].add(_span(utterance))
        return cls(
            samples=frozenset(u.digest for u in rows),
            voices=frozenset(digest(u.recording, u.speaker) for u in rows if u.speaker),
            fingerprints=frozenset(u.fingerprint for u in rows if u.fingerprint),
            spans={recording: frozenset(parts) for recording, parts in spans.items()},
        )

    def __or__(self, other: Self) -> Self:
        both = {key: self.spans[key] | other.spans[key] for key in self.spans.keys() & other.spans}
        return type(self)(
            samples=self.samples | other.samples,
            voices=self.voices | other.voices,
            fingerprints=self.fingerprints | other.fingerprints,
            spans=self.spans | other.spans | both,
        )

    def among(self, corpus: Corpus, *, share: float = 0.0) -> list[Utterance]:
        """Find the rows that this audio gives away.

        These are its duplicates, its speakers in the same recording, and segments that have more
        than `share` in common with it.
        """
        rows = corpus.utterances
        near = {i for i, _ in matches([u.fingerprint for u in rows], list(self.fingerprints))}
        spans = {recording: np.array(list(parts)).T for recording, parts in self.spans.items()}

        def overlaps(utterance: Utterance) -> bool:
            first, last, channel = _span(utterance)
            firsts, lasts, channels = spans[utterance.recording]
            shared = (np.minimum(lasts, last) - np.maximum(firsts, first)).clip(0)
            audible = np.isin(channels, (0, channel)) | (channel == 0)
            return bool(shared[audible].sum() > share * (last - first) + 1)  # 1 is for rounding.

        return [
            u
            for i, u in enumerate(rows)
            if i in near
            or u.digest in self.samples
            or self._has_voice(u, (u.speaker, u.who.cell, ""))
            or (u.recording in spans and overlaps(u))
        ]

    def recordings_in(self, corpus: Corpus, speakers: Collection[str]) -> set[str]:
        """Find the recordings that were partly learnt from. Old records need `speakers`."""
        rows = {u.recording: u for u in corpus.utterances}
        return {key for key, u in rows.items() if key in self.spans or self._has_voice(u, speakers)}

    def _has_voice(self, utterance: Utterance, speakers: Collection[str]) -> bool:
        return any(digest(utterance.recording, speaker) in self.voices for speaker in speakers)


def _span(utterance: Utterance) -> _Span:
    first = round((utterance.start or 0) * SAMPLE_RATE)
    return first, first + round(utterance.seconds * SAMPLE_RATE), utterance.channel or 0
