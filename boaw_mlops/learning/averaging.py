"""Weighted means of outputs: over an utterance's pieces, a speaker's utterances, or streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.frontends.frames import Pieces

_NEAR, _FAR = 10, 25
"""Decibels below the loudest piece, between which a piece's weight falls to `_LEAST_WEIGHT`."""
_PROMPT_SECONDS, _PROMPT_RISE = 1.0, 6
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class Units:
    """Sets of rows, each of which is averaged into one. They are in the order of their first rows.

    >>> units = Units.of(["b", "", "a", "b", ""])
    >>> units.first_rows.tolist(), units.average(np.c_[[1.0, 2, 3, 5, 8]]).ravel().tolist()
    ([0, 1, 2, 4], [3.0, 2.0, 3.0, 8.0])
    """

    first_rows: Array
    """The first row of each unit."""
    owners: Array
    """The unit of each row."""
    amounts: Array
    """How much each row counts within its unit."""

    @classmethod
    def of(cls, names: Sequence[object] | Array, amounts: Array | None = None) -> Self:
        """Rows of one name are a unit. A row with an empty name is a unit by itself."""
        first: dict[object, int] = {}
        listed = enumerate(names.tolist() if isinstance(names, np.ndarray) else names)
        rows = [row if name == "" else first.setdefault(name, row) for row, name in listed]
        first_rows, owners = np.unique(np.array(rows, dtype=int), return_inverse=True)
        return cls(first_rows, owners, np.ones(len(rows)) if amounts is None else amounts)

    @classmethod
    def of_pieces(cls, pieces: Pieces, answered: Array | bool = True) -> Self:
        """Make each utterance's pieces a unit, in which they count by their length.

        A distant voice counts for next to nothing, and so does a prompt: a brief first piece that
        is louder than the rest, but not so much as to hide it. Declined pieces set no level.
        """
        owners, first = pieces.owners, np.diff(pieces.owners, prepend=-1) > 0

        def below_loudest(chosen: Array) -> Array:
            loudest = np.full(np.count_nonzero(first), -np.inf)
            np.maximum.at(loudest, owners[chosen], pieces.decibels[chosen])
            return np.asarray(loudest[owners] - pieces.decibels)

        rise = -below_loudest(answered & ~first)
        prompt = first & (pieces.seconds < _PROMPT_SECONDS) & (rise > _PROMPT_RISE) & (rise < _FAR)
        weights = np.interp(below_loudest(answered & ~prompt), [_NEAR, _FAR], [1, _LEAST_WEIGHT])
        return cls.of(owners, pieces.seconds * np.where(prompt, _LEAST_WEIGHT, weights))

    @property
    def sizes(self) -> Array:
        return np.bincount(self.owners)

    @property
    def shares(self) -> Array:
        """Each row's share of its unit."""
        return np.asarray(self.amounts / np.bincount(self.owners, self.amounts)[self.owners])

    @property
    def weights(self) -> Array:
        """Weights for the rows, with a mean of 1, by which all units count the same."""
        return np.asarray(len(self.owners) / len(self.first_rows) * self.shares)

    def largest(self, preferred: Array | None = None) -> Array:
        """Give the row of each unit that counts most, among its `preferred` rows if it has any."""
        others = np.zeros(len(self.owners), bool) if preferred is None else ~preferred
        order = np.lexsort((-self.amounts, others, self.owners))
        return np.asarray(order[np.cumsum(self.sizes) - self.sizes])

    def rows_of(self, units: Array) -> Array:
        return np.flatnonzero(np.isin(self.owners, units))

    def average(self, outputs: Array) -> Array:
        """Give each unit's mean of (n_rows, n_outputs) outputs. Rows of NaN do not count."""
        if len(self.first_rows) == len(self.owners):
            return outputs
        weighted = np.nan_to_num(outputs).T * self.amounts
        sums = np.column_stack([np.bincount(self.owners, x) for x in weighted])
        totals = np.bincount(self.owners, self.amounts * ~np.isnan(outputs[:, 0]))[:, None]
        return np.asarray(np.divide(sums, totals, out=np.full_like(sums, np.nan), where=totals > 0))


def fuse(outputs: Sequence[Array], weights: Sequence[float]) -> Array:
    """Give the weighted mean of the streams' outputs."""
    return np.asarray(np.average(outputs, axis=0, weights=weights))
