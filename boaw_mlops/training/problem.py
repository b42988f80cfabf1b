"""The training rows: their labels, how they belong together, and their folds."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Self

import numpy as np

from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, digest
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.learning.calibration import Calibration
from boaw_mlops.learning.linear import Svm
from boaw_mlops.learning.scaling import Scaler, speaker_groups
from boaw_mlops.learning.selection import Judge, Rule
from boaw_mlops.learning.tasks import Task

ORIGINAL = 0


@dataclass(frozen=True)
class Rows:
    """Each field has one entry for each row. The originals come first."""

    speakers: Sequence[str]
    origins: Array
    """The row of the utterance that this one was made from. A row goes where its origin goes."""
    units: Array
    """What gets one decision, from the mean of its rows' outputs."""
    groups: Sequence[str]
    """What folds keep together."""
    versions: Array
    """`ORIGINAL`, or a copy's number from 1 up. A row below 0 is only predicted when it is held
    out: nothing learns from it, and it has no say in any choice."""

    @classmethod
    def of(cls, speakers: Sequence[str]) -> Self:
        """Give rows that are each an utterance with its own decision, grouped by speaker."""
        each = np.arange(len(speakers))
        return cls(speakers, each, each, speakers, np.full_like(each, ORIGINAL))

    @cached_property
    def originals(self) -> Array:
        return np.flatnonzero(self.versions == ORIGINAL)

    @cached_property
    def learnt(self) -> Array:
        return np.flatnonzero(self.versions >= ORIGINAL)

    def following(self, fold: Fold) -> Fold:
        """Put each row on the side of its origin."""
        train, held_out = (np.isin(self.origins, side) for side in (fold.train, fold.held_out))
        for name, values in (("unit", self.units), ("group", np.asarray(self.groups))):
            if (torn := np.intersect1d(values[train], values[held_out])).size:
                raise ValueError(f"The {name} {torn[0]} is on both sides of a fold.")
        return Fold(self.learnt[train[self.learnt]], np.flatnonzero(held_out))


@dataclass(frozen=True)
class Problem:
    """Its methods take *outputs* for all the rows `held_out`, and pick those that they need."""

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
        return digest(setup, self.targets, astuple(self.rows), folds)

    @cached_property
    def held_out(self) -> Array:
        """The rows that have held-out predictions, in the order of those predictions."""
        return np.concatenate([fold.held_out for fold in self.folds])

    def places(self, version: int = ORIGINAL) -> Array:
        """Give the positions in `held_out` of one version's rows."""
        return np.flatnonzero(self.rows.versions[self.held_out] == version)

    @cached_property
    def judged(self) -> Array:
        """The positions in `held_out` of originals and copies, by which all choices go."""
        return np.flatnonzero(self.rows.versions[self.held_out] >= ORIGINAL)

    def score(self, outputs: Array) -> float:
        """Score the originals, pooled over the folds, because a fold may lack a class."""
        return self._score(self.places(), outputs)

    def fold_scores(self, outputs: Array) -> list[float]:
        sizes = np.cumsum([len(fold.held_out) for fold in self.origin_folds])
        return [self._score(places, outputs) for places in np.split(self.places(), sizes[:-1])]

    def judge(self, rule: Rule) -> Judge:
        """Give the judge of `decisions`."""
        leaders, _ = self._decide(self.judged, np.zeros((len(self.held_out), 1)))
        groups = [self.rows.groups[row] for row in leaders]
        # A dev split may have one speaker, whose utterances are then all the evidence there is.
        evidence = np.array(groups) if len(set(groups)) > 1 else self.rows.origins[leaders]
        return Judge(self.task, self.targets[leaders], evidence, rule)

    def decisions(self, outputs: Array) -> Array:
        """Pool the outputs of the `judged` rows by unit."""
        return self._decide(self.judged, outputs)[1]

    def calibrate(self, scores: Array) -> Calibration:
        held_out, learnt = self.held_out[self.judged], self.rows.learnt
        return self.task.calibrate(
            scores[self.judged], self.targets[held_out], self.targets[learnt]
        )

    def scale(self, scaler: Scaler, vectors: Array, rows: Array) -> Array:
        if self.min_speaker_utterances is None:
            return scaler.apply(vectors[rows])
        # Each version by itself, so that copies neither move nor enlarge a speaker's group.
        speakers = [f"{self.rows.versions[row]} {self.rows.speakers[row]}" for row in rows]
        return scaler.apply(vectors[rows], speaker_groups(speakers, self.min_speaker_utterances))

    def fit(
        self,
        vectors: Array,
        rows: Array,
        complexities: Sequence[float],
        clip: float | None,
        learner: str,
    ) -> tuple[Scaler, Sequence[Svm]]:
        """An utterance and its copies share the weight that it would have alone."""
        scaler = Scaler.fit(vectors[rows], clip)
        scaled, share = self.scale(scaler, vectors, rows), 1 / (1 + self.rows.versions.max())
        shared = [float(C * share) for C in complexities]
        return scaler, self.task.fit(scaled, self.targets[rows], shared, learner)

    def _score(self, places: Array, outputs: Array) -> float:
        leaders, decisions = self._decide(places, outputs)
        return self.task.score(self.targets[leaders], decisions)

    def _decide(self, places: Array, outputs: Array) -> tuple[Array, Array]:
        """Give the first of each unit's rows, and the mean of their outputs."""
        rows = self.held_out[places]
        _, first, unit = np.unique(self.rows.units[rows], return_index=True, return_inverse=True)
        sums = np.column_stack([np.bincount(unit, column) for column in outputs[places].T])
        return rows[first], sums / np.bincount(unit)[:, None]
