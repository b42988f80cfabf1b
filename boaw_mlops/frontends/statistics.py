"""Summarise each dimension of a sequence of frames, whatever the frames mean."""

import numpy as np

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array

PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
NAMES = (
    *("mean", "deviation", "skewness", "kurtosis"),
    *(f"percentile {percentile}" for percentile in PERCENTILES),
    *("range", "interquartile range"),
    *("slope", "curvature", "mean absolute step", "crossing rate"),
)
BLOCK_VALUES = 2**19


def statistics(frames: Array) -> Array:
    """Map (n_frames, n_dims) to float32 (17 * n_dims,): all of `NAMES` for each dimension in turn.

    Time runs from -1 to 1 over the utterance. What is undefined, such as the skewness of a
    constant, is 0.

    >>> found = dict(zip(NAMES, statistics(np.array([[1.0], [3.0], [5.0]])).tolist()))
    >>> found["mean"], found["interquartile range"], found["mean absolute step"]
    (3.0, 2.0, 2.0)
    """
    width = max(1, BLOCK_VALUES // len(frames))
    blocks = [
        _summarise(np.ascontiguousarray(frames[:, start : start + width].T, np.float32))
        for start in interruptible(range(0, frames.shape[1], width))
    ]
    return np.concatenate(blocks, dtype=np.float32).ravel()


def _summarise(contours: Array) -> Array:
    """Map (n_dims, n_frames) to (n_dims, 17)."""
    mean = contours.mean(axis=1, dtype=np.float64)
    centred = contours - mean[:, None]
    return np.column_stack(
        [mean, *_moments(centred), *_percentiles(contours), *_trend(centred), *_motion(centred)]
    )


def _moments(centred: Array) -> list[Array]:
    count = centred.shape[1]
    squares = centred * centred
    variance = squares.mean(axis=1)
    divisor = np.where(variance > 0, variance, 1)
    skewness = np.vecdot(squares, centred) / count / divisor**1.5
    kurtosis = np.vecdot(squares, squares) / count / divisor**2
    return [np.sqrt(variance), skewness, kurtosis]


def _percentiles(contours: Array) -> list[Array]:
    # Sorting is vectorised, and several times faster than the selection in `np.percentile`.
    ordered = np.sort(contours)
    positions = np.array(PERCENTILES) / 100 * (contours.shape[1] - 1)
    below = ordered[:, np.floor(positions).astype(int)]
    above = ordered[:, np.ceil(positions).astype(int)]
    values = (below + (above - below) * (positions % 1)).T
    at = dict(zip(PERCENTILES, values, strict=True))
    return [*values, at[99] - at[1], at[75] - at[25]]


def _trend(centred: Array) -> list[Array]:
    """Give the linear and the quadratic coefficient of the least-squares parabola."""
    time = np.linspace(-1, 1, centred.shape[1])
    bases = (time, time**2 - np.mean(time**2))  # Orthogonal, because time is symmetric.
    return [centred @ basis / (basis @ basis or 1) for basis in bases]


def _motion(centred: Array) -> list[Array]:
    steps = max(1, centred.shape[1] - 1)
    above = centred > 0
    crossings = (above[:, 1:] != above[:, :-1]).sum(axis=1)
    return [np.abs(np.diff(centred)).sum(axis=1) / steps, crossings / steps]
