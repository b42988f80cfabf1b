"""Held-out predictions of a stream's members, and their refit on all training utterances.

Nothing here ever sees a test utterance. Every task caches what it finishes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array, Record, Values, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.encoders import Encoder, Stream
from boaw_mlops.encoders.base import Encoded, Fitting, Value
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.learning.calibration import Calibration
from boaw_mlops.learning.linear import Ridge, Svm
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.model.ensemble import Member
from boaw_mlops.training.problem import Problem

Params = Mapping[str, Value]
"""A point of a search: ``C``, ``N`` if the stream has one, and the other settings searched."""


class _Refit(Record):
    encoder: Encoder
    scaler: Scaler
    svm: Svm | Ridge


@dataclass(frozen=True, kw_only=True)
class _Job:
    """The work on one member that a single pass over the frames can serve."""

    stream: Stream
    frames: FrameFile
    problem: Problem
    cache: Cache
    key: str
    member: int
    options: Params
    complexities: Mapping[int, tuple[float, ...]]
    """For each codebook size."""
    folds: Sequence[int] = ()

    def entry(self, size: int, rows: Array) -> str:
        """Name the work by what it learns from, so that nested searches find each other's."""
        point = self.member, self.options, size, self.complexities[size]
        return digest(self.key, point, rows, self.encoder_rows(rows))

    def encoder_rows(self, rows: Array) -> Array:
        """A shared encoder learns from every original, and from no copy."""
        return self.problem.originals if self.stream.shared else rows

    def fit(self, vectors: Array, rows: Array, size: int) -> tuple[Scaler, Sequence[Svm]]:
        learner = self.stream.learner(self.member)
        return self.problem.fit(vectors, rows, self.complexities[size], self.stream.clip, learner)

    def encode(self, rows: Array, sizes: Sequence[int]) -> Iterator[Encoded]:
        if sizes:
            yield from self.stream.fit(
                Fitting(
                    frames=self.frames.open(),
                    frames_key=self.frames.key,
                    rows=self.encoder_rows(rows),
                    speakers=self.problem.rows.speakers,
                    member=self.member,
                    seed=member_seed(self.problem.seed, self.member),
                    options=self.options,
                    sizes=sorted(sizes),
                    cache=self.cache,
                )
            )


def member_seed(seed: int, member: int) -> int:
    """Give each member its own seed, such that runs with different seeds share none."""
    return 10_000 * seed + member


def _cross_validate(job: _Job) -> dict[tuple[int, int], Array]:
    """Give (n_complexities, n_held_out, n_outputs) scores, by size and fold."""
    problem, folds = job.problem, {index: job.problem.folds[index] for index in job.folds}
    # All other rows are scored: an inner fold of one search is the outer fold of another.
    every = np.arange(len(problem.targets))
    others = {index: np.setdiff1d(every, fold.train) for index, fold in folds.items()}
    entries = {(n, i): job.entry(n, folds[i].train) for n in job.complexities for i in folds}
    found = {key: job.cache.get("scores", entry, Values) for key, entry in entries.items()}
    done = {key: scores.values for key, scores in found.items() if scores}
    lacking = list({size for size, _ in entries.keys() - done.keys()})
    for size, _, vectors in job.encode(folds[job.folds[0]].train, lacking):
        for index in (index for index in folds if (size, index) not in done):
            scaler, machines = job.fit(vectors, folds[index].train, size)
            scaled = problem.scale(scaler, vectors, others[index]).astype(np.float64)
            done[size, index] = np.stack([problem.task.scores(svm, scaled) for svm in machines])
            job.cache.put("scores", entries[size, index], Values(values=done[size, index]))
    return {
        (size, index): scores[:, others[index].searchsorted(folds[index].held_out)]
        for (size, index), scores in done.items()
    }


