"""Streams that learn no encoder: their vectors summarise the utterance."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from boaw_mlops.base.records import Array
from boaw_mlops.encoders.base import BaseEncoder, BaseStream, Encoded, Fitting
from boaw_mlops.frontends import FrontEnd, Functionals
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.frontends.statistics import statistics


class Summary(BaseEncoder):
    """Gives one of a front end's summaries, or the statistics of its frames."""

    kind: Literal["summary"] = "summary"
    row: int | None
    """Which summary. None if the front end gives frames."""

    def encode(self, frames: Frames) -> Array:
        if self.row is None:
            return np.stack([statistics(utterance) for utterance in frames])
        return frames.values.take(frames.offsets[:-1] + self.row, axis=0)


class SummaryStream(BaseStream):
    """One member for each summary that the front end gives, such as each layer of a network."""

    encoder: Literal["summary"] = "summary"
    frontend: FrontEnd = Field(default_factory=Functionals)

    @property
    def shared(self) -> bool:
        # Nothing is learnt, so sharing only saves computing statistics again in each fold.
        return self.frontend.gives_frames

    def member_count(self, frames: Frames) -> int:
        return 1 if self.frontend.gives_frames else len(frames[0])

    def fit(self, fitting: Fitting) -> Iterator[Encoded]:
        encoder = Summary(row=None if self.frontend.gives_frames else fitting.member)
        yield Encoded(0, encoder, encoder.encode(fitting.frames))
