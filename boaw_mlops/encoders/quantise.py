"""Assign frames to their nearest codewords."""

from collections.abc import Sequence

import numpy as np

from boaw_mlops.records import Array


def nearest_words(frames: Array, words: Array, a: int) -> tuple[Array, Array]:
    """Give (n_frames, a) int32 indices and float32 squared distances, nearest first."""
    from scipy.spatial.distance import cdist

    distances = cdist(frames, words, "sqeuclidean").astype(np.float32)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :a]
    return indices.astype(np.int32), np.take_along_axis(distances, indices, axis=1)


def count_words(
    frames: Array, offsets: Array, words: Array, *, sizes: Sequence[int], a: int, sigma: float = 0.0
) -> list[Array]:
    """Give float32 (n_utterances, size) counts for each prefix size of `words`."""
    bags = [np.zeros((len(offsets) - 1, size), np.float32) for size in sizes]
    for bag, size in zip(bags, sizes, strict=True):
        for row, start, stop in zip(bag, offsets[:-1], offsets[1:], strict=True):
            indices, distances = nearest_words(frames[start:stop], words[:size], a)
            weights = np.exp(distances.ravel() / (-2 * sigma**2)) if sigma else None
            row[:] = np.bincount(indices.ravel(), weights, size)
    return bags
