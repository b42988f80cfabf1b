"""Writing files whole or not at all, and the folders in which models and codebooks are stored."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

from boaw_mlops.errors import InputError

BUFFER = 2**16


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Add the path to any `OSError` that names no file, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.filename is not None:
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears under its name only once it is whole."""
    partial = Path(f"{path}.{os.urandom(16).hex()}.partial")
    try:
        with naming(path), _created(partial) as file:
            yield file
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def _created(path: Path) -> BinaryIO:
    with suppress(FileNotFoundError):
        return path.open("wb", BUFFER)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("wb", BUFFER)


@dataclass(frozen=True, kw_only=True)
class Format:
    """A folder with a JSON document, and the plain arrays that it names."""

    version: int
    document_file: str
    arrays_file: str
    if_damaged: str
    """The refusal, which may name ``{folder}`` and ``{error}``."""

    def write(self, folder: Path, document: dict[str, Any], arrays: Mapping[str, Any]) -> None:
        with atomic_write(folder / self.document_file) as file:
            file.write(json.dumps({"format_version": self.version} | document, indent=1).encode())
        with atomic_write(folder / self.arrays_file) as file:
            np.savez(file, **arrays)

    @contextmanager
    def reading(self, folder: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, Any]]]:
        """Give the document and the arrays. A failure to parse them counts as damage too."""
        try:
            document = json.loads((folder / self.document_file).read_bytes())
            if (theirs := document["format_version"]) > self.version:
                raise InputError(
                    f"{self.document_file} has format {theirs}, but this release reads formats up "
                    f"to {self.version}. Upgrade boaw-mlops."
                )
            with (folder / self.arrays_file).open("rb") as file, np.load(file) as arrays:
                yield document, dict(arrays)
        except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
            raise InputError(self.if_damaged.format(folder=folder, error=error)) from error
