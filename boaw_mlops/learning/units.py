"""One decision from several rows, such as a recording's from its pieces, or a patient's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array


@dataclass(frozen=True)
class Units:
    """Rows, grouped by what gets one decision. Units are in the order of their first rows.

    >>> units = Units.of(["b", "", "a", "b", ""])
    >>> units.leaders.tolist(), units.pool(np.array([[1.0], [2], [3], [5], [8]])).ravel().tolist()
    ([0, 1, 2, 4], [3.0, 2.0, 3.0, 8.0])
    """

    leaders: Array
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
        leaders, owners = np.unique(np.array(rows, dtype=int), return_inverse=True)
        return cls(leaders, owners, np.ones(len(rows)) if amounts is None else amounts)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.owners)

    @property
    def shares(self) -> Array:
        """Give each row's share of its unit."""
        return np.asarray(self.amounts / np.bincount(self.owners, self.amounts)[self.owners])

    @property
    def weights(self) -> Array:
        """Give the rows weights, with a mean of 1, by which all units count the same."""
        return np.asarray(len(self.owners) / len(self.leaders) * self.shares)

    def largest(self, preferred: Array | None = None) -> Array:
        """Give the row of each unit that counts most, among its `preferred` rows if it has any."""
        others = np.zeros(len(self.owners), bool) if preferred is None else ~preferred
        order = np.lexsort((-self.amounts, others, self.owners))
        return np.asarray(order[np.cumsum(self.sizes) - self.sizes])

    def rows_of(self, units: Array) -> Array:
        return np.flatnonzero(np.isin(self.owners, units))

    def pool(self, outputs: Array) -> Array:
        """Give each unit's mean of (n_rows, n_outputs), without the declined rows of NaN."""
        if len(self.leaders) == len(self.owners):
            return outputs
        weighted = np.nan_to_num(outputs).T * self.amounts
        sums = np.column_stack([np.bincount(self.owners, x) for x in weighted])
        totals = np.bincount(self.owners, self.amounts * ~np.isnan(outputs[:, 0]))[:, None]
        return np.asarray(np.divide(sums, totals, out=np.full_like(sums, np.nan), where=totals > 0))

    def share(self, outputs: Array) -> Array:
        """Give each row that was not declined its unit's mean."""
        return np.where(np.isnan(outputs), np.nan, self.pool(outputs)[self.owners])
