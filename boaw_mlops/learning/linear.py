"""Trained linear machines, as primal weights, so that they hold no training vectors."""

from collections.abc import Callable, Sequence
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

    def apply(self, vectors: Array) -> Array:
        """Give (n_utterances, n_columns) values, summed in float64."""
        return np.asarray(vectors @ self.weights.astype(np.float64) + self.bias)

    def standardised(self, vectors: Array, shares: Array) -> Self:
        """Give the machine whose values for these weighted vectors have mean 0 and deviation 1."""
        values = (vectors @ self.weights).astype(np.float64)
        mean = shares @ values
        deviation = float(np.sqrt(shares @ (values - mean) ** 2).item()) or 1.0
        return type(self)(weights=self.weights / deviation, bias=-mean / deviation)


class Ridge(Svm):
    """One column per class, against all the others, or one value."""

    kind: Literal["ridge"] = "ridge"


def with_mapped_weights(machines: Sequence[Svm], mapping: Callable[[Array], Array]) -> list[Svm]:
    """Apply a linear map of row vectors to the weights of all these machines, in one product."""
    weights = mapping(np.hstack([machine.weights for machine in machines]).T).T
    return [
        machine.model_copy(update={"weights": own.copy()})
        for machine, own in zip(machines, np.hsplit(weights, len(machines)), strict=True)
    ]


def class_margins(values: Array, n_classes: int) -> Array:
    """Give each class the lowest of its one-against-one values.

    A class that beats all others is the only one with a positive margin, so the best margin
    agrees with LIBSVM's vote wherever that vote is clear.

    >>> class_margins(np.array([[1.0, 2.0, -3.0]]), 3).tolist()
    [[1.0, -3.0, -2.0]]
    """
    pairs = np.full((len(values), n_classes, n_classes), np.inf)
    first, second = np.transpose(list(combinations(range(n_classes), 2)))
    pairs[:, first, second] = values
    pairs[:, second, first] = -values
    return np.asarray(pairs.min(axis=2))
