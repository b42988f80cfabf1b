"""The compiled kernel. SIMD lanes are frames, and each tile of frames goes through four steps.

1. *Screen* all words by the score ``|word|²/2 - frame·word``, at the speed of a matrix product.
   Queue each group of words in which one may be among the nearest of some frame in a vector.
2. *Tighten* each frame's limit to its a-th best group's score, plus all that rounding could hide.
3. At each codebook size, *shortlist* the queued words that are still within the limits,
4. and *rank* them by their true distances.
"""

import math
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import intp, uintp

from boaw_mlops.base.records import Array
from boaw_mlops.poolers.kernel.layout import GROUP, TILE, Codebook, Output, Tile
from boaw_mlops.poolers.kernel.simd import (
    LANES,
    VECTORS,
    any_less,
    load,
    load_block,
    multiply_add,
    ordered,
    repeat,
    splat,
    store,
    subtract,
    where_less,
)

_EPSILON = float(np.finfo(np.float32).eps)
_TINY = float(np.finfo(np.float32).tiny)

_Function = TypeVar("_Function", bound=Callable[..., Any])
# The kernel allocates nothing, so it can do without the cost of counting references.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _step(function: _Function) -> _Function:
    compile_step = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(_Function, compile_step(function))


@_step
def _rounding(n_dims: int) -> float:
    """Bound how far score and half distance can disagree, per unit of ``|frame|² + |word|²``."""
    return 1.5 * (n_dims + 4) * _EPSILON


@_step
def _start_tile(tile: Tile, frames: Array, first: int, centre: Array) -> None:
    """Transpose the frames from `first` on into lanes. The last frame fills any spare ones."""
    n_frames, n_dims = frames.shape
    infinity = splat(np.float32(np.inf))
    for vector in range(VECTORS):
        for lane in range(LANES):
            frame = uintp(min(first + vector * LANES + lane, n_frames - 1))
            for dim in range(n_dims):
                tile.frames[vector, dim, lane] = frames[frame, dim]
        norms = splat(np.float32(0))
        for dim in range(n_dims):
            centred = subtract(load(tile.frames, (vector, dim)), splat(centre[dim]))
            store(tile.centred, (dim, vector), centred)
            norms = multiply_add(centred, centred, norms)
        scale = splat(np.float32(10 * _rounding(n_dims)))
        store(tile.margins, (vector,), multiply_add(norms, scale, splat(np.float32(_TINY))))
        store(tile.limits, (vector,), infinity)
        for rank in range(tile.distances.shape[1]):
            store(tile.best_scores, (vector, rank), infinity)
            store(tile.distances, (vector, rank), infinity)


@_step
def _queued_scores(tile: Tile, vector: int, position: int) -> Any:
    scores = tile.queued_scores[vector, position]
    return load(scores, (0,)), load(scores, (1,)), load(scores, (2,)), load(scores, (3,))


@_step
def _least(scores: Any) -> Any:
    """Give each lane's best of a group's scores."""
    return ordered(ordered(scores[0], scores[1])[0], ordered(scores[2], scores[3])[0])[0]


@_step
def _enqueue(tile: Tile, word: int, blocks: Any) -> None:
    for vector in range(VECTORS):
        # Hits are unpredictable. Writing always, and keeping only hits, needs no branch.
        length, limit = tile.queue_lengths[vector], load(tile.limits, (vector,))
        scores = blocks[0][vector], blocks[1][vector], blocks[2][vector], blocks[3][vector]
        for member in range(GROUP):
            store(tile.queued_scores, (vector, length, member), scores[member])
        tile.queued[vector, length] = word
        tile.queue_lengths[vector] = length + uintp(any_less(_least(scores), limit))


