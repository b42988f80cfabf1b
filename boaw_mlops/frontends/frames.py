"""The frames of many utterances as one array, which may be larger than memory."""

import mmap
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Self

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_magic, write_array_header_1_0

from boaw_mlops.base.cache import READING_ARRAYS, Entry, naming
from boaw_mlops.base.records import Array
from boaw_mlops.errors import BoawError

IN_MEMORY = 2**26
"""Bytes. Larger frames are mapped from a file that has no name, and so is out of harm's way."""
_BLOCK_VALUES = 2**20
_FETCHING = threading.Lock()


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

    def blocks(self, rows: Array | slice = slice(None)) -> Iterator[tuple[slice, "Frames"]]:
        """Copy some utterances a few at a time, and give each block's place among them."""
        chosen = np.arange(len(self))[rows]
        ends, start = np.cumsum(self.lengths[chosen]), 0
        while start < len(chosen):
            limit = _BLOCK_VALUES // self.values.shape[1] + (ends[start - 1] if start else 0)
            stop = max(int(np.searchsorted(ends, limit, side="right")), start + 1)
            own = [self[row] for row in chosen[start:stop].tolist()]
            # An utterance that is a block by itself may be huge, and stays where it is.
            alone = Frames(own[0], np.array([0, len(own[0])]))
            yield slice(start, stop), Frames.of(own) if own[1:] else alone
            start = stop


@dataclass(frozen=True)
class FrameFile:
    """This process's own `Frames`, and their entry in the cache, which is all that is pickled."""

    key: str
    """Of the audio and the front end, so equal keys mean equal frames."""
    entry: Entry | None = None
    frames: Frames | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[object, ...]:
        return FrameFile, (self.key, self.entry)

    def open(self) -> Frames:
        if self.frames is not None:
            return self.frames
        with _FETCHING:
            return _fetch(self.entry)


@lru_cache(maxsize=2)
def _fetch(entry: Entry) -> Frames:
    """Give a cluster's worker its copy, once for all its tasks."""
    if (frames := read_frames(entry)) is None:
        raise BoawError(
            f"A worker cannot use the frames {entry.path}. They were deleted or damaged during the "
            "search, or the cache is not writable. The same command resumes from here."
        )
    return frames


def read_frames(entry: Entry, scratch: Path | None = None) -> Frames | None:
    """Give a checked copy, kept in `scratch` if large, or None if the entry is lost or damaged."""
    with _private_file(scratch) as file:
        return _view(file) if entry.read_into(file) else None


def write_frames(utterances: Iterable[Array], entry: Entry, scratch: Path | None = None) -> Frames:
    """Join the utterances' rows, holding one utterance at a time, and leave a copy in the cache."""

    def write_header(*shape: int) -> None:
        file.seek(0)
        write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})

    with _private_file(scratch) as file:
        # The header is padded to 128 bytes for any matrix, so it can be corrected in place.
        write_header(0, 0)
        offsets, width = [0], 0
        for rows in utterances:
            file.write(np.ascontiguousarray(rows, "<f4").data)
            offsets.append(offsets[-1] + len(rows))
            width = rows.shape[1]
        file.write(np.array(offsets, "<i8").data)
        write_header(offsets[-1], width)
        entry.write(file)
        return _view(file)


@contextmanager
def _private_file(scratch: Path | None) -> Iterator[IO[bytes]]:
    folder = str(scratch) if scratch and os.access(scratch, os.W_OK | os.X_OK) else gettempdir()
    with naming(folder), SpooledTemporaryFile(IN_MEMORY, dir=folder) as file:
        yield file


def _view(file: IO[bytes]) -> Frames:
    """Read an ``.npy`` matrix, and the offsets that follow it."""
    large = file.seek(0, os.SEEK_END) > IN_MEMORY
    file.seek(0)
    read_magic(file)
    with READING_ARRAYS:
        shape, _, dtype = read_array_header_1_0(file)
    start = file.tell() if large else 0
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read()
    values = np.frombuffer(content, dtype, shape[0] * shape[1], start).reshape(shape)
    return Frames(values, np.frombuffer(content, "<i8", offset=start + values.nbytes).copy())
