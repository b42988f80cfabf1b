"""The fitted Bag-of-Audio-Words pooler: from frames to weighted histograms of words."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.base import BasePooler
from boaw_mlops.poolers.codebook import Vocabulary
from boaw_mlops.poolers.kernel.quantise import count_words

Weighting = Literal["sqrt", "none", "log"]


def count_bags(
    frames: Frames,
    vocabulary: Vocabulary,
    *,
    sizes: Sequence[int],
    a: int,
    sigma: float,
    rows: Array | slice = slice(None),
) -> list[Array]:
    """Give float32 (n_utterances, size) counts for each nested total size, in one pass."""
    parts = len(vocabulary.codebooks)
    n_words = [size // parts for size in sizes]
    bags = [np.empty((len(frames.lengths[rows]), size), np.float32) for size in sizes]
    for places, block in interruptible(frames.blocks(rows)):
        for part, words in enumerate(vocabulary.first(sizes[-1])):
            columns = slice(part * words.shape[1], (part + 1) * words.shape[1])
            scaled = vocabulary.scaler.apply(block.values, columns)
            counts = count_words(scaled, block.offsets, words, sizes=n_words, a=a, sigma=sigma)
            for bag, count, n in zip(bags, counts, n_words, strict=True):
                bag[places, part * n : (part + 1) * n] = count
    return bags


def inverse_document_frequency(counts: Array, rows: Array) -> Array:
    """Give log10(utterances / utterances with the word) over `rows`, and 0 for an unseen word.

    >>> counts = np.array([[3, 1, 0]] + 9 * [[2, 0, 0]])
    >>> inverse_document_frequency(counts, np.arange(10)).tolist()
    [0.0, 1.0, 0.0]
    """
    seen = np.count_nonzero((counts > 0)[rows], axis=0)
    return np.where(seen > 0, np.log10(len(rows) / np.maximum(seen, 1)), 0).astype(np.float32)


class Boaw(Vocabulary, BasePooler):
    """Each frame counts for its `a` nearest words in each codebook.

    With ``n`` frames, a word's count ``c`` becomes ``c / n`` (Gosztolya and Busa-Fekete 2021,
    eq. 4), ``sqrt(c / n)``, or as in openXBOW ``log10(c + 1) / n``; then times its `idf`.
    """

    kind: Literal["boaw"] = "boaw"
    requirements: ClassVar[tuple[str, ...]] = ("numba",)
    a: int
    sigma: float = 0.0
    """If positive, a frame adds ``exp(-distance² / (2 sigma²))`` in place of 1."""
    weighting: Weighting = "none"
    idf: Array | None = None
    """(N,) float32."""

    def pool(self, frames: Frames) -> Array:
        (counts,) = count_bags(frames, self, sizes=[self.size], a=self.a, sigma=self.sigma)
        return self.weigh(counts, frames.lengths)

    def weigh(self, counts: Array, lengths: Array) -> Array:
        """Turn (n_utterances, N) counts into vectors, in place."""
        if self.weighting == "log":
            counts += 1
            np.log10(counts, out=counts)
        counts /= lengths.astype(np.float32)[:, None]
        if self.weighting == "sqrt":
            np.sqrt(counts, out=counts)
        if self.idf is not None:
            counts *= self.idf
        return counts
