"""The user's own features, read from a table in place of being extracted from audio."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np

from boaw_mlops.base.records import Array, file_digest
from boaw_mlops.corpus.findings import Fault, Findings, row_ranges
from boaw_mlops.corpus.numbers import read_numbers
from boaw_mlops.corpus.readers.columns import SYNONYMS, find_column, plain
from boaw_mlops.corpus.readers.manifest import BAD_TIME
from boaw_mlops.corpus.readers.sources import read_table
from boaw_mlops.corpus.readers.tables import Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.base import BaseFrontEnd

_Row = tuple[int, list[str]]
_Key = tuple[str] | tuple[str, float, float | None]

_NOT_FEATURES = {
    plain(name)
    for role in ("label", "speaker", "split")
    for name in [role, *SYNONYMS[role].split()]
} | {"start", "end", "", "unnamed0", "indexlevel0"}
"""Labels would leak, and so would the row numbers that R and pandas write, in a sorted table."""

_MISSING = Fault(
    "Utterances without features",
    "Add their rows, with `file` as the manifest has it, and `start` and `end` for segments.",
)
_REPEATED = Fault(
    "Utterances with several rows", "Keep one row for each, or set frames = true for frames."
)
_SIDES = (
    "Two channels of a file have the same times, so rows of features cannot tell them apart. "
    "Save each channel as a file of its own."
)
_NOT_NUMBERS = Fault(
    "Cells that are not finite numbers",
    "Write numbers such as 1234.5, with no unit or thousands separator, or remove the column.",
)


class FeatureTable(BaseFrontEnd):
    """A table with the manifest's `file` (and `start` and `end`), and columns of numbers.

    Columns of times, labels, speakers and splits, and unnamed columns, are not features.
    """

    kind: Literal["table"] = "table"
    path: Path
    name: str = "features"
    """The request column in which a served model takes an utterance's rows.

    Where different tables have one name, the stream's is added: ``features_mine``.
    """
    frames: bool = False
    """Whether an utterance has many rows, in order of time, and not just one."""
    columns: tuple[str, ...] | None = None
    """The features, in the order of a request's values. By default, all that the table has."""

    @property
    def gives_frames(self) -> bool:
        return self.frames

    def check(self) -> None:
        if not self.path.is_file():
            raise InputError(f"There is no feature table at {self.path.absolute()}.")

    def recipe(self) -> object:
        self.check()
        content = file_digest(self.path)
        return self.kind, self.name, self.frames, self.columns, content

    def bundled(self) -> Self:
        """Remember the columns, so that another table gives the same features in any order."""
        if self.columns is not None:
            return self
        header = read_table(self.path).header
        names = tuple(header[i] for i in self._columns(header)[1])
        return self.model_copy(update={"columns": names})

    def extract(self, samples: Array) -> Array:
        raise InputError(
            f"The features of {self.path.name} cannot be computed from audio. "
            f"Give each utterance's rows in a column called {self.name!r}."
        )

    def rows_for(self, utterances: Sequence[Utterance]) -> list[Array]:
        """Give each utterance's float32 (n_rows, n_dims), or one error with all that is wrong."""
        self.check()
        table = read_table(self.path)
        keys, features = self._columns(table.header)
        findings = Findings()
        wanted = [_key(u.file, u.start, u.end) for u in utterances]
        sides = {(key, u.channel) for key, u in zip(wanted, utterances, strict=True)}
        if len(sides) > len(set(wanted)):
            findings.problem(_SIDES)
        has_segments = any(len(key) > 1 for key in wanted)
        index = _index(table, keys if has_segments else keys[:1], findings)
        matches = [index.get(key, []) for key in wanted]
        numbers = _read_floats(table, features)
        for utterance, rows in zip(utterances, matches, strict=True):
            if not rows:
                findings.fault(_MISSING, utterance.row, utterance.place)
            elif len(rows) > 1 and not self.frames:
                places = row_ranges(number for number, _ in rows)
                findings.fault(_REPEATED, rows[0][0], f"{utterance.file}: rows {places}")
            for number, cells in rows:
                if bad := [i for i in features if cells[i] not in numbers]:
                    findings.fault(_NOT_NUMBERS, number, _cell(table, number, cells, bad[0]))
        findings.conclude(f"the feature table {self.path}")
        return [
            np.array([[numbers[cells[i]] for i in features] for _, cells in rows], np.float32)
            for rows in matches
        ]

    def refuse_labels(self, arrays: Iterable[Array], labels: Sequence[str]) -> None:
        """Refuse columns that hold these training labels, or codes for them, under any name."""
        if len(found := np.flatnonzero(_follow_labels(arrays, labels))):
            names = self.bundled().columns or ()
            raise InputError(
                f"In {self.path}, the label alone decides the value of "
                f"{', '.join(repr(names[i]) for i in found)}. Such a column gives the label away. "
                "Remove it, or list the real features in `columns`."
            )

    def _columns(self, header: Sequence[str]) -> tuple[list[int], list[int]]:
        """Give the positions of the file (then start and end, if both exist), and of features."""
        file, start, end = (
            find_column(r, header, DataSettings()) for r in ("file", "start", "end")
        )
        if file is None:
            raise InputError(
                f"{self.path} has no column `file`, and its header is {list(header[:40])}. "
                "Add one that names each row's audio file as the manifest does. Remove any title "
                "above the header, and separate cells by comma, semicolon or tab."
            )
        keys = [file] if start is None or end is None else [file, start, end]
        features = [
            i for i, name in enumerate(header) if i not in keys and plain(name) not in _NOT_FEATURES
        ]
        if self.columns is not None:
            if unclear := [name for name in self.columns if header.count(name) != 1]:
                raise InputError(f"{self.path} needs exactly one column called {unclear[0]!r}.")
            features = [header.index(name) for name in self.columns]
        if not features:
            raise InputError(f"{self.path} has no features. Add named columns of numbers.")
        return keys, features


