"""Every reader takes a `Source` and gives a `Table`. Cells are text, so `NA` and `01` stay."""

import glob
import gzip
import json
import math
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.findings import Findings, row_ranges
from boaw_mlops.corpus.readers.columns import NESTED, SYNONYMS, plain, role_of
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.text import Split
from boaw_mlops.corpus.utterances import Task
from boaw_mlops.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Cells = Mapping[str, object]
"""One row, by column."""

_HEADER_WITHIN = 50
_INVISIBLE = re.compile("[\0\ufeff\u200b]")
_LONGEST_LIST = 100
"""A longer list in a cell is samples or features, of which no text is kept."""


@dataclass(frozen=True, eq=False)
class Source:
    """The file, folder or DataFrame to read."""

    path: Path
    settings: DataSettings
    findings: Findings
    cache: Cache
    needed: Collection[str] = ()
    """Which of ``label``, ``speaker`` and ``every target`` it must give."""
    split: Split | None = None
    """The split that it is named after."""
    frame: "DataFrame | None" = None
    name: str = ""
    """Tells its rows from those of other sources, if there are any."""
    one_of_several: bool = False
    """Whether there are other corpora, so that a column that a flag names may be only theirs."""
    task: Task = "classification"
    trained_on: str = ""
    """The column of labels that a model was trained on. It prevails over the usual names."""

    def __str__(self) -> str:
        return self.name or (str(self.path) if self.frame is None else "the DataFrame")

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def suffix(self) -> str:
        last = 2 if self.path.suffix == ".gz" else 1
        return "" if self.path.is_dir() else "".join(self.path.suffixes[-last:]).lower()

    def place(self, row: int, file: str) -> str:
        return (f"row {row} of {self.name}" if self.name else f"row {row}") if row else file

    def about(self, message: str) -> str:
        return f"{self.name}: {message}" if self.name else message

    def warn(self, message: str) -> None:
        self.findings.warnings.append(message)

    def holds(self, pattern: str) -> list[Path]:
        """Find files that describe the folder's audio. With --pattern or --segments, none does."""
        is_described = self.settings.pattern is not None or self.settings.segments
        found = () if is_described else self.path.glob(pattern)
        return sorted(filter(Path.is_file, found))


@dataclass(frozen=True)
class Table:
    """Every row has its number in the file, and as many cells as the header."""

    header: list[str]
    rows: list[tuple[int, list[str]]]
    columns: Mapping[str, str] = field(default_factory=dict)
    """By role, the columns that the source's format settles, unless the user names others."""
    root: Path | None = None
    """Set where relative paths start neither at the source nor at --audio-root."""
    embedded: Mapping[int, Path] = field(default_factory=dict)
    """Where the audio lies, by row, if its name does not say: it may have been in the table."""
    annotations: Sequence[str] = ()
    """For each row in turn, the annotation that it is from, if it is from one."""
    speakers: Collection[str] = ()
    """The speakers that annotations name. Such a name may mean someone else in each recording."""

    @classmethod
    def of_records(cls, records: Sequence[tuple[int, Cells]], **columns: str) -> Self:
        flat = [(number, dict(_flatten(record))) for number, record in records]
        if lists := {k for _, r in flat for k, v in r.items() if isinstance(v, list) and v[1:]}:
            flat = [(number, dict(_flatten(record, lists))) for number, record in records]
        names = list(dict.fromkeys(name for _, record in flat for name in record))
        rows = [(n, [as_text(record.get(name)) for name in names]) for n, record in flat]
        return cls(list(map(as_text, names)), [row for row in rows if any(row[1])], columns)


def _flatten(
    record: Cells, lists: Collection[str] = (), prefix: str = ""
) -> Iterator[tuple[str, object]]:
    """Give the fields of nested records as columns.

    A list of one record counts as that record, unless other rows have several there: `lists`.
    """
    for name, value in record.items():
        match value:
            case (dict() as inner) | [dict() as inner] if f"{prefix}{name}" not in lists:
                yield from _flatten(inner, lists, f"{prefix}{name}{NESTED}")
            case _:
                yield f"{prefix}{name}", value


def files_below(folder: Path, pattern: str = "**/*") -> list[Path]:
    """Unlike Path.glob, follow links and pass over hidden files such as macOS's `._a.wav`."""
    found = map(Path, glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return sorted(file for file in found if not (folder / file).is_dir())


def read_text(path: Path, settings: DataSettings) -> str:
    """Read any form of Unicode, or the encoding that the user named."""
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        return content.decode(settings.encoding or json.detect_encoding(content))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding {settings.encoding!r} is unknown. Try cp1252.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} of {path} is not {error.encoding} text. Save the file as UTF-8, or name "
            "its encoding, such as --encoding cp1252 for Windows in western Europe and America."
        ) from error


def as_text(value: object) -> str:
    if isinstance(value, str):
        return _INVISIBLE.sub("", value).strip()
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    is_long = isinstance(value, list) and len(value) > _LONGEST_LIST
    return "" if value is None or is_long or isinstance(value, bytes | dict) else str(value).strip()


def header_row(grid: Sequence[Iterable[object]], settings: DataSettings) -> int | None:
    """The header is the first row that names the file column, or else any column in use."""
    names = set(map(plain, ["file", *SYNONYMS["file"].split(), settings.file_column or ""])) - {""}
    rows = [list(map(as_text, row)) for row in grid[:_HEADER_WITHIN]]
    with_file = (i for i, row in enumerate(rows) if any(plain(cell) in names for cell in row))
    # A row of values can say `subject` or `target` too, so none past the first full one is tried.
    widths = [sum(map(bool, row)) for row in rows]
    full = widths.index(max(widths)) + 1 if rows else 0
    with_other = (
        i for i in range(full) if widths[i] > 1 and any(role_of(cell, settings) for cell in rows[i])
    )
    return next(chain(with_file, with_other), None)


def below_header(path: Path, grid: Sequence[Iterable[object]], settings: DataSettings) -> Table:
    filled = [(n, cells) for n, row in enumerate(grid, 1) if any(cells := list(map(as_text, row)))]
    if not filled:
        return Table([], [])
    top = header_row([cells for _, cells in filled], settings)
    (header_number, header), *rows = filled[top:]
    rows = [(number, row) for number, row in rows if row != header]
    width = max(i + 1 for i, name in enumerate(header) if name)
    wide = [number for number, row in rows if any(row[width:])]
    if wide and top is not None:
        remedy = "Name every column, and quote cells that hold the separator."
        if len(wide) == len(rows):
            remedy += " R's write.table adds unnamed row names, unless given row.names = FALSE."
        raise InputError(
            f"{path} has more cells than column names in rows {row_ranges(wide)}. "
            f"The header is row {header_number}; if that is a title, remove it. {remedy}"
        )
    return Table(header[:width], [(n, (row + [""] * width)[:width]) for n, row in rows])
