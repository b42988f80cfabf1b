"""Streams that learn no pooler: their vectors summarise the utterance."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from boaw_mlops.base.records import Array
from boaw_mlops.frontends import FrontEnd, Functionals, Pretrained
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.frontends.statistics import statistics
from boaw_mlops.poolers.base import (
    BasePooler,
    BaseStream,
    Choices,
    Fitting,
    Pooled,
    Value,
)

Blocks = Annotated[str, StringConstraints(pattern=r"^(auto|deep|\d+-\d+)$")]
"""The first and the last of a network's blocks, such as ``3-8``, or a name in `named_ranges`."""


class Summary(BasePooler):
    """Gives one of a front end's summaries, or the statistics of its frames."""

    kind: Literal["summary"] = "summary"
    row: int | None
    """Which summary. None if the front end gives frames."""

    def pool(self, frames: Frames) -> Array:
        if self.row is None:
            return np.stack([statistics(utterance) for utterance in frames])
        return self.pool_some(frames, slice(None))

    def pool_some(self, frames: Frames, rows: Array | slice) -> Array:
        if self.row is None:
            return super().pool_some(frames, rows)
        return frames.take(frames.offsets[:-1][rows] + self.row)


class SummaryStream(BaseStream):
    """Members for each summary that the front end gives, such as each layer of a network."""

    encoder: Literal["summary"] = "summary"
    frontend: FrontEnd = Field(default_factory=Functionals)
    blocks: Choices[Blocks] | None = None
    """Ranges of a pretrained encoder, of which one gives the members. By default, all layers."""

    @model_validator(mode="after")
    def _ranges_can_be_had(self) -> Self:
        for text in set(self.blocks or ()) - {"auto", "deep"}:
            if not self._has_blocks:
                raise ValueError("blocks needs the front end 'pretrained', without a layer")
            if not _layers(text):
                raise ValueError(f"blocks = {text!r} is empty. Put the lower block first")
            last = getattr(self.frontend, "last_layer", None)
            if last is not None and _layers(text)[-1] > last:
                raise ValueError(f"blocks = {text!r} goes beyond last_layer = {last}")
        return self

    @property
    def _has_blocks(self) -> bool:
        return isinstance(self.frontend, Pretrained) and not self.frontend.gives_frames

    def space(self) -> dict[str, tuple[Value, ...]]:
        return {"blocks": self.blocks} if self.blocks else {}

    def check(self) -> None:
        self._with_ranges().frontend.check()

    def pinned(self) -> Self:
        stream = self._with_ranges()
        return stream.model_copy(update={"frontend": stream.frontend.pinned()})

    def _with_ranges(self) -> Self:
        """Spell the names out, and spare the front end the blocks that no range has."""
        if not (self.blocks and self._has_blocks):
            return self.model_copy(update={"blocks": None})
        assert isinstance(self.frontend, Pretrained)
        named = named_ranges(self.frontend.depth, self.frontend.n_blocks)
        ranges = {each for text in self.blocks for each in named.get(text, [text])}
        frontend = self.frontend.up_to(max(_layers(text)[-1] for text in ranges))
        return self.model_copy(update={"blocks": tuple(sorted(ranges)), "frontend": frontend})

    @property
    def shared(self) -> bool:
        # Nothing is learnt, so sharing only saves computing statistics again in each fold.
        return self.frontend.gives_frames

    def member_count(self, frames: Frames) -> int:
        return len(self.learners) * (1 if self.frontend.gives_frames else len(frames[0]))

    def search_count(self, frames: Frames) -> int:
        return self.member_count(frames) if self.blocks else super().search_count(frames)

    def members_at(self, point: Mapping[str, Value], frames: Frames) -> range:
        if not self.blocks:
            return super().members_at(point, frames)
        layers = _layers(str(point.get("blocks", self.blocks[0])))
        return range(len(self.learners) * layers.start, len(self.learners) * layers.stop)

    def fit(self, fitting: Fitting) -> Iterator[Pooled]:
        row = None if self.frontend.gives_frames else fitting.member // len(self.learners)
        pooler = Summary(row=row)
        yield Pooled(0, pooler, pooler.pool_some(fitting.frames, fitting.wanted))


def named_ranges(depth: int, last: int) -> dict[str, list[str]]:
    """Give ranges that span half of a network or more, since narrower ones win mostly by luck.

    The last third carries words rather than voice. That helps to rate how well someone speaks,
    so ``deep`` has it, but not to tell their mood, so ``auto`` spares it.

    >>> named_ranges(12, last=12), named_ranges(12, last=4)["auto"]
    ({'auto': ['1-6', '1-8', '3-8'], 'deep': ['3-8', '3-12']}, ['1-4', '1-4', '3-4'])
    """
    sixth, half, two_thirds = (max(1, round(depth * sixths / 6)) for sixths in (1, 3, 4))
    early = min(sixth + 1, two_thirds)
    ranges = {
        "auto": [(1, half), (1, two_thirds), (early, two_thirds)],
        "deep": [(early, two_thirds), (early, depth)],
    }
    return {
        name: [f"{min(low, last)}-{min(high, last)}" for low, high in own]
        for name, own in ranges.items()
    }


def _layers(blocks: str) -> range:
    first, last = map(int, blocks.split("-"))
    return range(first, last + 1)
