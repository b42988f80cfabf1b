"""A folder of finished work, keyed by content. Any entry may be lost or damaged at any time."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self
from zipfile import BadZipFile

import numpy as np
import platformdirs

from boaw_mlops.records import R, Record, dump, parse


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears under its name only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class Cache:
    """Records filed by section (such as ``"frames"``) and by a key from `records.digest`."""

    root: Path

    @classmethod
    def default(cls) -> Self:
        folder = os.environ.get("BOAW_CACHE_DIR") or platformdirs.user_cache_dir("boaw-mlops")
        return cls(Path(folder).expanduser().absolute())

    @property
    def _entries(self) -> Path:
        # A folder of our own, because `clear` must be safe wherever the user points the cache.
        return self.root / "boaw-entries"

    def path(self, section: str, key: str, suffix: str = ".npz") -> Path:
        return self._entries / section / f"{key}{suffix}"

    def get(self, section: str, key: str, kind: type[R]) -> R | None:
        """Return the entry, or None if it is absent or damaged."""
        try:
            with self.path(section, key).open("rb") as file, np.load(file) as entry:
                return parse(kind, entry["json"].tobytes(), dict(entry))
        except (OSError, EOFError, ValueError, KeyError, BadZipFile):
            return None

    def put(self, section: str, key: str, record: Record) -> None:
        text, arrays = dump(record)
        with atomic_write(self.path(section, key)) as file:
            np.savez(file, json=np.frombuffer(text.encode(), np.uint8), **arrays)

    def get_or_compute(self, section: str, key: str, kind: type[R], compute: Callable[[], R]) -> R:
        record = self.get(section, key, kind)
        if record is None:
            record = compute()
            self.put(section, key, record)
        return record

    def usage(self) -> dict[str, tuple[int, int]]:
        """Give the number of files and of bytes in each section."""
        sizes = {
            section.name: [file.stat().st_size for file in section.iterdir()]
            for section in sorted(self._entries.glob("*/"))
        }
        return {name: (len(files), sum(files)) for name, files in sizes.items()}

    def clear(self) -> None:
        if self._entries.exists():
            shutil.rmtree(self._entries)
