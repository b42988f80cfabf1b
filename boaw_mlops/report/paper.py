"""The analyses of the ensemble papers, as rows of data.

They follow Gosztolya and Busa-Fekete (2021), sections VI and VII. Test scores are only read out:
the one row that they choose is marked as an oracle.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb
from statistics import fmean

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.learning.averaging import fuse
from boaw_mlops.learning.metrics import pearson
from boaw_mlops.learning.selection import Criterion
from boaw_mlops.report.blocks import Row
from boaw_mlops.report.scoring import Scoring
from boaw_mlops.training.results import EnsembleResult, Results, StreamResult

EVERY_SUBSET = comb(10, 5)
"""Enough for the papers' ten members."""


@dataclass(frozen=True)
class System:
    """A member or the ensemble at one point, alone or fused with the other streams."""

    point: EnsembleResult
    member: int | None
    """Its position in `point`."""
    weights: tuple[float, ...] | None
    """In the order of the job's streams. None if it stands alone."""
    scores: Mapping[str, float | None]
    """Under ``cv`` and ``test`` and, for a number, ``cv_pearson`` and ``test_pearson``."""

    @property
    def cv(self) -> float:
        return self.scores["cv"] or 0.0

    @property
    def test(self) -> float | None:
        return self.scores["test"]


@dataclass(frozen=True)
class Systems:
    """All the systems that one stream's members make, with fusion or without."""

    results: Results
    stream: str
    fused: bool

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring.of(self.results)

    @cached_property
    def members(self) -> list[list[System]]:
        """By finalist, then by member."""
        return [[self._system(p, m) for m in range(len(p.cv))] for p in self._finalists]

    @cached_property
    def ensembles(self) -> list[System]:
        return [self._system(point, None) for point in self._finalists]

    @property
    def single(self) -> System:
        """The first member, at the size where it does best in CV."""
        return _best([members[0] for members in self.members])

    @property
    def ensemble(self) -> System:
        return _best(self.ensembles)

    def outputs(self, system: System, key: str) -> Array:
        """Give a system's outputs for the set ``cv`` or ``test``."""
        parts = self._parts(system.point, system.member, key)
        return parts[0] if system.weights is None else fuse(parts, system.weights)

    def headline_rows(self) -> list[Row]:
        """Give single, average, the two maxima and ensemble. Each has its own best size."""
        everyone = [system for members in self.members for system in members]
        peers = max(self.members, key=lambda members: round(fmean(m.cv for m in members), 12))
        tested = self.ensemble.test is not None
        average = {
            **self.row(peers[0]),
            "member": None,
            "weight": None,
            **{
                key: None if score is None else fmean(member.scores[key] or 0 for member in peers)
                for key, score in peers[0].scores.items()
            },
        }
        rows = {
            "single": self.row(self.single),
            "average": average,
            "maximal (CV)": self.row(_best(everyone)),
            "maximal (test)": self.row(max(everyone, key=lambda s: round(s.test or 0, 12))),
            "ensemble": self.row(self.ensemble),
        }
        return [
            {"system": name, "oracle": name == "maximal (test)", **row}
            for name, row in rows.items()
            if tested or name != "maximal (test)"
        ]

    def row(self, system: System) -> Row:
        position = list(self.results.streams).index(self.stream)
        return {
            "stream": self.stream,
            "fused": self.fused,
            "N": system.point.params.get("N"),
            "C": system.point.params["C"],
            "member": None if system.member is None else system.point.numbers[system.member],
            "weight": None if system.weights is None else system.weights[position],
            **system.scores,
        }

    def scores(self, key: str) -> Array:
        """Give the members' scores under one key, as (n_finalists, n_members)."""
        return np.array([[member.scores[key] for member in row] for row in self.members])

    def correlations(self) -> Row:
        """Give Pearson's r of CV and test: raw, less each size's mean, and of those means."""
        cv, test = self.scores("cv"), self.scores("test")
        several = len(cv) > 1
        return {
            "fused": self.fused,
            "raw": _correlation(cv, test),
            "size_removed": _correlation(centred(cv), centred(test)) if several else None,
            "size_means": _correlation(cv.mean(axis=1), test.mean(axis=1)),
        }

    @property
    def _finalists(self) -> Sequence[EnsembleResult]:
        return self.results.streams[self.stream].finalists

    @cached_property
    def _others(self) -> dict[tuple[str, str], Array]:
        return {
            (name, key): getattr(stream.chosen, key).mean(axis=0)
            for name, stream in self.results.streams.items()
            for key in ("cv", "test")
        }

    def _parts(self, point: EnsembleResult, member: int | None, key: str) -> list[Array]:
        members = getattr(point, key)
        own = members.mean(axis=0) if member is None else members[member]
        names = self.results.streams if self.fused else [self.stream]
        return [own if name == self.stream else self._others[name, key] for name in names]

    def _system(self, point: EnsembleResult, member: int | None) -> System:
        cv, test = (self._parts(point, member, key) for key in ("cv", "test"))
        weights = self._best_weights(cv) if self.fused else None
        scores = self.scoring.cv.scores(fuse(cv, weights or [1]))
        scores |= self.scoring.test.scores(fuse(test, weights or [1]) if len(test[0]) else test[0])
        return System(point, member, weights, scores)

    def _best_weights(self, cv: Sequence[Array]) -> tuple[float, ...]:
        """Search the weights that the job's own search tried, by the same rule."""
        candidates = [
            tuple(float(trial.params[f"weight.{name}"]) for name in self.results.streams)
            for trial in self.results.fusion_trials
        ]
        merits = self._criterion.fusion_merits(
            list(map(self.results.cv.of_labelled, cv)), candidates
        )
        return candidates[int(merits.round(12).argmax())]

    @cached_property
    def _criterion(self) -> Criterion:
        cv = self.results.cv
        return Criterion(cv.task, cv.targets, cv.speakers, self.results.settings.search.rule)


