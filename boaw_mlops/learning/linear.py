"""Trained linear machines, as primal weights, so that they hold no training vectors."""

from itertools import combinations
from typing import Literal, Self

import numpy as np

from boaw_mlops.base.records import Array, Record


class Svm(Record):
    """One column per pair of classes, in the order of `itertools.combinations`, or one value."""

    weights: Array
    """(n_features, n_columns) float32. A pair's column is positive for its first class."""
    bias: Array
    """(n_columns,)"""

    def decide(self, vectors: Array) -> Array:
        """Give (n_utterances, n_columns) decision values, summed in float64."""
        return np.asarray(vectors @ self.weights.astype(np.float64) + self.bias)

    def standardised(self, vectors: Array, shares: Array) -> Self:
        """Give the machine whose values for these weighted vectors have mean 0 and deviation 1."""
        values = (vectors @ self.weights).astype(np.float64)
        mean = shares @ values
        unit = float(np.sqrt(shares @ (values - mean) ** 2).item()) or 1.0
        return type(self)(weights=self.weights / unit, bias=-mean / unit)


class Ridge(Svm):
    """One column per class, against all the others, or one value."""

    kind: Literal["ridge"] = "ridge"


def class_margins(decisions: Array, n_classes: int) -> Array:
    """Score each class by its worst one-against-one duel.

    A class that wins all its duels is the only one with a positive margin, so the best margin
    agrees with LIBSVM's vote wherever that vote is clear.

    >>> class_margins(np.array([[1.0, 2.0, -3.0]]), 3).tolist()
    [[1.0, -3.0, -2.0]]
    """
    duels = np.full((len(decisions), n_classes, n_classes), np.inf)
    first, second = np.transpose(list(combinations(range(n_classes), 2)))
    duels[:, first, second] = decisions
    duels[:, second, first] = -decisions
    return np.asarray(duels.min(axis=2))
