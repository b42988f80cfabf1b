"""Make linear machines heed less the directions in which degradation moves a vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.learning.linear import Svm, with_mapped_weights


@dataclass(frozen=True)
class Whitening:
    """Multiplies vectors by ``(I + S) ** -0.5``, where S is the mean square of some differences.

    A machine that learns from whitened vectors has the penalty ``w (I + S) w`` in place of
    ``w w``. So it pays for answering a copy and its original differently, whatever their label.

    >>> Whitening.of(np.array([[0, 3**0.5]], "f4")).apply(np.ones((1, 2), "f4")).round(3).tolist()
    [[1.0, 0.5]]
    """

    directions: Array
    """(n_pairs, n_features), such that the map is ``I - directions.T @ directions``."""

    @classmethod
    def of(cls, differences: Array) -> Self:
        scaled = differences / np.float32(len(differences) ** 0.5)
        variances, axes = np.linalg.eigh(scaled @ scaled.T)
        deviations = np.sqrt(1 + variances.clip(0))
        return cls((axes / np.sqrt(deviations * (1 + deviations))).T @ scaled)

    def apply(self, vectors: Array) -> Array:
        along = vectors @ self.directions.T @ self.directions
        return np.asarray(np.subtract(vectors, along, out=along))

    def absorbed(self, machines: Sequence[Svm]) -> list[Svm]:
        """Give machines that answer plain vectors as these answer whitened ones."""
        return with_mapped_weights(machines, self.apply)