def systems_of(results: Results, stream: str) -> list[Systems]:
    """Give a stream's systems alone and then, if fusing it is of interest, with the others."""
    fusible = len(results.streams) > 1 and in_full(results.streams[stream])
    return [Systems(results, stream, fused) for fused in (False, True)[: 1 + fusible]]


def in_full(stream: StreamResult) -> bool:
    """Whether it gets figures and fused rows: the model uses it, or the user asked for every N."""
    return bool(stream.weight) or len(stream.finalists) > 1


def subset_rows(
    scoring: Scoring, point: EnsembleResult, sizes: Sequence[int], most: int = EVERY_SUBSET
) -> list[Row]:
    """Score at `most` so many ensembles of each size from a point's members, as in Figure 8."""
    rows: list[Row] = []
    for size in sizes:
        subsets = _subsets(len(point.cv), size, most, scoring.cv.seed)
        for scored in scoring.sets:
            members = getattr(point, scored.key)
            found = [scored.scores(members[list(s)].mean(axis=0)) for s in subsets]
            scores, *pearsons = np.array([list(each.values()) for each in found]).T
            low, high = np.percentile(scores, [5, 95])
            where = {"set": scored.key, "N": point.params.get("N"), "members": size}
            spread = {"mean": scores.mean(), "p5": low, "p95": high}
            if pearsons:
                spread["mean_pearson"] = np.mean(pearsons)
            rows.append({**where, "subsets": len(subsets), **spread})
    return rows


def centred(scores: Array) -> Array:
    """Take each size's mean from its members' scores, which leaves the effect of the seed."""
    return np.asarray(scores - scores.mean(axis=1, keepdims=True)).round(12)


def _subsets(n_members: int, size: int, most: int, seed: int) -> list[tuple[int, ...]]:
    if comb(n_members, size) <= most:
        return list(combinations(range(n_members), size))
    rng = np.random.default_rng(seed)
    return [tuple(rng.choice(n_members, size, replace=False)) for _ in range(most)]


def _best(systems: Sequence[System]) -> System:
    return max(systems, key=lambda system: round(system.cv, 12))


def _correlation(cv: Array, test: Array) -> float | None:
    defined = cv.size > 2 and min(np.ptp(cv), np.ptp(test)) > 1e-12
    return pearson(cv.ravel(), test.ravel()) if defined else None
