"""The arrays that the compiled steps work on. All are allocated here, before those start."""

from typing import NamedTuple, Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.poolers.kernel import simd
from boaw_mlops.poolers.kernel.simd import LANES, VECTORS

TILE = VECTORS * LANES
GROUP = 4
"""Words handled at once, to keep the multipliers busy. The steps are unrolled to match."""


class Codebook(NamedTuple):
    words: Array
    """(n_words, n_dims)"""
    centre: Array
    """(n_dims,) Scores are taken about it, which keeps rounding small and the queue short."""
    negated: Array
    """(n_words + GROUP, n_dims) ``centre - words``, padded so that a group may overshoot."""
    half_norms: Array
    """(n_words + GROUP,) Half the squared lengths of those."""

    @classmethod
    def of(cls, words: Array) -> Self:
        words = words.view()
        words.flags.writeable = False  # To Numba, writable arrays would be another type.
        centre = np.einsum("wd->d", words) / np.float32(len(words))
        negated = np.zeros((len(words) + GROUP, words.shape[1]), np.float32)
        np.subtract(centre, words, out=negated[: len(words)])
        return cls(words, centre, negated, np.einsum("wd,wd->w", negated, negated) / 2)


class Tile(NamedTuple):
    """The state of `TILE` frames. Shapes leave out the last axis, of lanes, where there is one."""

    frames: Array
    """(VECTORS, n_dims)"""
    centred: Array
    """(n_dims, VECTORS)"""
    best_scores: Array
    """(VECTORS, a) ascending"""
    margins: Array
    """(VECTORS,) The part of the allowance for rounding that is fixed for a frame."""
    limits: Array
    """(VECTORS,) A word that does not score below its limit cannot be among a frame's nearest."""
    queued_scores: Array
    """(VECTORS, capacity, GROUP) With one queue for all vectors, each store's address would wait
    for the previous vector's comparison."""
    queued: Array
    """(VECTORS, capacity) The first word of each queued group."""
    queue_lengths: Array
    """(VECTORS,)"""
    noted: Array
    """(VECTORS,) How much of each queue is in `best_scores`."""
    shortlist: Array
    """(n_words + GROUP,) Valid words throughout, so that a group may overshoot."""
    distances: Array
    """(VECTORS, a) ascending"""
    indices: Array
    """(VECTORS, a) The words at those distances."""
    utterances: Array
    """(VECTORS,)"""

    @classmethod
    def empty(cls, n_words: int, n_dims: int, a: int) -> Self:
        capacity = n_words // GROUP + 1
        return cls(
            frames=simd.empty(VECTORS, n_dims),
            centred=simd.empty(n_dims, VECTORS),
            best_scores=simd.empty(VECTORS, a),
            margins=simd.empty(VECTORS),
            limits=simd.empty(VECTORS),
            queued_scores=simd.empty(VECTORS, capacity, GROUP),
            queued=np.empty((VECTORS, capacity), np.uint32),
            queue_lengths=np.zeros(VECTORS, np.uintp),
            noted=np.zeros(VECTORS, np.uintp),
            shortlist=np.zeros(n_words + GROUP, np.uint32),
            distances=simd.empty(VECTORS, a),
            indices=simd.empty(VECTORS, a, dtype=np.int32),
            utterances=simd.empty(VECTORS, dtype=np.int32),
        )


class Output(NamedTuple):
    """Either `indices` and `distances` or the rest. One type for both means one compilation."""

    indices: Array = np.empty((0, 0), np.int32)
    distances: Array = np.empty((0, 0), np.float32)
    counts: Array = np.empty(0, np.float32)
    """The flattened (n_utterances, size) bags, one size after another."""
    offsets: Array = np.empty(0, np.int64)
    sigma: float = 0.0
