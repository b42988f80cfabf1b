"""The user's own features, read from a table in place of being extracted from audio."""

import hashlib
from pathlib import Path
from typing import Literal

from boaw_mlops.errors import InputError
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.records import Array


class FeatureTable(BaseFrontEnd):
    """A table with the manifest's `file` (and `start` and `end`), and columns of numbers."""

    kind: Literal["table"] = "table"
    path: Path
    name: str = "features"
    """The request column in which a served model takes an utterance's rows."""
    frames: bool = False
    """Whether an utterance has many rows, in order of time, and not just one."""

    @property
    def gives_frames(self) -> bool:
        return self.frames

    def check(self) -> None:
        if not self.path.is_file():
            raise InputError(f"There is no feature table at {self.path.absolute()}.")

    def identity(self) -> object:
        self.check()
        with self.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return self.kind, self.name, self.frames, content, self.revision

    def extract(self, samples: Array) -> Array:
        raise InputError(
            f"The features of {self.path.name} cannot be computed from audio. "
            f"Give each utterance's rows in a column called {self.name!r}."
        )
