"""Whether a vector is like those of the training audio, or like those of other sounds."""

from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record

_RIDGE = 10
_LEAST_THRESHOLD, _MARGIN = 0.52, 0.12
"""Held-out speakers share the corpus's language and microphone, so other speech needs more room."""


class Familiarity(Record):
    """Fisher's discriminant, scaled to a mean of 0 for known audio and of 1 for other sounds."""

    weights: Array
    bias: float
    threshold: float = _LEAST_THRESHOLD

    @classmethod
    def fit(cls, known: Array, other: Array) -> Self:
        both = [vectors.astype(np.float64) for vectors in (known, other)]
        unit = np.sqrt(np.mean([vectors.var(axis=0) for vectors in both], axis=0)) + 1e-6
        spread = np.vstack([(x - x.mean(axis=0)) / unit / np.sqrt(2 * len(x)) for x in both])
        centre = both[0].mean(axis=0)
        step = (both[1].mean(axis=0) - centre) / unit
        # Woodbury's identity, since there are fewer vectors than features.
        gram = spread @ spread.T + _RIDGE * np.eye(len(spread))
        direction = step - np.linalg.solve(gram, spread @ step) @ spread
        weights = direction / (direction @ step or np.inf) / unit
        return cls(weights=weights, bias=-centre @ weights)

    def strangeness(self, vectors: Array) -> Array:
        return np.asarray(vectors @ self.weights + self.bias)

    def accepting(self, held_out: Array) -> Self:
        """Put the threshold well above the `strangeness` of 99% of the held-out speakers' rows."""
        threshold = max(_LEAST_THRESHOLD, np.quantile(held_out, 0.99) + _MARGIN)
        return self.model_copy(update={"threshold": float(threshold)})

    def is_strange(self, vectors: Array) -> Array:
        return self.strangeness(vectors) > self.threshold
