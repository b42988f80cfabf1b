"""From the name of a recording, as a table has it, to the file."""

import glob
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from boaw_mlops.corpus.decoding.containers import holds_audio
from boaw_mlops.corpus.findings import Fault
from boaw_mlops.corpus.readers.annotation_formats import annotation_format
from boaw_mlops.corpus.readers.tables import files_below
from boaw_mlops.corpus.text import is_audio

AMBIGUOUS = Fault(
    "Names that fit several recordings",
    "Narrow the search with --audio-root, or complete the names, as in "
    "--file-column 'wav/{COLUMN}.wav'.",
)
_ROOT = re.compile(r"^\$?\{\w+\}/|^\$\w+/")
"""Stands for the audio's folder, as SpeechBrain's `{data_root}` does."""


def spelling(name: str) -> str:
    """Write a relative or absolute path in one way.

    >>> spelling("'.\\\\wav\\\\a.wav'"), spelling("{data_root}/a.wav")
    ('wav/a.wav', 'a.wav')
    """
    return posixpath.normpath(unicodedata.normalize("NFC", _bare(name)))


def name_within(folder: Path, file: str, path: Path | None) -> str:
    """Give a file's name from this folder, with the suffix of its path if it lacks that."""
    name = spelling(file).removeprefix(f"{spelling(str(folder))}/")
    return name + path.suffix if path and path.stem == posixpath.basename(name) else name


def _bare(name: str) -> str:
    if len(name) > 2 and name[0] == name[-1] == "'":  # As openSMILE writes it.
        name = name[1:-1]
    return _ROOT.sub("", name.replace("\\", "/"))


def is_unicode(name: str | Path) -> bool:
    """Python keeps the bytes of a name that are not UTF-8 as surrogates, which no record takes."""
    return str(name).isascii() or not re.search("[\ud800-\udfff]", str(name))


def link_follower() -> Callable[[Path], Path]:
    """Make a function that gives a file's real path, and looks into each folder only once."""
    real = cache(lambda name: Path(os.path.realpath(name)))

    def follow(path: Path) -> Path:
        folder, name = os.path.split(path)
        return real(path) if os.path.islink(path) else real(folder) / name  # noqa: PTH114

    return follow


def is_recording(path: Path) -> bool:
    """A file with the suffix of audio is one even if it is damaged. Others go by their content."""
    return is_audio(path) or (path.is_file() and holds_audio(path))


class Endings:
    """Finds paths by how they end, with or without their suffix."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in dict.fromkeys(paths):
            parts = spelling(str(path)).split("/")
            for first in range(len(parts)):
                ending = "/".join(parts[first:])
                for name in {ending, _without_suffix(ending)}:
                    self._paths[name].append(path)

    def find(self, name: str) -> list[Path]:
        """A name with one audio suffix also finds a file that was converted to another."""
        name = spelling(name)
        return self._paths.get(name) or self._paths.get(_without_suffix(name), [])


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_audio(name) else name


class Locator:
    """Finds the files that a table names, with links left as they are."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self._recordings = cache(self._list)

    def candidates(self, name: str) -> list[Path]:
        """Give the path, or for a name without a suffix the recordings that it could be.

        These are sought where the name points, and then anywhere below the root.
        """
        name = _bare(name)
        if not is_audio(name) and annotation_format(self.root / name):  # As ELAN's exports have it.
            name = name.rpartition(".")[0]
        path = Path.home() / name[2:] if name.startswith("~/") else self.root / name
        if is_audio(path) or os.path.isfile(path):  # noqa: PTH113  Which allows any name.
            return [path]
        return (
            self._recordings(path.parent, "*.*").find(path.name)
            or self._recordings(self.root, "**/*.*").find(name)
            or [path]
        )

    def beginning_with(self, start: Path) -> list[Path]:
        """Give the recordings whose names go on after this start with another word."""
        names = files_below(self.root / start.parent, f"{glob.escape(start.name)}[-_ .]*")
        return [start.parent / name for name in names if is_audio(name)]

    @staticmethod
    def _list(folder: Path, pattern: str) -> Endings:
        return Endings(folder / file for file in files_below(folder, pattern) if is_audio(file))
