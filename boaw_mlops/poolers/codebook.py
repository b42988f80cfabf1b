"""Learning audio words: a fair sample of frames, a frame scaler, and codebooks."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field

from boaw_mlops.base.records import Array, Record
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.kernel.quantise import nearest_words

Method = Literal["random", "kmeans++", "kmeans"]
Scaling = Literal["standard", "raw", "minmax"]

SAMPLE_FRAMES = 65_536
"""Scalers and codebooks learn from a sample of at most this many frames."""
LONGEST_SHARE = 5
"""No utterance weighs more in that sample than this many of median length."""

_KMEANS_STEPS = 10
_KMEANS_FRAMES_PER_WORD = 128
_PROPOSALS_PER_ROUND = 256


def _shares(lengths: Array) -> Array:
    shares: Array = np.minimum(lengths, LONGEST_SHARE * np.quantile(lengths, 0.5, method="lower"))
    return shares


def sample_size(frames: Frames, rows: Array, limit: int = SAMPLE_FRAMES) -> int:
    """Say how many frames `sample_frames` will give."""
    return min(int(_shares(frames.lengths[rows]).sum()), limit)


def sample_frames(
    frames: Frames, rows: Array, rng: np.random.Generator, limit: int = SAMPLE_FRAMES
) -> Array:
    """Draw (n, n_dims) frames of the utterances `rows`, without replacement, in random order.

    An utterance longer than its share takes part with frames spread evenly over its length.
    """
    lengths = frames.lengths[rows]
    shares = _shares(lengths)
    ends = np.cumsum(shares)
    drawn = np.sort(rng.choice(ends[-1], min(ends[-1], limit), replace=False, shuffle=False))
    owner = np.searchsorted(ends, drawn, side="right")
    position = (drawn - (ends - shares)[owner]) * lengths[owner] // shares[owner]
    # Read in file order and shuffle afterwards, since the frames may be on disk.
    sample = frames.take(frames.offsets[rows][owner] + position)
    return sample.take(rng.permutation(len(sample)), axis=0)


class FrameScaler(Record):
    """Maps a frame ``x`` to ``(x - offset) / width``. Both are (n_dims,) float32."""

    method: Scaling
    offset: Array
    width: Array
    part: tuple[int, int] = Field((0, 1), exclude_if=lambda part: part == (0, 1))
    """``(k, n)``: it takes only the part ``k`` of a frame that has ``n`` equally wide parts."""

    @classmethod
    def fit(cls, sample: Array, method: Scaling, part: tuple[int, int] = (0, 1)) -> Self:
        """Learn from (n, n_dims) frames. A constant dimension gets width 1.

        >>> scaler = FrameScaler.fit(np.array([[1, 7], [5, 7]], np.float32), "minmax")
        >>> scaler.offset.tolist(), scaler.width.tolist()
        ([1.0, 7.0], [4.0, 1.0])
        """
        sample = np.hsplit(sample, part[1])[part[0]]
        if method == "standard":
            offset = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
            centred = sample - offset
            width = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(sample))
        elif method == "minmax":
            offset, width = sample.min(axis=0), np.ptp(sample, axis=0)
        else:
            offset, width = np.zeros_like(sample[0]), np.ones_like(sample[0])
        width = np.where(width > 0, width, 1).astype("f4")
        return cls(method=method, offset=offset, width=width, part=part)

    def apply(self, values: Array, columns: slice = slice(None)) -> Array:
        """Scale some columns of (n, n_dims) frames, into a new contiguous array."""
        (which, n_parts), size = self.part, len(self.offset)
        if values.shape[1] != n_parts * size:
            raise InputError(
                f"These frames have {values.shape[1]} values each, but the pooler was fitted on "
                f"frames of {n_parts * size}. Give the same features as in training."
            )
        values = values[:, which * size : (which + 1) * size]
        scaled: Array = np.subtract(values[:, columns], self.offset[columns], order="C")
        scaled /= self.width[columns]
        return scaled


class Vocabulary(Record):
    """A frame scaler, and equally large codebooks for consecutive columns of the scaled frames."""

    scaler: FrameScaler
    codebooks: tuple[Array, ...]
    """Each (n_words, n_columns) float32: the static words, then any delta words."""

    @property
    def size(self) -> int:
        """``N``, the number of words in all codebooks together."""
        return sum(map(len, self.codebooks))

    def first(self, size: int) -> tuple[Array, ...]:
        """Give the nested codebooks that hold `size` words in total."""
        return tuple(words[: size // len(self.codebooks)] for words in self.codebooks)


def learn_vocabularies(
    frames: Frames,
    rows: Array,
    *,
    parts: int,
    sizes: Sequence[int],
    method: Method,
    scaling: Scaling,
    seed: Sequence[int],
) -> Iterator[Vocabulary]:
    """Learn `parts` codebooks from the utterances `rows`, for ascending total sizes.

    Random and k-means++ words are nested: the first words of a codebook are a smaller codebook of
    the same kind. So these methods yield the largest vocabulary only, and k-means yields each.
    """
    rng = np.random.default_rng(seed)
    sample = sample_frames(frames, rows, rng)
    n_words = sizes[-1] // parts
    if n_words > len(sample):
        raise InputError(
            f"N = {sizes[-1]} needs {n_words} frames to draw words from, but the training audio "
            f"supplies {len(sample)}. Use an N of at most {parts * len(sample)}."
        )
    scaler = FrameScaler.fit(sample, scaling)
    scaled = scaler.apply(sample[:n_words] if method == "random" else sample)
    points = [np.ascontiguousarray(part) for part in np.hsplit(scaled, parts)]
    if method == "random":
        yield Vocabulary(scaler=scaler, codebooks=tuple(points))
        return
    seeds = [spread_words(p, n_words, r) for p, r in zip(points, rng.spawn(parts), strict=True)]
    if method == "kmeans++":
        yield Vocabulary(scaler=scaler, codebooks=tuple(seeds))
        return
    for size in sizes:
        centres = (kmeans(p, s[: size // parts]) for p, s in zip(points, seeds, strict=True))
        yield Vocabulary(scaler=scaler, codebooks=tuple(centres))


def spread_words(points: Array, n_words: int, rng: np.random.Generator) -> Array:
    """Pick (n_words, n_dims) of the points by k-means++ seeding.

    Each next word is drawn in proportion to its squared distance from the nearest word so far.
    Rejection sampling gives exactly that distribution with one pass over the points per round
    of proposals, in place of one per word, which makes it 40 times as fast as scikit-learn's.
    """
    chosen: list[int] = []
    fresh = [int(rng.integers(len(points)))]
    distances = np.full(len(points), np.inf)
    while len(chosen := chosen + fresh) < n_words:
        distances = np.minimum(distances, nearest_words(points, points[fresh], 1)[1][:, 0]).clip(0)
        distances[fresh] = 0
        if distances.any():
            fresh = _seeding_round(points, distances, rng)
        else:  # Every point left repeats a word.
            fresh = np.setdiff1d(np.arange(len(points)), chosen).tolist()
    return points[chosen[:n_words]]


def _seeding_round(points: Array, distances: Array, rng: np.random.Generator) -> list[int]:
    """Propose by the round's first distances, and accept by how much of them is left."""
    proposed = rng.choice(len(points), _PROPOSALS_PER_ROUND, p=distances / distances.sum())
    thresholds = rng.random(len(proposed)) * distances[proposed]
    candidates = points[proposed]
    alive = np.ones(len(proposed), bool)
    accepted = []
    for turn, candidate in enumerate(candidates):
        if alive[turn]:
            accepted.append(int(proposed[turn]))
            gaps = candidates - candidate
            alive &= np.einsum("ij,ij->i", gaps, gaps) > thresholds
    return accepted


def kmeans(points: Array, words: Array) -> Array:
    """Move words to the means of their points by Lloyd's steps. The points are in random order."""
    # With our kernel, this takes half the time of scikit-learn's KMeans.
    points = points[: _KMEANS_FRAMES_PER_WORD * len(words)]
    for _ in range(_KMEANS_STEPS):
        owner = nearest_words(points, words, 1)[0][:, 0]
        counts = np.bincount(owner, minlength=len(words))[:, None]
        sums = np.column_stack([np.bincount(owner, column, len(words)) for column in points.T])
        moved = np.where(counts > 0, sums / counts.clip(1), words).astype(np.float32)
        if np.array_equal(moved, words):
            break
        words = moved
    return words
