"""The user's own features, read from a table in place of being extracted from audio."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Self

import numpy as np

from boaw_mlops.base.records import Array, file_digest
from boaw_mlops.corpus.findings import Fault, Findings, row_ranges
from boaw_mlops.corpus.readers.columns import SYNONYMS, find_column, plain
from boaw_mlops.corpus.readers.files import spelling
from boaw_mlops.corpus.readers.times import BAD_TIME, is_blank, read_times
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.text import read_numbers
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.table_files import Features, name_cell, read_features

_Key = tuple[str] | tuple[str, float, float | None]

_NOT_FEATURES = {
    plain(name)
    for role in ("label", "speaker", "split")
    for name in [role, *SYNONYMS[role].split()]
} | {"start", "end", "channel", "", "unnamed0", "indexlevel0", "frametime", "frameindex"}
"""Columns to ignore. In a sorted table, even the row numbers of R and pandas leak the label."""

_MISSING = Fault(
    "Utterances without features",
    "Add their rows, with `file` as the manifest has it, and `start` and `end` for segments.",
)
_REPEATED = Fault(
    "Utterances with several rows", "Keep one row for each, or set frames = true for frames."
)
_NOT_NUMBERS = Fault(
    "Cells that are not finite numbers",
    "Write numbers such as 1234.5, with no unit or thousands separator, or remove the column.",
)


class FeatureTable(BaseFrontEnd):
    """A table with the manifest's `file` (and `start` and `end`), and columns of numbers.

    Columns of times, channels, labels, speakers and splits, and unnamed columns, are not features.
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

    @property
    def requirements(self) -> tuple[str, ...]:
        return ("pyarrow",)

    def recipe(self) -> object:
        self.check()
        content = file_digest(self.path)
        return self.kind, self.name, self.frames, self.columns, content

    def bundled(self) -> Self:
        """Remember the columns, so that another table gives the same features in any order."""
        if self.columns is not None:
            return self
        names = tuple(read_features(self.path, partial(self._columns, times=False)).names)
        return self.model_copy(update={"columns": names})

    def extract(self, samples: Array) -> Array:
        raise InputError(
            f"The features of {self.path.name} cannot be computed from audio. "
            f"Give each utterance's rows in a column called {self.name!r}."
        )

    def rows_for(self, utterances: Sequence[Utterance]) -> list[Array]:
        """Give each utterance's float32 (n_rows, n_dims), or one error with all that is wrong."""
        self.check()
        wanted, findings = row_keys(utterances), Findings()
        has_segments = any(len(key) > 1 for key in wanted)
        table = read_features(self.path, partial(self._columns, times=has_segments))
        index = _index(table, findings)
        matches = [index.get(key, ()) for key in wanted]
        for utterance, rows in zip(utterances, matches, strict=True):
            if not len(rows):
                findings.fault(_MISSING, utterance.row, utterance.place)
            elif len(rows) > 1 and not self.frames:
                numbers = [table.numbers[row] for row in rows]
                findings.fault(
                    _REPEATED, numbers[0], f"{utterance.file}: rows {row_ranges(numbers)}"
                )
            for row in table.faults.keys() & rows if table.faults else ():
                findings.fault(_NOT_NUMBERS, table.numbers[row], table.faults[row])
        findings.conclude(f"the feature table {self.path}")
        values = np.ascontiguousarray(table.values)
        return [values.take(rows, axis=0) for rows in matches]

    def refuse_labels(self, arrays: Iterable[Array], labels: Sequence[str]) -> None:
        """Refuse columns that hold these training labels, or codes for them, under any name."""
        if len(found := np.flatnonzero(_follow_labels(arrays, labels))):
            names = self.bundled().columns or ()
            raise InputError(
                f"In {self.path}, the label alone decides the value of "
                f"{', '.join(repr(names[i]) for i in found)}. Such a column gives the label away. "
                "Remove it, or list the real features in `columns`."
            )

    def _columns(self, header: Sequence[str], times: bool) -> tuple[list[int], list[int]]:
        """Give the positions of the file (with `times`, also start and end), and of features."""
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
        return keys if times else keys[:1], features


def row_keys(utterances: Sequence[Utterance]) -> list[_Key]:
    """Name each utterance's rows, and refuse different audio that the same rows would stand for."""
    keys = [_key(u.file, u.start, u.end) for u in utterances]
    first: dict[_Key, Utterance] = {}
    for key, one in zip(keys, utterances, strict=True):
        other = first.setdefault(key, one)
        if one.recording != other.recording:
            raise InputError(
                f"{other.path} and {one.path} are both listed as {one.file!r}, so rows of features "
                "cannot tell them apart. List them in one manifest, with their folders."
            )
        if one.channel != other.channel:
            raise InputError(
                f"Two channels of {one.file} have the same times, so rows of features cannot tell "
                "them apart. Save each channel as a file of its own."
            )
    return keys


def _follow_labels(arrays: Iterable[Array], labels: Sequence[str]) -> Array:
    """Tell for each column whether it has one value for each label, and not the same for all."""
    low, high = np.stack([(rows.min(axis=0), rows.max(axis=0)) for rows in arrays], axis=1)
    classes, first, index = np.unique(labels, return_index=True, return_inverse=True)
    numbers = read_numbers(labels)
    if 2 * len(classes) <= len(labels):
        expected = low[first[index]]
    else:
        # Where labels hardly repeat, any column has one value each. Only the label itself shows.
        expected = np.array([[numbers.get(label, np.nan)] for label in labels], np.float32)
    return np.asarray(((low == expected) & (high == expected)).all(axis=0) & (np.ptp(low, 0) > 0))


def _key(file: str, start: float | None = None, end: float | None = None) -> _Key:
    """Name a whole recording, or a segment to the millisecond, however its path is spelt."""
    name = spelling(file)
    if not start and end is None:
        return (name,)
    return name, round(start or 0, 3), end and round(end, 3)


def _index(table: Features, findings: Findings) -> Mapping[_Key, Array]:
    """Give the positions of the rows of each recording, and also of each segment."""
    seconds = read_times(cell for _, *times in table.keys for cell in times)
    groups: dict[_Key, list[Array]] = defaultdict(list)
    for (file, *times), rows in table.keys.items():
        for name, cell in zip(table.key_names[1:], times, strict=True):
            if cell not in seconds and not is_blank(cell):
                number = table.numbers[rows[0]]
                findings.fault(BAD_TIME, number, name_cell(number, name, cell))
        key = _key(file, *map(seconds.get, times))
        for each in {key, (key[0],)}:
            groups[each].append(np.asarray(rows))
    return {key: np.sort(np.concatenate(own)) if own[1:] else own[0] for key, own in groups.items()}
