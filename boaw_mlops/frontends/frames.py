"""The frames of many utterances as one array, which may be larger than memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from boaw_mlops.records import Array


@dataclass(frozen=True)
class Frames:
    """Utterance ``i`` is ``values[offsets[i]:offsets[i + 1]]``.

    >>> frames = Frames.of([np.zeros((2, 3)), np.ones((1, 3))])
    >>> len(frames), frames.lengths.tolist(), frames[1].tolist()
    (2, [2, 1], [[1.0, 1.0, 1.0]])
    """

    values: Array
    """(n_frames, n_dims) float32. Often a read-only memory map, so work on it in blocks."""
    offsets: Array
    """(n_utterances + 1,) int64."""

    @classmethod
    def of(cls, utterances: Sequence[Array]) -> Self:
        offsets = np.cumsum([0, *map(len, utterances)], dtype=np.int64)
        return cls(np.concatenate(utterances, dtype=np.float32), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)


@dataclass(frozen=True)
class FrameFile:
    """`Frames` in the cache. Tasks are sent this in place of the arrays."""

    key: str
    """Of the audio and the front end, so equal keys mean equal frames."""
    values: Path
    offsets: Path

    def open(self) -> Frames:
        return Frames(np.asarray(np.load(self.values, mmap_mode="r")), np.load(self.offsets))
