"""Held-out predictions of a stream's members, and their refit on all training utterances.

Nothing here ever sees a test utterance.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.learning.calibration import Calibration
from boaw_mlops.model.ensemble import Member
from boaw_mlops.poolers import Stream
from boaw_mlops.training.members import MemberTrainer, Params
from boaw_mlops.training.problem import Problem


class HeldOut(NamedTuple):
    """A member's calibration, and its calibrated outputs for `Problem.held_out`."""

    calibration: Calibration
    outputs: Array


@dataclass(frozen=True)
class StreamEvaluator:
    """Evaluates one stream at points of its search space, sharing all the work that they can."""

    name: str
    stream: Stream
    frames: FrameFile
    problem: Problem
    cache: Cache
    workers: Workers
    first_complexities: int | None = None
    """If set, only so many C are fitted together. Each larger one is fitted when it is tried."""

    @cached_property
    def key(self) -> str:
        """Covers all that a member's result depends on, apart from its point, seed and rows."""
        unrelated = {"frontend", "members", "search_members", "C", "every_size", "prune"}
        fixed = self.stream.model_dump(mode="json", exclude={*unrelated, *self.stream.space()})
        return digest(fixed, self.frames.key, self.problem.rows_key)

    @cached_property
    def n_members(self) -> int:
        return self.stream.member_count(self.frames.open())

    @property
    def n_search_members(self) -> int:
        return self.stream.search_count(self.frames.open())

    @property
    def complexities(self) -> tuple[float, ...]:
        return self.stream.C or self.problem.task.complexities

    def members_at(self, point: Params, n_members: int | None = None) -> range:
        return self.stream.members_at(point, self.frames.open())[:n_members]

    def held_out(self, points: Sequence[Params], n_members: int) -> list[list[HeldOut]]:
        """Cross-validate the first members at each point."""
        indices = range(len(self.problem.folds))
        fold_sets = [indices] if self.stream.shared else [[index] for index in indices]
        trainers = [
            replace(trainer, folds=folds)
            for trainer in self._trainers(points, n_members, all_complexities=self.n_search_members)
            for folds in fold_sets
        ]
        results = self.workers.map(
            MemberTrainer.cross_validate, trainers, f"cross-validating {self.name}", "fits"
        )
        margins: dict[tuple[object, ...], Array] = {
            (trainer.member, digest(trainer.options), size, C, fold): values
            for trainer, result in zip(trainers, results, strict=True)
            for (size, fold), stacked in result.items()
            for C, values in zip(trainer.complexities[size], stacked, strict=True)
        }

        @cache  # Points that differ in their members share members.
        def calibrated(*where: object) -> HeldOut:
            joined = np.concatenate([margins[*where, fold] for fold in indices])
            calibration = self.problem.calibrate(joined)
            return HeldOut(calibration, calibration.apply(joined))

        return [
            [
                calibrated(member, digest(self._options(point)), _size(point), float(point["C"]))
                for member in self.members_at(point, n_members)
            ]
            for point in points
        ]

    def refit(
        self, points: Sequence[Params], held_out: Sequence[Sequence[HeldOut]]
    ) -> list[list[Member]]:
        """Fit all members on all training utterances, at points that differ in ``N``."""
        trainers = self._trainers(points, self.n_members, all_complexities=0)
        results = self.workers.map(MemberTrainer.refit, trainers, f"fitting {self.name}", "members")
        refits = {
            (trainer.member, size): refit
            for trainer, result in zip(trainers, results, strict=True)
            for size, refit in result.items()
        }
        return [
            [
                Member(**dict(refits[member, _size(point)]), calibration=calibration)
                for member, (calibration, _) in zip(self.members_at(point), members, strict=True)
            ]
            for point, members in zip(points, held_out, strict=True)
        ]

    def _complexities(
        self, points: Sequence[Params], searching: bool
    ) -> dict[int, tuple[float, ...]]:
        """Give the C that a member is fitted with at each size."""
        together = self.complexities[: self.first_complexities] if searching else ()
        wanted: dict[int, set[float]] = defaultdict(set)
        for point in points:
            wanted[_size(point)].update(together if point["C"] in together else [float(point["C"])])
        return {size: tuple(sorted(values)) for size, values in wanted.items()}

    def _options(self, point: Params) -> Params:
        """Give the settings that make another pooler. `N` and `blocks` do not."""
        space = {k: v for k, v in self.stream.space().items() if k not in ("N", "blocks")}
        return {key: point.get(key, values[0]) for key, values in space.items()}

    def _trainers(
        self, points: Sequence[Params], n_members: int, *, all_complexities: int
    ) -> list[MemberTrainer]:
        """Make a trainer for each member and setting of its pooler, covering all its sizes.

        The first `all_complexities` members get every C, which costs little once the Gram matrix
        exists, and lets later trials and the final ensemble find their margins in the cache.
        """
        distinct = {digest(options): options for options in map(self._options, points)}
        members = sorted(
            {member for point in points for member in self.members_at(point, n_members)}
        )
        return [
            MemberTrainer(
                stream=self.stream,
                frames=self.frames,
                problem=self.problem,
                cache=self.cache,
                key=self.key,
                member=member,
                options=options,
                complexities=self._complexities(
                    [p for p in points if self._options(p) == options], member < all_complexities
                ),
            )
            for options in distinct.values()
            for member in members
        ]


def _size(point: Params) -> int:
    return int(point.get("N", 0))
