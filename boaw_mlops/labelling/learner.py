"""The small model that guides labelling, the choice of the next clip, and the running score.

Everything here works on plain arrays, so that a simulation can take the labeller's place.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.utterances import MODEL, RANDOM
from boaw_mlops.learning.scaling import Scaler

RANDOM_START = 8
"""The model chooses nothing before it has so many labels."""
RANDOM_SHARE = 1 / 5
SAMPLE_SIZE = 64
"""The number of clips from which a `Reduction` is learnt."""
_SEARCH_TURNS = 50
"""For so many turns, the model does nothing but look for a class that has no label yet."""
_FEWEST_SCORED = 4
_Z = 1.96
_PENALTY = 0.2
_CLIP = 4


@dataclass(frozen=True)
class Reduction:
    """Standardises an embedding's parts, which are equally wide, and averages them.

    That learns as well as the parts side by side, in a sixth of the time and memory.
    """

    scaler: Scaler
    n_parts: int

    @classmethod
    def fit(cls, sample: Array, n_parts: int) -> Self:
        return cls(Scaler.fit(sample, _CLIP), n_parts)

    def apply(self, vectors: Array) -> Array:
        """Give vectors of length 1."""
        means = self.scaler.apply(vectors).reshape(len(vectors), self.n_parts, -1).mean(axis=1)
        return np.asarray(means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9))


class Ridge(NamedTuple):
    """Ridge regression on each class against the rest, with all classes weighing the same."""

    weights: Array
    """(n_dims, n_classes)"""
    left_out: Array
    """(n_labels, n_classes): each labelled clip's outputs, had it not been learnt from."""

    @classmethod
    def fit(cls, vectors: Array, targets: Array, n_classes: int) -> Self:
        counts = np.bincount(targets, minlength=n_classes)
        roots = np.sqrt(len(targets) / np.count_nonzero(counts) / counts[targets])[:, None]
        x, y = vectors * roots, np.eye(n_classes)[targets] * roots
        if len(x) < x.shape[1]:
            inverse = np.linalg.inv(x @ x.T + _PENALTY * np.eye(len(x)))
            weights, errors = x.T @ (inverse @ y), inverse @ y / inverse.diagonal()[:, None]
        else:
            solved = np.linalg.solve(x.T @ x + _PENALTY * np.eye(x.shape[1]), x.T)
            weights, leverages = solved @ y, np.einsum("ij,ji->i", x, solved)
            errors = (y - x @ weights) / (1 - leverages)[:, None]
        left_out = np.where(counts > 0, (y - errors) / roots, -np.inf)
        return cls(weights.astype(np.float32), left_out)

    def disputes(self, targets: Array) -> Array:
        """Give the lead of the best class over each label. It is 0 where they agree."""
        return np.asarray(self.left_out.max(axis=1) - self.left_out[range(len(targets)), targets])


@dataclass(frozen=True)
class Candidates:
    """The clips of a collection. Each field has a row for each clip."""

    available: Array
    lots: Array
    """Random numbers from 0 to 1, which give the order of the draws."""
    reserved: Array
    """A random `RANDOM_SHARE` of the clips, which the model leaves to the draws. If it took the
    hard ones from among them, the draws would be too easy, and the score too good."""
    outputs: Array | None
    """(n_clips, n_classes), NaN for clips that have no vector yet. None without a model."""

    def pick(self, targets: Array, picked: Array) -> tuple[int, str] | None:
        """Give the next clip and how it was picked, from the labels so far and how those were."""
        turn, n_scored = int(np.sum(picked != "")), for_scoring(targets, picked).sum()
        draw_is_due = n_scored < _scored_by(turn) and (self.available & self.reserved).any()
        if self.outputs is not None and not draw_is_due:
            counts = np.bincount(targets, minlength=self.outputs.shape[1])
            free = np.flatnonzero(self.available & ~self.reserved & ~np.isnan(self.outputs[:, 0]))
            if len(free) and counts.any():
                return int(free[_certainties(self.outputs[free], counts, turn).argmin()]), MODEL
        if not self.available.any():
            return None
        return int(np.where(self.available, self.lots + ~self.reserved, np.inf).argmin()), RANDOM


def for_scoring(targets: Array, picked: Array) -> Array:
    """Mark the draws that give the score. The model that chooses clips must not learn from them.

    It would ask for nothing like them, so they would seem harder than other clips when they are
    left out. It does get the first label of each class, and any draws beyond `RANDOM_SHARE`.
    """
    drawn, turns = picked == RANDOM, np.cumsum(picked != "") - 1
    drawn[np.unique(targets, return_index=True)[1]] = False
    scored: list[int] = []
    for row in np.flatnonzero(drawn).tolist():
        if len(scored) < _scored_by(turns[row]):
            scored.append(row)
    return np.isin(np.arange(len(picked)), scored)


def _scored_by(turn: int) -> int:
    """Give how many draws are to be scored once this turn, counted from 0, is over."""
    return int(RANDOM_SHARE * (turn + 1 - RANDOM_START))


def _certainties(outputs: Array, counts: Array, turn: int) -> Array:
    """Rate clips, so that the lowest is the one to ask for."""
    ranked = np.sort(outputs[:, counts > 0], axis=1)
    # A class may not be there at all, so a long search gets only every other turn.
    is_sought = not counts.all() and (turn < _SEARCH_TURNS or turn % 2)
    if is_sought or np.count_nonzero(counts) == 1:  # A class to find is unlike all that are known.
        return np.asarray(ranked[:, -1])
    margins = ranked[:, -1] - ranked[:, -2]
    if turn % 2:  # Every other turn, stay at the border of the rarest class.
        return np.asarray(np.maximum(margins, ranked[:, -1] - outputs[:, counts.argmin()]))
    return np.asarray(margins)


class Score(NamedTuple):
    """UAR, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, ridge: Ridge, targets: Array, scored: Array) -> Self | None:
        """Score some labels, each by the model of all the others.

        The interval is Agresti and Coull's, for Kish's effective number of clips. A class that has
        no scored label widens it by all that its recall could be.
        """
        if np.count_nonzero(scored) < _FEWEST_SCORED or len(np.unique(targets[scored])) < 2:
            return None
        right = ridge.left_out.argmax(axis=1) == targets
        sizes, hits = (np.bincount(targets[scored], each) for each in (None, right[scored]))
        sizes, hits = sizes[sizes > 0], hits[sizes > 0]
        value, share = float(np.mean(hits / sizes)), len(sizes) / len(np.unique(targets))
        size = len(sizes) ** 2 / np.sum(1 / sizes) + _Z**2
        centre = value + (0.5 - value) * _Z**2 / size
        reach = _Z * np.sqrt(centre * (1 - centre) / size)
        low, high = np.clip([centre - reach, centre + reach], 0, 1).tolist()
        return cls(value, share * low, 1 - share * (1 - high))
