"""What every kind of stream offers: a search space, and poolers fitted at points of it."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array, Record
from boaw_mlops.frontends import FrontEnd
from boaw_mlops.frontends.frames import Frames

Value = int | float | str | bool
Learner = Literal["svm", "ridge"]
T = TypeVar("T")
_SPELT_OUT = {"N", "C", "members"}

Choices = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
    AfterValidator(lambda values: tuple(sorted(set(values)))),
]
"""A setting that is fixed when given one value, and searched when given a list."""


class BasePooler(Record):
    """A fitted map from a piece's frames to one vector."""

    requirements: ClassVar[tuple[str, ...]] = ()
    """Distributions that a served model needs for this pooler, beyond the core ones."""

    @abstractmethod
    def pool(self, frames: Frames) -> Array:
        """Give float32 (n_pieces, n_features). No row depends on another. Thread-safe."""

    def pool_some(self, frames: Frames, rows: Array | slice) -> Array:
        return np.concatenate([self.pool(block) for _, block in frames.blocks(rows)])

    def curves(self) -> Mapping[str, Sequence[float]]:
        """Give what was measured at each step of fitting, by metric name."""
        return {}


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """What one member's pooler may learn from. It holds no labels and no test audio."""

    frames: Frames
    frames_key: str
    rows: Array
    """The pieces to learn from. The others are held out: pooled, but never learnt from."""
    speakers: Sequence[str]
    member: int
    """Position in the stream, from 0."""
    seed: int
    options: Mapping[str, Value]
    """One value for each key of the stream's `space`, except ``N`` and ``blocks``."""
    sizes: Sequence[int]
    """The values of ``N`` wanted, ascending. ``[0]`` if the stream has no ``N``."""
    cache: Cache
    wanted: Array | slice = field(default_factory=lambda: slice(None))
    """The pieces to pool, ascending."""


class Pooled(NamedTuple):
    size: int
    pooler: BasePooler
    vectors: Array
    """What `pooler` gives for the wanted pieces, whatever other sizes were asked for."""


class BaseStream(Record):
    """The settings of a stream. Each subclass names its pooler in the setting ``encoder``."""

    frontend: FrontEnd
    members: PositiveInt = 10
    """Seeds in the final ensemble."""
    search_members: PositiveInt = 3
    """Seeds in the ensemble that scores a trial."""
    C: Choices[Annotated[float, Field(gt=0, allow_inf_nan=False)]] | None = None
    """SVM complexities. By default, those of the task."""
    learners: Annotated[tuple[Learner, ...], Field(min_length=1)] = ("svm",)
    """The members take these in turn. Each summary of a front end gets a member of each kind."""
    clip: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Cut standardised features off at this many deviations, which tames heavy tails."""
    max_rows: NonNegativeInt = 20_000
    """Each member samples at most this many training rows, to bound memory. 0 means all."""
    copies_in_turn: bool = False
    """Give each member only one degraded copy of each utterance. Together they use them all."""
    copies_as_pairs: bool = False
    """Learn the labels from originals alone, and from some copies only to answer them alike."""
    every_size: bool = False
    """Fit all members at every ``N``, each with its best ``C``, and let those choose ``N``."""
    prune: bool = True
    """Whether the search may leave points out. By default, it does not if the user lists them."""

    @model_validator(mode="before")
    @classmethod
    def _prune_unless_spelt_out(cls, given: object) -> object:
        if isinstance(given, dict) and (given.get("every_size") or given.keys() & _SPELT_OUT):
            return {"prune": False} | given
        return given

    @property
    def shared(self) -> bool:
        """Whether one pooler, fitted on all training audio, serves every fold."""
        return False

    @property
    def shares_scaler(self) -> bool:
        """Whether the folds also share the standardisation of its vectors."""
        return False

    def space(self) -> dict[str, tuple[Value, ...]]:
        """Give the values of each pooler setting that can be searched, ``N`` among them."""
        return {}

    def member_count(self, frames: Frames) -> int:
        return self.members

    def search_count(self, frames: Frames) -> int:
        """Give the most members that score a trial."""
        return min(self.search_members, self.member_count(frames))

    def members_at(self, point: Mapping[str, Value], frames: Frames) -> range:
        """Give the members that make up the stream at a point of the search."""
        return range(self.member_count(frames))

    def learner(self, member: int) -> Learner:
        return self.learners[member // self.frontend.n_parts % len(self.learners)]

    def largest_size(self, frames: Frames, rows: Array) -> int | None:
        """Give the largest ``N`` that these pieces can supply, if there is a limit."""
        return None

    def check(self) -> None:
        """Raise `InputError` now if fitting cannot work, for example without an extra."""
        self.frontend.check()

    def pinned(self) -> Self:
        """Give this stream with a front end that can no longer change."""
        return self.model_copy(update={"frontend": self.frontend.pinned()})

    @abstractmethod
    def fit(self, fitting: Fitting) -> Iterator[Pooled]:
        """Yield a pooler and its vectors for each size, in order. Thread-safe."""