@_step
def _screen(tile: Tile, codebook: Codebook, start: int, stop: int) -> None:
    """Queue the promising groups of words `start` to `stop`."""
    negated, half_norms = codebook.negated, codebook.half_norms
    for word in range(start, stop, GROUP):
        w0, w1, w2, w3 = uintp(word), uintp(word + 1), uintp(word + 2), uintp(word + 3)
        s0, s1 = repeat(splat(half_norms[w0])), repeat(splat(half_norms[w1]))
        s2, s3 = repeat(splat(half_norms[w2])), repeat(splat(half_norms[w3]))
        for dim in range(max(negated.shape[1], 1)):  # Spares the code for an empty loop.
            block = load_block(tile.centred, (dim,))
            s0 = multiply_add(block, splat(negated[w0, dim]), s0)
            s1 = multiply_add(block, splat(negated[w1, dim]), s1)
            s2 = multiply_add(block, splat(negated[w2, dim]), s2)
            s3 = multiply_add(block, splat(negated[w3, dim]), s3)
        _enqueue(tile, word, (s0, s1, s2, s3))


@_step
def _note_scores(tile: Tile, vector: int, stop: int) -> None:
    """Merge the best of each newly queued group into the best scores."""
    for position in range(tile.noted[vector], tile.queue_lengths[vector]):
        for member in range(stop - tile.queued[vector, position], GROUP):  # It overshot.
            store(tile.queued_scores, (vector, position, member), splat(np.float32(np.inf)))
        score = _least(_queued_scores(tile, vector, position))
        for rank in range(tile.best_scores.shape[1]):
            better, score = ordered(load(tile.best_scores, (vector, rank)), score)
            store(tile.best_scores, (vector, rank), better)
    tile.noted[vector] = tile.queue_lengths[vector]


@_step
def _tighten(tile: Tile, vector: int) -> None:
    """Set each limit to the a-th best score noted, plus all that rounding could hide."""
    # A word with score s has |word|² ≤ 4 |frame|² + 4 s by the triangle inequality, so its error
    # is within rounding × (5 |frame|² + 4 s). Both it and the a-th best may be off by that much.
    scale = splat(np.float32(1 + 8 * _rounding(len(tile.centred))))
    last = load(tile.best_scores, (vector, tile.best_scores.shape[1] - 1))
    store(tile.limits, (vector,), multiply_add(last, scale, load(tile.margins, (vector,))))


@_step
def _shortlist(tile: Tile, vector: int, n_words: int) -> int:
    """Empty a vector's queue, list the words that are still within its limits, and count them."""
    count, limit = intp(0), load(tile.limits, (vector,))
    for position in range(tile.queue_lengths[vector]):
        word, scores = tile.queued[vector, position], _queued_scores(tile, vector, position)
        for member in range(GROUP):
            tile.shortlist[uintp(count)] = min(intp(word + member), n_words - 1)  # May overshoot.
            count += any_less(scores[member], limit)
    tile.queue_lengths[vector] = tile.noted[vector] = 0
    return int(count)


@_step
def _insert(tile: Tile, vector: int, word: int, distance: Any) -> None:
    """Put a word in its place in each lane's ranking, after any that are as near."""
    carried, carried_index = distance, splat(np.int32(word))
    for rank in range(tile.distances.shape[1]):
        place = vector, rank
        held, held_index = load(tile.distances, place), load(tile.indices, place)
        nearer, carried = ordered(held, carried)
        store(tile.distances, place, nearer)
        store(tile.indices, place, where_less(distance, held, carried_index, held_index))
        carried_index = where_less(distance, held, held_index, carried_index)


@_step
def _add_square(total: Any, values: Any, coordinate: float) -> Any:
    difference = subtract(values, splat(coordinate))
    return multiply_add(difference, difference, total)


@_step
def _rank(tile: Tile, vector: int, words: Array) -> None:
    """Measure a vector's shortlisted words, and merge them into its ranking."""
    listed, count = tile.shortlist, _shortlist(tile, vector, len(words))
    for i in range(0, count, GROUP):
        group = w0, w1, w2, w3 = listed[i], listed[i + 1], listed[i + 2], listed[i + 3]
        d0 = d1 = d2 = d3 = splat(np.float32(0))
        for dim in range(words.shape[1]):
            values = load(tile.frames, (vector, dim))
            d0 = _add_square(d0, values, words[w0, dim])
            d1 = _add_square(d1, values, words[w1, dim])
            d2 = _add_square(d2, values, words[w2, dim])
            d3 = _add_square(d3, values, words[w3, dim])
        for member in range(min(GROUP, count - i)):
            _insert(tile, vector, group[member], (d0, d1, d2, d3)[member])


