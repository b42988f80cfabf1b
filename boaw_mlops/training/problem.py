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
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.calibration import Calibration
from boaw_mlops.learning.invariance import Whitening
from boaw_mlops.learning.linear import Svm
from boaw_mlops.learning.scaling import Scaler, rows_by_speaker
from boaw_mlops.learning.selection import Criterion, Rule
from boaw_mlops.learning.tasks import Task

ORIGINAL = 0
_MOST_MEDIANS = 5
_MOST_PAIRS = 400


@dataclass(frozen=True)
class Rows:
    """What is known of each training row. A row is one piece of one variant of an utterance."""

    speakers: Sequence[str]
    origins: Array
    """The utterance that the row was made from. A row goes where its origin goes."""
    units: Array
    """Rows with the same number here get one decision, from the mean of their outputs."""
    groups: Sequence[str]
    """Rows with the same name here are on one side of every fold."""
    variants: Array
    """`ORIGINAL`, a degraded copy's number from 1 up, or a condition's number below 0. Conditions
    are only scored: nothing learns from them, and they take no part in any choice."""
    shares: Array
    """Each piece's share of its utterance."""

    @classmethod
    def of(cls, speakers: Sequence[str]) -> Self:
        """Describe whole utterances, each of which gets its own decision."""
        each = np.arange(len(speakers))
        return cls(speakers, each, each, speakers, np.full_like(each, ORIGINAL), np.ones(len(each)))

    def by_unit(self, rows: Array) -> Units:
        return Units.of(self.units[rows], self.shares[rows])

    def by_utterance(self, rows: Array) -> Units:
        """Join the pieces of each variant of each utterance."""
        names = self.variants[rows] * len(self.origins) + self.origins[rows]
        return Units.of(names, self.shares[rows])

    def pairs(self, rows: Array) -> Array:
        """Give (n_pairs, 2) rows: a copy's piece, and its original's piece at the same place."""
        originals = rows[self.variants[rows] == ORIGINAL]
        copies = rows[self.variants[rows] > ORIGINAL]
        ends, middles = self._ends[originals], self._ends[copies] - self.shares[copies] / 2
        own = originals[ends.searchsorted(middles).clip(max=len(ends) - 1)]
        # A much shorter piece is a scrap of the copy's noise.
        alike = (self.origins[own] == self.origins[copies]) & (
            2 * self.shares[copies] > self.shares[own]
        )
        pairs = np.c_[copies, own][alike]
        return np.asarray(pairs[:: -(-len(pairs) // _MOST_PAIRS) or 1])

    @cached_property
    def _ends(self) -> Array:
        """Where each piece ends, on an axis on which utterance ``n`` lasts from n to n + 1."""
        within = pd.Series(self.shares).groupby([self.variants, self.origins]).cumsum()
        return np.asarray(self.origins + within.to_numpy())

    def following(self, fold: Fold) -> Fold:
        """Turn a fold of utterances into a fold of the rows that were made from them."""
        train, held_out = (np.isin(self.origins, side) for side in (fold.train, fold.held_out))
        for name, values in (("unit", self.units), ("group", np.asarray(self.groups))):
            if (divided := np.intersect1d(values[train], values[held_out])).size:
                raise ValueError(f"The {name} {divided[0]} is on both sides of a fold.")
        return Fold(np.flatnonzero(train & (self.variants >= ORIGINAL)), np.flatnonzero(held_out))


class _HeldOutUnits(NamedTuple):
    """Some of the held-out rows, and the units that they form."""

    places: Array
    """Their positions in `Problem.held_out`."""
    units: Units
    first_rows: Array
    """The first row of each unit."""

    def average(self, outputs: Array) -> Array:
        return self.units.average(outputs[self.places])


def _turns(*keys: Array) -> Array:
    """Count the earlier entries that have the same keys."""
    return pd.Series(keys[0]).groupby(list(keys)).cumcount().to_numpy()


@dataclass(frozen=True)
class Problem:
    """The training rows with their targets and folds: what members are fitted to and scored on.

    Cross-validation gives one line of outputs for each row in `held_out`, in that order. Wherever
    a method takes `outputs` or `margins`, it takes all those lines.
    """

    task: Task
    targets: Array
    rows: Rows
    utterance_folds: Sequence[Fold]
    """They index utterances, not rows. An utterance that is in no fold is not used."""
    seed: int
    min_speaker_utterances: int | None = None
    """Set if vectors are scaled by speaker."""
    paired: bool = False
    """Whether only a sample has copies. Machines then also learn from `Rows.pairs`."""

    @cached_property
    def folds(self) -> list[Fold]:
        return [self.rows.following(fold) for fold in self.utterance_folds]

    @cached_property
    def rows_key(self) -> str:
        """A digest of all but the folds, so that the searches of outer folds share members."""
        setup = (self.task.kind, self.seed, self.min_speaker_utterances, self.paired)
        return digest(setup, scoring_digest(), self.targets, list(vars(self.rows).values()))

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
        """Give the held-out utterances that have this variant, in the order of `of_utterances`."""
        rows = self.held_out[self.places(variant)]
        return np.asarray(self.rows.origins[rows[self.rows.by_utterance(rows).first_rows]])

    def of_utterances(self, outputs: Array, variant: int = ORIGINAL) -> Array:
        """Give each held-out utterance's outputs in this variant: the mean of its pieces'."""
        places = self.places(variant)
        return self.rows.by_utterance(self.held_out[places]).average(outputs[places])

    def score(self, outputs: Array) -> float:
        """Score the originals of all folds together, because one fold may lack a class."""
        return self._score(self._original_units, outputs)

    def fold_scores(self, outputs: Array) -> list[float]:
        return [self._score(fold, outputs) for fold in self._originals_by_fold]

    def criterion(self, rule: Rule) -> Criterion:
        """Give the criterion that rates `unit_outputs`."""
        first_rows = self._originals_and_copies.first_rows
        groups = [self.rows.groups[row] for row in first_rows]
        # A dev split may have one speaker, whose utterances must then count as independent.
        independent = np.array(groups) if len(set(groups)) > 1 else self.rows.origins[first_rows]
        return Criterion(self.task, self.targets[first_rows], independent, rule)

    def unit_outputs(self, outputs: Array) -> Array:
        """Give the outputs by which settings are chosen: those of each unit, copies included."""
        return self._originals_and_copies.average(outputs)

    def calibrate(self, margins: Array) -> Calibration:
        targets = self.targets[self._originals_and_copies.first_rows]
        return self.task.calibrate(self.unit_outputs(margins), targets, self._learnt_targets)

    def sample(self, rows: Array, most: int, seed: int) -> Array:
        """Draw up to `most` rows, in turn from each unit and class, so that rare ones stay."""
        if len(rows) <= most:
            return rows
        shuffled = np.random.default_rng(seed).permutation(rows)
        kinds = self.targets if self.task.kind == "classification" else 0 * self.targets
        in_unit = _turns(self.rows.units[shuffled])
        return np.sort(shuffled[np.lexsort([_turns(in_unit, kinds[shuffled]), in_unit])[:most]])

    def thinned(self, rows: Array) -> Array:
        """Drop some pieces of very long recordings, so that none of them dominates a codebook."""
        utterances = self.rows.by_utterance(rows)
        steps = np.ceil(utterances.sizes / (_MOST_MEDIANS * np.median(utterances.sizes)))
        turns = np.arange(len(rows)) - utterances.first_rows[utterances.owners]
        return np.asarray(rows[turns % steps[utterances.owners] == 0])

    def scale(self, scaler: Scaler, vectors: Array, rows: Array) -> Array:
        """Standardise the vectors of these rows."""
        if self.min_speaker_utterances is None:
            return scaler.apply(vectors)
        # Each variant by itself, so that copies neither move nor enlarge a speaker's rows.
        utterances = self.rows.by_utterance(rows)
        names = [
            f"{self.rows.variants[r]} {self.rows.speakers[r]}" for r in rows[utterances.first_rows]
        ]
        speakers = rows_by_speaker(names, self.min_speaker_utterances)
        return scaler.apply(vectors, list(map(utterances.rows_of, speakers)))

    def fit(
        self,
        vectors: Array,
        rows: Array,
        complexities: Sequence[float],
        scaler: Scaler,
        learner: str,
        copies_as_pairs: bool = False,
    ) -> Sequence[Svm]:
        """Fit a machine for each C to the vectors of these rows.

        Every unit has the same weight, and copies add nothing to the weight of all together.
        """
        scaled, pairs = self.scale(scaler, vectors, rows), self.pairs(rows, copies_as_pairs)
        differences = np.subtract(*scaled[rows.searchsorted(pairs.T)])
        if copies_as_pairs:
            originals = self.rows.variants[rows] == ORIGINAL
            scaled, rows = scaled[originals], rows[originals]
        units = self.rows.by_unit(rows)
        share = np.mean(self.rows.variants[rows[units.first_rows]] == ORIGINAL)
        rest = self.targets[rows], [float(C * share) for C in complexities], learner, units.weights
        if not len(pairs):
            return self.task.fit(scaled, *rest)
        whitening = Whitening.of(differences)
        return whitening.absorbed(self.task.fit(whitening.apply(scaled), *rest))

    def pairs(self, rows: Array, copies_as_pairs: bool) -> Array:
        """Give the `Rows.pairs` to learn from. Scaling by speaker would need all their copies."""
        wanted = (self.paired or copies_as_pairs) and self.min_speaker_utterances is None
        return self.rows.pairs(rows) if wanted else np.empty((0, 2), int)

    def _score(self, held_out: _HeldOutUnits, outputs: Array) -> float:
        return self.task.score(self.targets[held_out.first_rows], held_out.average(outputs))

    @cached_property
    def _originals_and_copies(self) -> _HeldOutUnits:
        return self._by_unit(np.flatnonzero(self.rows.variants[self.held_out] >= ORIGINAL))

    @cached_property
    def _original_units(self) -> _HeldOutUnits:
        return self._by_unit(self.places())

    @cached_property
    def _originals_by_fold(self) -> list[_HeldOutUnits]:
        places, ends = self.places(), np.cumsum([len(fold.held_out) for fold in self.folds])
        return list(map(self._by_unit, np.split(places, places.searchsorted(ends[:-1]))))

    @cached_property
    def _learnt_targets(self) -> Array:
        return self.targets[self.learnt[self.rows.by_unit(self.learnt).first_rows]]

    def _by_unit(self, places: Array) -> _HeldOutUnits:
        units = self.rows.by_unit(rows := self.held_out[places])
        return _HeldOutUnits(places, units, rows[units.first_rows])
