"""A folder of finished work, keyed by content. Any entry may be lost or damaged at any time."""

import errno
import hashlib
import logging
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO, Self

import numpy as np
import platformdirs
from pydantic import ValidationError

from boaw_mlops.base.files import BUFFER, atomic_write
from boaw_mlops.base.records import R, Record, dump, parse

log = logging.getLogger(__name__)

_BLOCK = 2**20
_ENTRIES = "boaw-entries"
"""A folder of our own, because deleting must be safe wherever the user points the cache."""
TALLY, TALLY_SCALE = "tally", 4096
"""A file whose length times this scale is the cache's size, which spares listing the entries."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_READING_ARRAYS = threading.Lock()
"""NumPy reads headers with `ast`, which two threads can crash in Python 3.11.5-7 and 3.12.0-1."""


@dataclass(frozen=True)
class Entry:
    """A file that ends in the checksum of its name and content, so that it fits no other key.

    Readers use only the bytes that were checked, which nothing done to the file can change.
    """

    path: Path

    def exists(self) -> bool:
        return os.access(self.path, os.R_OK)

    def write(self, source: IO[bytes]) -> bool:
        """Store all of `source`, and tell whether the cache took it. A full disk is an error."""
        checksum = self._checksum()
        source.seek(0)
        try:
            with atomic_write(self.path) as file:
                while block := source.read(_BLOCK):
                    checksum.update(block)
                    file.write(block)
                file.write(checksum.digest())
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise
            _mention_unwritable(self.path.parents[1], error.strerror)
            return False
        count(self.path, source.tell())
        return True

    def read_into(self, target: IO[bytes]) -> bool:
        """Fill and rewind `target`, and tell whether it holds what was written."""
        checksum = self._checksum()
        mark_used(self.path)
        try:
            with self.path.open("rb", BUFFER) as file:
                size = os.fstat(file.fileno()).st_size - checksum.digest_size
                for start in range(0, size, _BLOCK):
                    block = file.read(min(_BLOCK, size - start))
                    checksum.update(block)
                    target.write(block)
                target.seek(0)
                return file.read() == checksum.digest()
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise
            return False

    def _checksum(self) -> "hashlib._Hash":
        return hashlib.sha256("/".join(self.path.parts[-2:]).encode())


def mark_used(path: Path) -> None:
    """Make a file of the cache the last to be dropped, and safe while this command runs."""
    with suppress(OSError):
        os.utime(path)


def count(path: Path, size: int) -> None:
    """Add a new file of the cache to the tally, if there is one yet."""
    with suppress(OSError):
        tally = os.open(path.parents[1] / TALLY, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(tally, bytes(tally_length(size)))
        finally:
            os.close(tally)


def tally_length(size: int) -> int:
    return size // TALLY_SCALE + 1


@cache
def _mention_unwritable(folder: Path, reason: str) -> None:
    log.info("Cannot write to the cache %s (%s). Going on without.", folder, reason)


@dataclass(frozen=True)
class Cache:
    """Records filed by section (such as ``"frames"``) and by a key from `records.digest`."""

    root: Path

    @classmethod
    def default(cls) -> Self:
        try:
            folder = os.environ.get("BOAW_CACHE_DIR") or platformdirs.user_cache_dir("boaw-mlops")
            return cls(Path(folder).expanduser().absolute())
        except RuntimeError:  # This user has no home folder, and so no cache.
            return cls(Path(os.devnull))

    @property
    def entries(self) -> Path:
        return self.root / _ENTRIES

    def keep_private(self) -> None:
        """Close the entries to other users, since features and even keys tell whose audio it was.

        A folder with the set-group-ID bit is meant for its group, which keeps its rights.
        """
        self.entries.mkdir(parents=True, exist_ok=True)
        mode = self.root.stat().st_mode
        shared = mode & (stat.S_ISGID | stat.S_IRWXG) if mode & stat.S_ISGID else 0
        self.entries.chmod(self.entries.stat().st_mode & stat.S_IRWXU | shared)

    def path(self, section: str, key: str, suffix: str = ".npz") -> Path:
        return self.root.joinpath(_ENTRIES, section, key + suffix)

    def get(self, section: str, key: str, kind: type[R]) -> R | None:
        """Return the entry, or None if it is absent or damaged."""
        if Entry(self.path(section, key)).read_into(content := BytesIO()):
            with np.load(content) as stored, suppress(ValidationError):  # JSON has no NaN.
                with _READING_ARRAYS:
                    arrays = dict(stored)
                return parse(kind, arrays["json"].tobytes(), arrays)
        return None

    def put(self, section: str, key: str, record: Record) -> None:
        text, arrays = dump(record)
        np.savez(content := BytesIO(), json=np.frombuffer(text.encode(), np.uint8), **arrays)
        Entry(self.path(section, key)).write(content)

    def get_or_compute(self, section: str, key: str, kind: type[R], compute: Callable[[], R]) -> R:
        record = self.get(section, key, kind)
        if record is None:
            record = compute()
            self.put(section, key, record)
        return record

    def files(self) -> Iterator[tuple[Path, os.stat_result]]:
        for file in self.entries.glob("*/*"):
            with suppress(FileNotFoundError):  # Another command may be at work.
                yield file, file.stat()

    def usage(self) -> dict[str, tuple[int, int]]:
        """Give the number of files and of bytes in each section."""
        sizes: dict[str, list[int]] = {}
        for file, status in self.files():
            sizes.setdefault(file.parent.name, []).append(status.st_size)
        return {name: (len(files), sum(files)) for name, files in sorted(sizes.items())}

    def clear(self) -> None:
        for file in self.entries.glob("*/*"):
            file.unlink(missing_ok=True)
        # Another command may be filling it again, so the folder itself stays, and stays private.
        with suppress(OSError):
            (self.entries / TALLY).unlink()
        for section in self.entries.glob("*"):
            shutil.rmtree(section, ignore_errors=True)