def _follow_labels(arrays: Iterable[Array], labels: Sequence[str]) -> Array:
    """Tell for each column whether it has one value for each label, and not the same for all."""
    low, high = np.stack([(rows.min(axis=0), rows.max(axis=0)) for rows in arrays], axis=1)
    classes, first, index = np.unique(labels, return_index=True, return_inverse=True)
    numbers = read_numbers(labels)
    if 2 * len(classes) <= len(labels):
        expected = low[first[index]]
    else:
        # Where labels hardly repeat, any column has one value for each. Only a copy can be told.
        expected = np.array([[numbers.get(label, np.nan)] for label in labels], np.float32)
    return np.asarray(((low == expected) & (high == expected)).all(axis=0) & (np.ptp(low, 0) > 0))


def _key(file: str, start: float | None = None, end: float | None = None) -> _Key:
    """Name a whole recording, or a segment to the millisecond, however its path is spelt."""
    name = posixpath.normpath(unicodedata.normalize("NFC", file).replace("\\", "/"))
    if not start and end is None:
        return (name,)
    return name, round(start or 0, 3), end and round(end, 3)


def _index(table: Table, keys: Sequence[int], findings: Findings) -> Mapping[_Key, list[_Row]]:
    """File each row under its recording, and also under its segment."""
    file, *times = keys
    seconds = read_numbers(cells[i] for _, cells in table.rows for i in times)
    index: dict[_Key, list[_Row]] = defaultdict(list)
    for number, cells in table.rows:
        if bad := [i for i in times if cells[i] and cells[i] not in seconds]:
            findings.fault(BAD_TIME, number, _cell(table, number, cells, bad[0]))
        segment = [seconds.get(cells[i]) for i in times]
        for key in {_key(cells[file]), _key(cells[file], *segment)}:
            index[key].append((number, cells))
    return index


def _read_floats(table: Table, columns: Sequence[int]) -> Mapping[str, float]:
    """Give the value of every cell that is a number which float32 can hold."""
    numbers = read_numbers(cells[i] for _, cells in table.rows for i in columns)
    largest = float(np.finfo(np.float32).max)
    return {cell: value for cell, value in numbers.items() if abs(value) <= largest}


def _cell(table: Table, number: int, cells: Sequence[str], column: int) -> str:
    return f"row {number}, column {table.header[column]!r}: {cells[column][:80]!r}"
