"""Assign frames to their nearest codewords, without ever storing a distance matrix.

The answer is always that of summing ``(frame - word)²`` in float32 for every word and sorting
stably. So it does not depend on the other frames or sizes in a call, nor suffer from offsets.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.errors import InputError

LARGEST = 1e15
"""Beyond this, squared distances could overflow float32."""


def nearest_words(frames: Array, words: Array, a: int) -> tuple[Array, Array]:
    """Find each frame's `a` nearest words, nearest first. Ties go to the lower index.

    Parameters
    ----------
    frames : (n_frames, n_dims)
    words : (n_words, n_dims)
    a : cut to ``n_words`` if it is larger

    Returns
    -------
    (n_frames, a) int32 indices, and (n_frames, a) float32 squared distances

    Examples
    --------
    >>> indices, distances = nearest_words(np.array([[4.0]]), np.array([[0.0], [5.0], [3.0]]), 2)
    >>> indices.tolist(), distances.tolist()
    ([[1, 2]], [[1.0, 1.0]])
    """
    frames, words = _checked(frames, words, a)
    shape = len(frames), min(a, len(words))
    indices, distances = np.empty(shape, np.int32), np.empty(shape, np.float32)
    _run(frames, words, [len(words)], a, indices=indices, distances=distances)
    return indices, distances


def count_words(
    frames: Array, offsets: Array, words: Array, *, sizes: Sequence[int], a: int, sigma: float = 0.0
) -> list[Array]:
    """Count each utterance's assignments to the codebooks ``words[:size]``, in one pass.

    Parameters
    ----------
    frames : (n_frames, n_dims), not copied if float32, even if strided or memory-mapped
    offsets : (n_utterances + 1,); utterance ``i`` is ``frames[offsets[i]:offsets[i + 1]]``
    words : (n_words, n_dims)
    sizes : ascending
    a : nearest words for which each frame counts
    sigma : if positive, an assignment adds ``exp(-distance² / (2 sigma²))`` instead of 1

    Returns
    -------
    float32 (n_utterances, size) for each size

    Examples
    --------
    >>> frames, words = np.array([[0.0], [4.0], [9.0]]), np.array([[1.0], [8.0], [5.0]])
    >>> [bags.tolist() for bags in count_words(frames, [0, 2, 3], words, sizes=[2, 3], a=1)]
    [[[2.0, 0.0], [0.0, 1.0]], [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]]
    """
    offsets = np.asarray(offsets, np.int64)
    if not len(offsets) or (np.diff(offsets, prepend=0, append=len(frames)) < 0).any():
        raise InputError(f"Offsets must ascend within the {len(frames)} frames; got {offsets}.")
    if not len(sizes) or sizes[0] < 1 or any(x > y for x, y in pairwise([*sizes, len(words)])):
        raise InputError(f"Sizes must ascend from 1 to at most {len(words)} words; got {sizes}.")
    if not sigma >= 0:
        raise InputError(f"The Gaussian's sigma must be positive, or 0 for none; got {sigma}.")
    frames, words = _checked(frames[offsets[0] : offsets[-1]], words[: sizes[-1]], a)
    n_utterances = len(offsets) - 1
    ends = n_utterances * np.cumsum(sizes)
    counts = np.zeros(ends[-1], np.float32)
    _run(frames, words, sizes, a, counts=counts, offsets=offsets - offsets[0], sigma=float(sigma))
    parts = np.split(counts, ends[:-1])
    return [part.reshape(n_utterances, size) for part, size in zip(parts, sizes, strict=True)]


def _checked(frames: Array, words: Array, a: int) -> tuple[Array, Array]:
    """Give both as float32, refusing whatever would lead the kernel outside its arrays."""
    if a < 1:
        raise InputError(f"Each frame needs at least one nearest word; got a = {a}.")
    if frames.ndim != 2 or frames.shape[1:] != words.shape[1:] or not words.size:
        raise InputError(
            f"Frames of shape {frames.shape} do not fit a codebook of shape {words.shape}. "
            "Give at least one word, with as many dimensions as the frames."
        )
    for name, values in ("frames", frames), ("codewords", words):
        for extreme in float(values.min(initial=0)), float(values.max(initial=0)):
            if not abs(extreme) <= LARGEST:
                raise InputError(
                    f"The {name} hold {extreme:g}. Give finite values within ±{LARGEST:g}."
                )
    return np.require(frames, np.float32, "A"), np.require(words, np.float32, ["A", "C"])


def _run(frames: Array, words: Array, sizes: Sequence[int], a: int, **outputs: Any) -> None:
    # Numba is slow to import, and a model without audio words has no use for it.
    from boaw_mlops.poolers.kernel.layout import Codebook, Output, Tile
    from boaw_mlops.poolers.kernel.steps import compiled

    tile = Tile.empty(len(words), words.shape[1], min(a, len(words)))
    compiled()(frames, Codebook.of(words), np.array(sizes, np.int64), tile, Output(**outputs))
