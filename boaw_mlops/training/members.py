"""The work that is handed to workers: one member's held-out margins, or its final fit.

Each caches what it finishes, and holds the vectors of a bounded number of utterances.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array, Record, Values, digest
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.learning.linear import Ridge, Svm
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.learning.span import Span
from boaw_mlops.poolers import Pooler, Stream
from boaw_mlops.poolers.base import Fitting, Pooled, Value
from boaw_mlops.training.problem import ORIGINAL, Problem

Params = Mapping[str, Value]
"""A point of a search: ``C``, ``N`` if the stream has one, and the other settings searched."""
_Machines = tuple[Scaler, Sequence[Svm]]


class Refit(Record):
    pooler: Pooler
    scaler: Scaler
    svm: Svm | Ridge


def member_seed(seed: int, member: int) -> int:
    """Give each member its own seed, such that runs with different seeds share none."""
    return 10_000 * seed + member


@dataclass(frozen=True, kw_only=True)
class MemberTrainer:
    """The work on one member that a single pass over the frames can serve."""

    stream: Stream
    frames: FrameFile
    problem: Problem
    cache: Cache
    key: str
    member: int
    options: Params
    complexities: Mapping[int, tuple[float, ...]]
    """The values of C, for each codebook size."""
    folds: Sequence[int] = ()
    """The folds to cross-validate. There are several only if they share the pooler."""

    def cross_validate(self) -> dict[tuple[int, int], Array]:
        """Give (n_complexities, n_held_out, n_outputs) margins, by size and fold."""
        folds = {index: self.problem.folds[index] for index in self.folds}
        # All other utterances are predicted: one search's inner fold is another's outer fold.
        origins = self.problem.rows.origins
        others = {i: np.flatnonzero(~np.isin(origins, origins[f.train])) for i, f in folds.items()}
        entries = {(n, i): self._entry(n, folds[i].train) for n in self.complexities for i in folds}
        found = {key: self.cache.get("scores", entry, Values) for key, entry in entries.items()}
        done = {key: margins.values for key, margins in found.items() if margins}
        if lacking := {size for size, _ in entries.keys() - done.keys()}:
            train = folds[self.folds[0]].train
            learnt = self._sample(self.problem.learnt if self.stream.shared else train)
            rest = np.setdiff1d(np.concatenate(list(others.values())), learnt)
            first, *later = np.split(rest, range(self._at_once, len(rest), self._at_once))
            wanted = np.union1d(learnt, first)
            for size, pooler, vectors in self._pool(train, wanted, lacking):
                parts = {
                    index: np.intersect1d(learnt, fold.train)
                    for index, fold in folds.items()
                    if (size, index) not in done
                }
                fitted = self._fit_folds(vectors, wanted, learnt, parts, size)
                frames = self.frames.open()
                blocks = chain(
                    [(wanted, vectors)], ((r, pooler.pool_some(frames, r)) for r in later)
                )
                for index, margins in self._margins(fitted, others, blocks).items():
                    done[size, index] = margins
                    self.cache.put("scores", entries[size, index], Values(values=margins))
        return {
            (size, index): margins[:, others[index].searchsorted(folds[index].held_out)]
            for (size, index), margins in done.items()
        }

    def refit(self) -> dict[int, Refit]:
        entries = {size: self._entry(size, self.problem.learnt) for size in self.complexities}
        found = {size: self.cache.get("members", entry, Refit) for size, entry in entries.items()}
        done = {size: refit for size, refit in found.items() if refit}
        if lacking := entries.keys() - done.keys():
            rows = self._sample(self.problem.learnt)
            for size, pooler, vectors in self._pool(self.problem.learnt, rows, lacking):
                scaler, (svm,) = self._fit(vectors, rows, rows, size)
                parts = {"pooler": pooler, "scaler": scaler, "svm": svm}
                done[size] = Refit.model_validate(parts)
                self.cache.put("members", entries[size], done[size])
        return done

    @property
    def _most_rows(self) -> int:
        """Scaling by speaker needs all of a speaker's rows at once."""
        bounded = self.stream.max_rows and self.problem.min_speaker_utterances is None
        return self.stream.max_rows if bounded else 4 * len(self.problem.targets)

    @property
    def _at_once(self) -> int:
        """How many rows are pooled together only to be predicted."""
        return -(-self._most_rows // 4)

    def _sample(self, rows: Array) -> Array:
        variants = self.problem.rows.variants
        if self.stream.copies_in_turn and variants.max() > ORIGINAL:
            rows = rows[np.isin(variants[rows], [ORIGINAL, 1 + self.member % variants.max()])]
        labelled = rows[variants[rows] == ORIGINAL] if self.stream.copies_as_pairs else rows
        sample = self.problem.sample(labelled, self._most_rows, self._seed)
        return np.union1d(sample, self.problem.pairs(rows, self.stream.copies_as_pairs))

    @property
    def _seed(self) -> int:
        return member_seed(self.problem.seed, self.member)

    def _entry(self, size: int, rows: Array) -> str:
        """Name the work by what it learns from, so that nested searches find each other's."""
        point = self.member, self.options, size, self.complexities[size]
        return digest(self.key, point, rows, self._pooler_rows(rows))

    def _pooler_rows(self, rows: Array) -> Array:
        """A shared pooler learns from every original, and from no copy."""
        return self.problem.originals if self.stream.shared else rows

    def _pool(self, rows: Array, wanted: Array, sizes: Iterable[int]) -> Iterator[Pooled]:
        return self.stream.fit(
            Fitting(
                frames=self.frames.open(),
                frames_key=self.frames.key,
                rows=self.problem.thinned(self._pooler_rows(rows)),
                speakers=self.problem.rows.speakers,
                member=self.member,
                seed=self._seed,
                options=self.options,
                sizes=sorted(sizes),
                cache=self.cache,
                wanted=wanted,
            )
        )

    def _fit_folds(
        self, vectors: Array, pooled: Array, learnt: Array, parts: Mapping[int, Array], size: int
    ) -> dict[int, _Machines]:
        """Learn from each part of `learnt`. With one scaler for all, they can use short vectors."""
        shared = self.stream.shares_scaler and self.problem.min_speaker_utterances is None
        if not (shared and len(learnt) < vectors.shape[1]):
            return {index: self._fit(vectors, pooled, rows, size) for index, rows in parts.items()}
        scaler = Scaler.fit(own := vectors[pooled.searchsorted(learnt)], self.stream.clip)
        span, unscaled = Span.of(scaler.apply(own)), Scaler.none(len(learnt))
        short = (self._fit(span.coordinates, learnt, x, size, unscaled) for x in parts.values())
        return {i: (scaler, span.absorbed(svms)) for i, (_, svms) in zip(parts, short, strict=True)}

    def _fit(
        self, vectors: Array, pooled: Array, rows: Array, size: int, scaler: Scaler | None = None
    ) -> _Machines:
        """Learn from `rows`, which are among the `pooled` rows that have these vectors."""
        own, stream = vectors[pooled.searchsorted(rows)], self.stream
        scaler, learner = scaler or Scaler.fit(own, stream.clip), stream.learner(self.member)
        setup = self.complexities[size], scaler, learner, stream.copies_as_pairs
        return scaler, self.problem.fit(own, rows, *setup)

    def _margins(
        self,
        fitted: Mapping[int, _Machines],
        others: Mapping[int, Array],
        blocks: Iterable[tuple[Array, Array]],
    ) -> dict[int, Array]:
        """Give the margins of each fold's `others`, whose vectors come in blocks."""
        problem, parts = self.problem, defaultdict(list)
        for rows, vectors in blocks:
            for index, (scaler, machines) in fitted.items():
                own = np.isin(rows, others[index])
                scaled = problem.scale(scaler, vectors[own], rows[own]).astype(np.float64)
                margins = np.stack([problem.task.margins(svm, scaled) for svm in machines])
                parts[index].append((rows[own], margins))
        return {
            index: np.hstack([s for _, s in own])[:, np.hstack([r for r, _ in own]).argsort()]
            for index, own in parts.items()
        }
