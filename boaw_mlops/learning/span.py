"""Fit linear machines to a few long vectors at the cost of short ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from boaw_mlops.base.records import Array
from boaw_mlops.learning.linear import Svm, with_mapped_weights

_JITTER = 1e-3
"""Outweighs the rounding of a Gram matrix, which equal vectors make singular."""


@dataclass(frozen=True)
class Span:
    """Some n vectors, and n short ones with the same inner products, which are all a machine uses.

    >>> short = Span.of(np.array([[3, 0, 4], [0, 2, 1]], np.float32)).coordinates
    >>> (short @ short.T).round(1).tolist()
    [[25.0, 4.0], [4.0, 5.0]]
    """

    vectors: Array
    coordinates: Array
    """(n, n), lower triangular."""

    @classmethod
    def of(cls, vectors: Array) -> Self:
        gram = vectors @ vectors.T
        gram[np.diag_indices(len(gram))] += _JITTER * (gram.diagonal().mean() or 1)
        return cls(vectors, cholesky(gram, lower=True, overwrite_a=True, check_finite=False))

    def absorbed(self, machines: Sequence[Svm]) -> list[Svm]:
        """Give machines that answer long vectors as these answer their coordinates."""
        return with_mapped_weights(machines, self._lengthened)

    def _lengthened(self, weights: Array) -> Array:
        duals = solve_triangular(self.coordinates, weights.T, "T", lower=True, check_finite=False)
        return np.asarray(duals.T @ self.vectors)
