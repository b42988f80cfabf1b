"""Versioned storage: a folder with a JSON document, and the plain arrays that it names."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from boaw_mlops.base.cache import atomic_write
from boaw_mlops.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Format:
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
