"""Whether much audio, taken together, is unlike the training audio.

One piece says little, since pieces differ far more by their class and their words than by their
microphone or language. But those differences average out, and a common shift does not.
"""

from collections.abc import Callable, Mapping
from threading import Lock
from typing import Self
from zlib import crc32

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers import Summary

FEWEST_PIECES, RECENT_PIECES = 20, 100
_SAMPLED_PIECES = 1000
_DIRECTIONS = 16
_MOST_DEVIATIONS = 4
"""Or a feature that hardly varies in training would outweigh all others."""

Observer = Callable[[Array], None]
"""Is given the `Spread.residuals` of the pieces that a model hears."""


class Spread(Record):
    """Where the training pieces' vectors lie, and the directions in which they vary most."""

    mean: Array
    deviation: Array
    directions: Array
    """(n_directions, n_features), orthonormal. Another mix of classes moves the mean along them."""

    @classmethod
    def fit(cls, vectors: Array) -> Self:
        mean, deviation = vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
        scaled = ((vectors - mean) / deviation).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        count = min(_DIRECTIONS, min(scaled.shape) // 4)
        weights = np.linalg.eigh(scaled @ scaled.T)[1][:, len(scaled) - count :]
        return cls(mean=mean, deviation=deviation, directions=np.linalg.qr(scaled.T @ weights)[0].T)

    def residuals(self, vectors: Array) -> Array:
        """Standardise vectors, and take out their part along the `directions`."""
        scaled = ((vectors - self.mean) / self.deviation).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        # Not BLAS, whose last digits depend on the other rows, so that a repeat can be recognised.
        along = np.einsum("nf,df->nd", scaled, self.directions)
        return np.asarray(scaled - np.einsum("nd,df->nf", along, self.directions), np.float32)


def shift(residuals: Array) -> float:
    """Give the mean product of two different rows, per feature.

    It estimates the square of the rows' true mean, and so does not depend on how many there are.

    >>> shift(np.array([[1.0], [2.0], [3.0]]))  # (1×2 + 1×3 + 2×3) / 3
    3.6666666666666665
    """
    n_rows, total = len(residuals), residuals.sum(axis=0, dtype=float)
    products = np.mean(total**2) - np.square(residuals, dtype=float).sum(axis=0).mean()
    return float(products / (n_rows * (n_rows - 1)))


class Reference(Record):
    """A small description of the training audio, by one stream's summary vector."""

    stream: str
    pooler: Summary
    spread: Spread
    limit: float
    """A larger `shift` is drift. It lies well above that of a held-out speaker."""

    def residuals(self, frames: Mapping[str, Frames], rows: Array) -> Array:
        return self.spread.residuals(self.pooler.pool_some(frames[self.stream], rows))


class DriftMonitor:
    """Keeps the most `recent` pieces, or else a random sample of all. Threads may share it.

    A piece counts once, so that a probe which sends the same clip again and again is no drift.
    """

    def __init__(self, reference: Reference | None, *, recent: bool) -> None:
        self._reference, self._recent = reference, recent
        self._pieces: dict[int, Array] = {}
        self._lock = Lock()

    def observe(self, residuals: Array) -> None:
        with self._lock:
            self._pieces |= {crc32(row.tobytes()): row.copy() for row in residuals}
            if self._recent:
                surplus = list(self._pieces)[:-RECENT_PIECES]
            else:
                surplus = sorted(self._pieces)[_SAMPLED_PIECES:]
            for checksum in surplus:
                del self._pieces[checksum]

    def level(self) -> float:
        """Give the shift in units of the limit, so that over 1 is drift. Too few pieces give 0."""
        with self._lock:
            pieces = list(self._pieces.values())
        if self._reference is None or len(pieces) < FEWEST_PIECES:
            return 0.0
        return max(shift(np.array(pieces)), 0) / self._reference.limit
