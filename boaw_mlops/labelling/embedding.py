"""One vector for an utterance, from front ends and poolers that need no labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.provenance import code_digest
from boaw_mlops.base.records import Array, Values, digest
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable, FrontEnd, Functionals, Pretrained
from boaw_mlops.frontends.frames import Frames, Pieces
from boaw_mlops.frontends.spectra import Analysis
from boaw_mlops.learning.averaging import Units
from boaw_mlops.model.model import Model
from boaw_mlops.poolers import Pooler, Summary
from boaw_mlops.poolers.summaries import SummaryStream
from boaw_mlops.waveform.cuts import UNCUT, Lengths
from boaw_mlops.waveform.preparation import Preparation

SENTENCES = Lengths(usual=4, longest=8, shortest=0.25, uncut=8)
"""How audio is cut before any labels can say what its utterances are like."""


class Part(NamedTuple):
    """A stretch of the vector's columns."""

    stream: str
    pooler: Pooler


@dataclass(frozen=True)
class Embedder:
    frontends: Mapping[str, FrontEnd]
    parts: Mapping[str, Part]
    """By the prefix of their columns."""
    preparation: Preparation
    lengths: Lengths

    @classmethod
    def of_settings(cls, settings: Settings) -> Self:
        """Take the summaries of the encoder's blocks or, if there is none, the functionals."""
        lengths = SENTENCES if settings.pieces else UNCUT
        for name, stream in settings.streams.items():
            if isinstance(stream, SummaryStream) and isinstance(stream.frontend, Pretrained):
                stream = stream.pinned()
                parts = _named([Part(name, Summary(row=row)) for row in _summary_rows(stream)])
                return cls({name: stream.frontend}, parts, settings.audio, lengths)
        parts = _named([Part("functionals", Summary(row=0))])
        return cls({"functionals": Functionals()}, parts, settings.audio, lengths)

    @classmethod
    def of_model(cls, model: Model) -> Self:
        """Take the summaries that its members use or, if there are none, its first member's bag."""
        heard = [
            Part(stream, member.pooler)
            for stream, member in model.members()
            if not isinstance(model.frontends[stream], FeatureTable)
        ]
        if not heard:
            raise InputError("This model hears no audio, but only your own features.")
        parts = _named([part for part in heard if isinstance(part.pooler, Summary)] or heard[:1])
        frontends = {part.stream: model.frontends[part.stream] for part in parts.values()}
        for frontend in frontends.values():
            frontend.check()
        return cls(frontends, parts, model.preparation, model.lengths)

    def vector(self, samples: Array, cache: Cache) -> Array:
        """Give the parts side by side as float32, each averaged over the utterance's pieces."""

        def compute() -> Values:
            return Values(values=np.concatenate(self._pool(samples), dtype=np.float32))

        return cache.get_or_compute("vectors", digest(self._key, samples), Values, compute).values

    def columns(self) -> list[str]:
        parts = zip(self.parts, self._pool(np.zeros(SAMPLE_RATE, np.float32)), strict=True)
        return [f"{name}_{column}" for name, values in parts for column in range(len(values))]

    def _pool(self, samples: Array) -> list[Array]:
        prepared = self.preparation.pieces(samples, self.lengths)
        rows = [
            {name: frontend.extract_from(analysis) for name, frontend in self.frontends.items()}
            for analysis in (Analysis(piece.samples) for piece in prepared)
        ]
        frames = {name: Frames.of([own[name] for own in rows]) for name in self.frontends}
        whole = Units.of_pieces(Pieces.of(Frames.of([np.array([p.facts for p in prepared])])))
        return [whole.average(p.pooler.pool(frames[p.stream]))[0] for p in self.parts.values()]

    @cached_property
    def _key(self) -> str:
        identities = [frontend.identity() for frontend in self.frontends.values()]
        code = code_digest("frontends", "labelling", "learning", "poolers", "waveform")
        return digest(identities, self.parts, self.preparation, self.lengths, code)


def _summary_rows(stream: SummaryStream) -> list[int | None]:
    """Give the range of blocks that starts last, since the first blocks help least."""
    assert isinstance(stream.frontend, Pretrained)
    if stream.frontend.gives_frames:
        return [None]
    ranges = stream.blocks or [f"0-{stream.frontend.n_blocks}"]
    first, last = max(tuple(map(int, text.split("-"))) for text in ranges)
    return list(range(first, last + 1))


def _named(parts: list[Part]) -> dict[str, Part]:
    """Name each after its stream and, where that has several, its block. Repeats fall away."""
    rows = {(part.stream, getattr(part.pooler, "row", None)): part for part in parts}
    streams = [stream for stream, _ in rows]
    return {
        f"{stream}_{row}" if streams.count(stream) > 1 else stream: part
        for (stream, row), part in rows.items()
    }
