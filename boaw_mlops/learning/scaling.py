"""Standardisation of utterance vectors: over the training set, and then speaker by speaker."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record

_VARIANCE_FLOOR = 0.1
"""Added to a speaker's variance, in units of the training set's. It keeps a feature that hardly
varies for one speaker, such as a rare codeword, from being blown up."""


class Scaler(Record):
    mean: Array
    gain: Array
    """The inverse of the standard deviation; 0 for a feature that was constant."""
    clip: float | None = None

    @classmethod
    def fit(cls, vectors: Array, clip: float | None = None) -> Self:
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = vectors - mean
        deviation = np.sqrt(
            np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(vectors)
        )
        varies = deviation > 1e-6 * np.abs(mean)
        gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
        return cls(mean=mean, gain=gain.astype(np.float32), clip=clip)

    @classmethod
    def none(cls, n_features: int) -> Self:
        return cls(mean=np.zeros(n_features, np.float32), gain=np.ones(n_features, np.float32))

    def apply(self, vectors: Array, speaker_rows: Sequence[Array] = ()) -> Array:
        """Standardise, then standardise each speaker's rows by themselves, then clip."""
        scaled = vectors - self.mean
        scaled *= self.gain
        for rows in speaker_rows:
            own = scaled[rows]
            scaled[rows] = (own - own.mean(axis=0)) / np.sqrt(own.var(axis=0) + _VARIANCE_FLOOR)
        if self.clip is not None:
            scaled.clip(-self.clip, self.clip, out=scaled)
        return np.asarray(scaled)


def rows_by_speaker(speakers: Sequence[str], min_utterances: int) -> list[Array]:
    """Give the rows of each named speaker who has enough utterances to be scaled by.

    >>> [rows.tolist() for rows in rows_by_speaker(["b", "", "a", "b", ""], 2)]
    [[0, 3]]
    """
    names = np.array(speakers, dtype=object)
    return [
        np.flatnonzero(names == speaker)
        for speaker, count in Counter(speakers).items()
        if speaker and count >= min_utterances
    ]


def single_label_share(speakers: Sequence[str], labels: Sequence[str]) -> float:
    """Give the share of utterances whose speaker has one label, which scaling would erase."""
    n_labels = Counter(speaker for speaker, _ in set(zip(speakers, labels, strict=True)))
    return sum(n_labels[speaker] == 1 for speaker in speakers) / len(speakers)
