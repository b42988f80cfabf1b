"""The training rows: their labels, how they belong together, and their folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, digest
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.learning.calibration import Calibration
from boaw_mlops.learning.linear import Svm
from boaw_mlops.learning.scaling import Scaler, speaker_groups
from boaw_mlops.learning.selection import Criterion, Rule
from boaw_mlops.learning.tasks import Task
from boaw_mlops.learning.units import Units

ORIGINAL = 0
_MOST_MEDIANS = 5


@dataclass(frozen=True)
class Rows:
    """Each field has one entry for each row, which is a piece. The originals' come first."""

    speakers: Sequence[str]
    origins: Array
    """The utterance that the row was made from. A row goes where its origin goes."""
    units: Array
    """What gets one decision, from the mean of its rows' outputs."""
    groups: Sequence[str]
    """What folds keep together."""
    variants: Array
    """`ORIGINAL`, or a copy's number from 1 up. A row below 0 is only predicted when it is held
    out: nothing learns from it, and it has no say in any choice."""
    shares: Array
    """Each piece's share of its utterance."""

    @classmethod
    def of(cls, speakers: Sequence[str]) -> Self:
        """Give rows that are each an utterance with its own decision, grouped by speaker."""
        each = np.arange(len(speakers))
        return cls(speakers, each, each, speakers, np.full_like(each, ORIGINAL), np.ones(len(each)))

    def by_unit(self, rows: Array) -> Units:
        return Units.of(self.units[rows], self.shares[rows])

    def by_utterance(self, rows: Array) -> Units:
        """Group the pieces of each variant of each utterance."""
        names = self.variants[rows] * len(self.origins) + self.origins[rows]
        return Units.of(names, self.shares[rows])

    def following(self, fold: Fold) -> Fold:
        """Put each row on the side of its origin."""
        train, held_out = (np.isin(self.origins, side) for side in (fold.train, fold.held_out))
        for name, values in (("unit", self.units), ("group", np.asarray(self.groups))):
            if (torn := np.intersect1d(values[train], values[held_out])).size:
                raise ValueError(f"The {name} {torn[0]} is on both sides of a fold.")
        return Fold(np.flatnonzero(train & (self.variants >= ORIGINAL)), np.flatnonzero(held_out))


class _Decisions(NamedTuple):
    """Some positions in `Problem.held_out`, by unit."""

    places: Array
    units: Units
    leaders: Array
    """The first row of each unit."""

    def pool(self, outputs: Array) -> Array:
        return self.units.pool(outputs[self.places])


def _turns(*keys: Array) -> Array:
    """Count the earlier entries that have the same keys."""
    return pd.Series(keys[0]).groupby(list(keys)).cumcount().to_numpy()


