"""Late fusion: a weighted mean of the streams' outputs."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from boaw_mlops.base.records import Array

_MOST_CANDIDATES = 2000


def fuse(outputs: Sequence[Array], weights: Sequence[float]) -> Array:
    return np.asarray(np.average(outputs, axis=0, weights=weights))


def candidate_weights(n_streams: int) -> list[tuple[float, ...]]:
    """List weights that sum to one, the most even first, since ties go to the first.

    The step is 0.05 for two streams and 0.1 for more, or coarser if that gives too many.

    >>> candidate_weights(2)[:3], len(candidate_weights(2))
    ([(0.5, 0.5), (0.45, 0.55), (0.55, 0.45)], 21)
    """
    steps = 20 if n_streams == 2 else 10
    while comb(steps + n_streams - 1, steps) > _MOST_CANDIDATES:
        steps -= 1
    slots = steps + n_streams - 1
    candidates = {(round(1 / n_streams, 6),) * n_streams} | {
        tuple(round(int(gap - 1) / steps, 6) for gap in np.diff([-1, *bars, slots]))
        for bars in combinations(range(slots), n_streams - 1)
    }
    return sorted(candidates, key=lambda weights: (round(float(np.std(weights)), 9), weights))
