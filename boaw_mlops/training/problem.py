"""The training rows: their labels, how they belong together, and their folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, digest
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.learning.linear import Svm
from boaw_mlops.learning.scaling import Scaler, speaker_groups
from boaw_mlops.learning.selection import Judge, Rule
from boaw_mlops.learning.tasks import Task


@dataclass(frozen=True)
class Rows:
    """Each field has one entry for each row."""

    speakers: Sequence[str]
    origins: Array
    """The row of the utterance that this one was made from. A row goes where its origin goes."""
    units: Array
    """What gets one decision, from the mean of its rows' outputs."""
    groups: Sequence[str]
    """What folds keep together."""

    @classmethod
    def of(cls, speakers: Sequence[str]) -> Self:
        """Give rows that are each an utterance with its own decision, grouped by speaker."""
        each = np.arange(len(speakers))
        return cls(speakers, origins=each, units=each, groups=speakers)

    def following(self, fold: Fold) -> Fold:
        """Put each row on the side of its origin."""
        train, held_out = (np.isin(self.origins, side) for side in (fold.train, fold.held_out))
        for name, values in (("unit", self.units), ("group", np.asarray(self.groups))):
            if (torn := np.intersect1d(values[train], values[held_out])).size:
                raise ValueError(f"The {name} {torn[0]} is on both sides of a fold.")
        return Fold(np.flatnonzero(train), np.flatnonzero(held_out))


@dataclass(frozen=True)
class Problem:
    task: Task
    targets: Array
    rows: Rows
    origin_folds: Sequence[Fold]
    """Of the rows that are their own origin."""
    seed: int
    min_speaker_utterances: int | None = None
    """Set if vectors are scaled by speaker."""

    @cached_property
    def folds(self) -> list[Fold]:
        return [self.rows.following(fold) for fold in self.origin_folds]

    @cached_property
    def key(self) -> str:
        folds = [fold.held_out for fold in self.folds]
        setup = (self.task, self.seed, self.min_speaker_utterances, scoring_digest())
        return digest(setup, self.targets, vars(self.rows), folds)

    @cached_property
    def held_out(self) -> Array:
        """The rows that have held-out predictions, in the order of those predictions."""
        return np.concatenate([fold.held_out for fold in self.folds])

    def score(self, outputs: Array) -> float:
        """Score held-out outputs, pooled over the folds, because a fold may lack a class."""
        return self._score(self.held_out, outputs)

    def judge(self, rule: Rule) -> Judge:
        """Give the judge of `decisions`."""
        leaders, _ = self._decide(self.held_out, np.zeros((len(self.held_out), 1)))
        return Judge(self.task, self.targets[leaders], [self.rows.groups[i] for i in leaders], rule)

    def decisions(self, outputs: Array) -> Array:
        """Pool held-out outputs by unit."""
        return self._decide(self.held_out, outputs)[1]

    def fold_scores(self, outputs: Array) -> list[float]:
        parts = np.split(outputs, np.cumsum([len(fold.held_out) for fold in self.folds]))
        return [self._score(fold.held_out, parts[i]) for i, fold in enumerate(self.folds)]

    def scale(self, scaler: Scaler, vectors: Array, rows: Array) -> Array:
        if self.min_speaker_utterances is None:
            return scaler.apply(vectors[rows])
        speakers = [self.rows.speakers[row] for row in rows]
        return scaler.apply(vectors[rows], speaker_groups(speakers, self.min_speaker_utterances))

    def fit(
        self,
        vectors: Array,
        rows: Array,
        complexities: Sequence[float],
        clip: float | None,
        learner: str,
    ) -> tuple[Scaler, Sequence[Svm]]:
        scaler = Scaler.fit(vectors[rows], clip)
        scaled = self.scale(scaler, vectors, rows)
        return scaler, self.task.fit(scaled, self.targets[rows], complexities, learner)

    def _score(self, rows: Array, outputs: Array) -> float:
        leaders, decisions = self._decide(rows, outputs)
        return self.task.score(self.targets[leaders], decisions)

    def _decide(self, rows: Array, outputs: Array) -> tuple[Array, Array]:
        """Give the first of each unit's rows, and the mean of their outputs."""
        _, first, unit = np.unique(self.rows.units[rows], return_index=True, return_inverse=True)
        sums = np.column_stack([np.bincount(unit, column) for column in outputs.T])
        return rows[first], sums / np.bincount(unit)[:, None]