@dataclass(frozen=True)
class Problem:
    """Its methods take *outputs* for all the rows `held_out`, and pick those that they need."""

    task: Task
    targets: Array
    rows: Rows
    origin_folds: Sequence[Fold]
    """Of the utterances. One that is in none of them has no part in anything."""
    seed: int
    min_speaker_utterances: int | None = None
    """Set if vectors are scaled by speaker."""

    @cached_property
    def folds(self) -> list[Fold]:
        return [self.rows.following(fold) for fold in self.origin_folds]

    @cached_property
    def rows_key(self) -> str:
        """Covers what a member depends on besides its training rows, so problems can share it."""
        setup = (self.task.kind, self.seed, self.min_speaker_utterances, scoring_digest())
        return digest(setup, self.targets, list(vars(self.rows).values()))

    @cached_property
    def key(self) -> str:
        return digest(self.rows_key, self.task, [(f.train, f.held_out) for f in self.folds])

    @cached_property
    def learnt(self) -> Array:
        """The rows of the final fit."""
        rows = np.union1d(self.held_out, np.concatenate([fold.train for fold in self.folds]))
        return np.asarray(rows[self.rows.variants[rows] >= ORIGINAL])

    @cached_property
    def originals(self) -> Array:
        return np.asarray(self.learnt[self.rows.variants[self.learnt] == ORIGINAL])

    @cached_property
    def utterances(self) -> Array:
        """The origins of the rows of the final fit."""
        return np.unique(self.rows.origins[self.originals])

    @cached_property
    def held_out(self) -> Array:
        """The rows that have held-out predictions, in the order of those predictions."""
        return np.concatenate([fold.held_out for fold in self.folds])

    def places(self, variant: int = ORIGINAL) -> Array:
        """Give the positions in `held_out` of one variant's rows."""
        return np.flatnonzero(self.rows.variants[self.held_out] == variant)

    def held_out_utterances(self, variant: int = ORIGINAL) -> Array:
        """Give the origins of one variant's held-out rows, in the order of `of_utterances`."""
        rows = self.held_out[self.places(variant)]
        return np.asarray(self.rows.origins[rows[self.rows.by_utterance(rows).leaders]])

    def of_utterances(self, outputs: Array, variant: int = ORIGINAL) -> Array:
        """Pool the outputs of one variant's pieces."""
        places = self.places(variant)
        return self.rows.by_utterance(self.held_out[places]).pool(outputs[places])

    def score(self, outputs: Array) -> float:
        """Score the originals, pooled over the folds, because a fold may lack a class."""
        return self._score(self._scored, outputs)

    def fold_scores(self, outputs: Array) -> list[float]:
        return [self._score(fold, outputs) for fold in self._scored_folds]

    def criterion(self, rule: Rule) -> Criterion:
        """Give the judge of `decisions`."""
        leaders = self._judged.leaders
        groups = [self.rows.groups[row] for row in leaders]
        # A dev split may have one speaker, whose utterances are then all the evidence there is.
        evidence = np.array(groups) if len(set(groups)) > 1 else self.rows.origins[leaders]
        return Criterion(self.task, self.targets[leaders], evidence, rule)

    def decisions(self, outputs: Array) -> Array:
        """Pool the outputs of the originals and the copies by unit."""
        return self._judged.pool(outputs)

    def calibrate(self, scores: Array) -> Calibration:
        targets = self.targets[self._judged.leaders]
        return self.task.calibrate(self.decisions(scores), targets, self._learnt_targets)

    def sample(self, rows: Array, most: int, seed: int) -> Array:
        """Draw rows in turn from each unit and each class, so that the rare ones are kept."""
        if len(rows) <= most:
            return rows
        shuffled = np.random.default_rng(seed).permutation(rows)
        kinds = self.targets if self.task.kind == "classification" else 0 * self.targets
        in_unit = _turns(self.rows.units[shuffled])
        return np.sort(shuffled[np.lexsort([_turns(in_unit, kinds[shuffled]), in_unit])[:most]])

    def thinned(self, rows: Array) -> Array:
        """Keep so few pieces of a long recording that it cannot take over a codebook."""
        utterances = self.rows.by_utterance(rows)
        steps = np.ceil(utterances.sizes / (_MOST_MEDIANS * np.median(utterances.sizes)))
        turns = np.arange(len(rows)) - utterances.leaders[utterances.owners]
        return np.asarray(rows[turns % steps[utterances.owners] == 0])

    def scale(self, scaler: Scaler, vectors: Array, rows: Array) -> Array:
        """`vectors` are those of `rows`, here and in `fit`."""
        if self.min_speaker_utterances is None:
            return scaler.apply(vectors)
        # Each variant by itself, so that copies neither move nor enlarge a speaker's group.
        utterances = self.rows.by_utterance(rows)
        names = [
            f"{self.rows.variants[r]} {self.rows.speakers[r]}" for r in rows[utterances.leaders]
        ]
        groups = speaker_groups(names, self.min_speaker_utterances)
        return scaler.apply(vectors, list(map(utterances.rows_of, groups)))

    def fit(
        self,
        vectors: Array,
        rows: Array,
        complexities: Sequence[float],
        clip: float | None,
        learner: str,
    ) -> tuple[Scaler, Sequence[Svm]]:
        """An utterance and its copies share the weight that it would have alone, as do units."""
        scaler = Scaler.fit(vectors, clip)
        scaled, share = (
            self.scale(scaler, vectors, rows),
            1 / len(np.unique(self.rows.variants[rows])),
        )
        shared = [float(C * share) for C in complexities]
        weights = self.rows.by_unit(rows).weights
        return scaler, self.task.fit(scaled, self.targets[rows], shared, learner, weights)

    def _score(self, decisions: _Decisions, outputs: Array) -> float:
        return self.task.score(self.targets[decisions.leaders], decisions.pool(outputs))

    @cached_property
    def _judged(self) -> _Decisions:
        """Of originals and copies, by which all choices go."""
        return self._by_unit(np.flatnonzero(self.rows.variants[self.held_out] >= ORIGINAL))

    @cached_property
    def _scored(self) -> _Decisions:
        return self._by_unit(self.places())

    @cached_property
    def _scored_folds(self) -> list[_Decisions]:
        places, ends = self.places(), np.cumsum([len(fold.held_out) for fold in self.folds])
        return list(map(self._by_unit, np.split(places, places.searchsorted(ends[:-1]))))

    @cached_property
    def _learnt_targets(self) -> Array:
        return self.targets[self.learnt[self.rows.by_unit(self.learnt).leaders]]

    def _by_unit(self, places: Array) -> _Decisions:
        units = self.rows.by_unit(rows := self.held_out[places])
        return _Decisions(places, units, rows[units.leaders])