@_step
def _copy_ranking(tile: Tile, out: Output, first: int, stop: int) -> None:
    for frame in range(first, stop):
        vector, lane = divmod(uintp(frame - first), uintp(LANES))
        for rank in range(out.indices.shape[1]):
            out.indices[frame, rank] = tile.indices[vector, rank, lane]
            out.distances[frame, rank] = tile.distances[vector, rank, lane]


@_step
def _count(tile: Tile, out: Output, first: int, stop: int, size: int, preceding: int) -> None:
    """Add to the bags of one size. `preceding` is the sum of the smaller sizes."""
    n_utterances = len(out.offsets) - 1
    for frame in range(first, stop):
        vector, lane = divmod(uintp(frame - first), uintp(LANES))
        bag = n_utterances * preceding + tile.utterances[vector, lane] * size
        for rank in range(min(size, tile.indices.shape[1])):
            weight = np.float32(1)
            if out.sigma:
                exponent = tile.distances[vector, rank, lane] / out.sigma / out.sigma
                weight = np.float32(math.exp(-exponent / 2))
            out.counts[uintp(bag + tile.indices[vector, rank, lane])] += weight


@_step
def _find_utterances(tile: Tile, offsets: Array, first: int, stop: int, utterance: int) -> int:
    """Note each frame's utterance, searching on from `utterance`, and give the last."""
    for frame in range(first, stop):
        while offsets[utterance + 1] <= frame:
            utterance += 1
        tile.utterances[divmod(uintp(frame - first), uintp(LANES))] = utterance
    return utterance


@_step
def _extend_ranking(tile: Tile, codebook: Codebook, start: int, stop: int) -> None:
    """Turn the ranking of the first `start` words into that of the first `stop`."""
    while start < stop:
        # Limits move ever more slowly, so they can be left stale for ever longer.
        pause = min(stop, start + GROUP * (8 + start // 32))
        _screen(tile, codebook, start, pause)
        for vector in range(VECTORS):
            _note_scores(tile, vector, pause)
            _tighten(tile, vector)
        start = pause
    for vector in range(VECTORS):
        _rank(tile, vector, codebook.words)


def _quantise(frames: Array, codebook: Codebook, sizes: Array, tile: Tile, out: Output) -> None:
    counting = len(out.offsets) > 0
    utterance = intp(0)  # A plain 0 would have Numba compile each step once more, for the literal.
    for first in range(0, len(frames), TILE):
        stop = min(first + TILE, len(frames))
        _start_tile(tile, frames, first, codebook.centre)
        if counting:
            utterance = _find_utterances(tile, out.offsets, first, stop, utterance)
        ranked = preceding = intp(0)
        for size in sizes:
            _extend_ranking(tile, codebook, ranked, size)
            if counting:
                _count(tile, out, first, stop, size, preceding)
            else:
                _copy_ranking(tile, out, first, stop)
            ranked, preceding = size, preceding + size


@cache
def compiled() -> Callable[..., None]:
    """Compile the kernel, or load it from Numba's cache, for one signature that fits all input."""
    codebook = Codebook.of(np.zeros((1, 1), np.float32))
    examples: list[object] = [codebook, np.ones(1, np.int64), Tile.empty(1, 1, 1), Output()]
    any_frames = numba.types.Array(numba.float32, 2, "A", readonly=True)
    signature = any_frames, *map(numba.typeof, examples)
    # Numba notices changes to this file only, but it files compiled code under this name.
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("[!.]*.py"))))
    _quantise.__qualname__ = f"_quantise_{zlib.crc32(sources):x}"
    try:
        kernel = numba.njit(signature, cache=True, **_OPTIONS)(_quantise)
    except (RuntimeError, OSError):  # Numba has no folder or file that it can use.
        kernel = numba.njit(signature, **_OPTIONS)(_quantise)
    return cast(Callable[..., None], kernel)
