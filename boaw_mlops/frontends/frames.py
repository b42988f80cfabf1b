"""The frames of many utterances as one array, which may be larger than memory."""

import mmap
import os
import struct
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Self

import numpy as np

from boaw_mlops.base.cache import Entry
from boaw_mlops.base.files import naming
from boaw_mlops.base.records import Array
from boaw_mlops.errors import BoawError

IN_MEMORY = 2**26
"""Bytes. Larger frames are mapped from a file that has no name, so nothing else can change it."""
_BLOCK_VALUES = 2**20
_SPAN = 2**25
"""Bytes of a mapped file that `Frames.take` reads before it lets go of them."""
_SHAPE = struct.Struct("<qq")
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
    mapping: mmap.mmap | None = field(default=None, compare=False, repr=False)
    """The map behind `values`. Only `blocks`, `take` and iteration free the pages they read."""

    @classmethod
    def of(cls, utterances: Sequence[Array]) -> Self:
        offsets = np.cumsum([0, *map(len, utterances)], dtype=np.int64)
        return cls(np.concatenate(utterances, dtype=np.float32), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[Array]:
        return (block[index] for _, block in self.blocks() for index in range(len(block)))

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
            self._free_pages()
            start = stop

    def take(self, rows: Array) -> Array:
        """Copy these rows of `values`. It is quickest if they ascend."""
        if self.mapping is None:
            return self.values.take(rows, axis=0)
        taken = np.empty((len(rows), self.values.shape[1]), self.values.dtype)
        cuts = np.flatnonzero(np.diff(rows * self.values.strides[0] // _SPAN)) + 1
        for near, part in zip(np.split(rows, cuts), np.split(taken, cuts), strict=True):
            part[:] = self.values.take(near, axis=0)
            self._free_pages()
        return taken

    def _free_pages(self) -> None:
        """Take the mapped pages out of this process's memory. Any thread can still read them."""
        if self.mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True)
class Pieces:
    """The pieces into which some utterances were cut. To a front end, each is an utterance.

    >>> Pieces.of(Frames.of([np.ones((2, 3)), np.ones((1, 3))])).owners.tolist()
    [0, 0, 1]
    """

    owners: Array
    """The utterance of each piece."""
    seconds: Array
    silent: Array
    decibels: Array

    @classmethod
    def of(cls, rows: Frames) -> Self:
        """Take the `Prepared.facts` of each piece of each utterance."""
        seconds, silent, decibels = np.array(rows.values, float).T
        return cls(np.repeat(np.arange(len(rows)), rows.lengths), seconds, silent > 0, decibels)


@dataclass(frozen=True)
class FrameFile:
    """This process's own `Frames`, and their cache entry, if a cluster's workers need one."""

    key: str
    """A digest of the audio and the front end, so equal keys mean equal frames."""
    entry: Entry | None = None
    frames: Frames | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[object, ...]:
        assert self.entry, "Only frames that were extracted for a cluster can be sent to one."
        return FrameFile, (self.key, self.entry)

    def open(self) -> Frames:
        if self.frames is not None:
            return self.frames
        with _FETCHING:
            return _fetch(self.entry)


@lru_cache(maxsize=4)
def _fetch(entry: Entry) -> Frames:
    """Read the frames on a cluster's worker, once for all its calls."""
    if (frames := read_frames(entry)) is None:
        raise BoawError(
            f"A worker cannot use the frames {entry.path}. They were deleted or damaged during the "
            "search, or the cache is not writable. The same command resumes from here."
        )
    return frames


def read_frames(entry: Entry, scratch: Path | None = None) -> Frames | None:
    """Give checked frames, kept in `scratch` if large, or None if the entry is lost or damaged."""
    with _private_file(scratch) as file:
        return _view(file) if entry.read_into(file) else None


def write_frames(
    utterances: Iterable[Array], entry: Entry | None, scratch: Path | None = None
) -> Frames:
    """Join the rows, holding one utterance at a time, and also write them to `entry`."""
    with _private_file(scratch) as file:
        offsets, width = [0], 0
        for rows in utterances:
            file.write(np.ascontiguousarray(rows, "<f4").data)
            offsets.append(offsets[-1] + len(rows))
            width = rows.shape[1]
        file.write(np.array(offsets, "<i8").tobytes() + _SHAPE.pack(offsets[-1], width))
        if entry:
            entry.write(file)
        return _view(file)


class MatrixStore:
    """Keeps matrices on disk, so that they can be read back in another order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0
        self._places: dict[str, tuple[int, list[int]]] = {}

    @classmethod
    @contextmanager
    def within(cls, scratch: Path) -> Iterator[Self]:
        with _private_file(scratch) as file:
            yield cls(file)

    def put(self, name: str, contents: Sequence[bytes]) -> None:
        """Take what `as_bytes` gave."""
        self._file.seek(self._end)
        self._places[name] = self._end, list(map(self._file.write, contents))
        self._end = self._file.tell()

    def get(self, name: str) -> list[Array]:
        start, sizes = self._places[name]
        self._file.seek(start)
        return [_matrix(self._file.read(size)) for size in sizes]


def as_bytes(rows: Array) -> bytes:
    return rows.astype("<f4", copy=False).tobytes() + _SHAPE.pack(*rows.shape)


def _matrix(content: bytes | mmap.mmap) -> Array:
    """Read the numbers with which `content` begins, in the shape with which it ends."""
    return np.ndarray(_SHAPE.unpack(content[-_SHAPE.size :]), "<f4", content)


@contextmanager
def _private_file(scratch: Path | None) -> Iterator[IO[bytes]]:
    folder = str(scratch) if scratch and os.access(scratch, os.W_OK | os.X_OK) else gettempdir()
    with naming(folder), SpooledTemporaryFile(IN_MEMORY, dir=folder) as file:
        yield file


def _view(file: IO[bytes]) -> Frames:
    """Read a matrix that has the offsets between its numbers and its shape."""
    large = file.seek(0, os.SEEK_END) > IN_MEMORY
    file.seek(0)
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else None
    content = file.read() if mapping is None else mapping
    values = _matrix(content)
    return Frames(values, np.frombuffer(content[values.nbytes : -_SHAPE.size], "<i8"), mapping)