def _refit(job: _Job) -> dict[int, _Refit]:
    rows = job.problem.learnt
    entries = {size: job.entry(size, rows) for size in job.complexities}
    found = {size: job.cache.get("members", entry, _Refit) for size, entry in entries.items()}
    done = {size: refit for size, refit in found.items() if refit}
    for size, encoder, vectors in job.encode(rows, [size for size in found if size not in done]):
        scaler, (svm,) = job.fit(vectors, rows, size)
        done[size] = _Refit.model_validate({"encoder": encoder, "scaler": scaler, "svm": svm})
        job.cache.put("members", entries[size], done[size])
    return done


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

    @cached_property
    def key(self) -> str:
        """Covers all that a member's result depends on, apart from its point, seed and rows."""
        unrelated = {"frontend", "members", "search_members", "C", "every_size"}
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

    def team(self, point: Params, n_members: int | None = None) -> range:
        return self.stream.team(point, self.frames.open())[:n_members]

    def held_out(self, points: Sequence[Params], n_members: int) -> list[list[HeldOut]]:
        """Cross-validate the first members at each point."""
        indices = range(len(self.problem.folds))
        fold_sets = [indices] if self.stream.shared else [[index] for index in indices]
        jobs = [
            replace(job, folds=folds)
            for job in self._jobs(points, n_members, all_complexities=self.n_search_members)
            for folds in fold_sets
        ]
        results = self.workers.map(_cross_validate, jobs, f"{self.name}: cross-validation")
        scores: dict[tuple[object, ...], Array] = {
            (job.member, digest(job.options), size, C, fold): values
            for job, result in zip(jobs, results, strict=True)
            for (size, fold), stacked in result.items()
            for C, values in zip(job.complexities[size], stacked, strict=True)
        }

        @cache  # Points that differ in their team share members.
        def calibrated(*where: object) -> HeldOut:
            pooled = np.concatenate([scores[*where, fold] for fold in indices])
            calibration = self.problem.calibrate(pooled)
            return HeldOut(calibration, calibration.apply(pooled))

        return [
            [
                calibrated(member, digest(self._options(point)), _size(point), float(point["C"]))
                for member in self.team(point, n_members)
            ]
            for point in points
        ]

    def refit(
        self, points: Sequence[Params], held_out: Sequence[Sequence[HeldOut]]
    ) -> list[list[Member]]:
        """Fit all members on all training utterances, at points that differ in ``N``."""
        jobs = self._jobs(points, self.n_members, all_complexities=0)
        results = self.workers.map(_refit, jobs, f"{self.name}: final fit")
        refits = {
            (job.member, size): refit
            for job, result in zip(jobs, results, strict=True)
            for size, refit in result.items()
        }
        return [
            [
                Member(**dict(refits[member, _size(point)]), calibration=calibration)
                for member, (calibration, _) in zip(self.team(point), members, strict=True)
            ]
            for point, members in zip(points, held_out, strict=True)
        ]

    def _options(self, point: Params) -> Params:
        """Give the settings that make another encoder. Sizes and teams share theirs."""
        space = {k: v for k, v in self.stream.space().items() if k not in ("N", "blocks")}
        return {key: point.get(key, values[0]) for key, values in space.items()}

    def _jobs(
        self, points: Sequence[Params], n_members: int, *, all_complexities: int
    ) -> list[_Job]:
        """Make a job for each member and encoder variant, covering all its sizes.

        The first `all_complexities` members get every C, which costs little once the Gram matrix
        exists, and lets later trials and the final ensemble find their scores in the cache.
        """
        variants = {digest(options): options for options in map(self._options, points)}
        members = sorted({member for point in points for member in self.team(point, n_members)})
        return [
            _Job(
                stream=self.stream,
                frames=self.frames,
                problem=self.problem,
                cache=self.cache,
                key=self.key,
                member=member,
                options=options,
                complexities={
                    _size(p): self.complexities if member < all_complexities else (float(p["C"]),)
                    for p in points
                    if self._options(p) == options
                },
            )
            for options in variants.values()
            for member in members
        ]


def _size(point: Params) -> int:
    return int(point.get("N", 0))
