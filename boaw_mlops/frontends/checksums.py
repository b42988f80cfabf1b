"""Tells whether a file of weights still holds what was published, as far as it is used."""

import hashlib
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path

_CHUNK = 2**20
_PARTS = tomllib.loads(files(__package__).joinpath("checksums.toml").read_text(encoding="utf-8"))


def is_intact(file: Path, published: str, blocks: int) -> bool:
    """Check what the first blocks use of a file whose SHA-256 should be `published`.

    The hub tells only the checksum of a whole file, so one that is not listed is a single part.
    """
    return all(
        checksum(file, start, stop) == expected
        for first_use, start, stop, expected in _PARTS.get(published, [(0, 0, None, published)])
        if first_use <= blocks
    )


def checksum(file: Path, start: int = 0, stop: int | None = None) -> str:
    """Give the SHA-256 of a range of bytes. Cheap while the file stays the same."""
    status = file.stat()
    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _checksum(file, start, stop or status.st_size, version)


@cache
def _checksum(file: Path, start: int, stop: int, _version: object) -> str:
    content = hashlib.sha256()
    with file.open("rb") as source:
        source.seek(start)
        for position in range(start, stop, _CHUNK):
            content.update(source.read(min(_CHUNK, stop - position)))
    return content.hexdigest()
