"""What every reader takes and gives. Cells are text, so that `NA` and `01` stay as they are."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.findings import Findings, row_ranges
from boaw_mlops.corpus.readers.columns import SYNONYMS, plain
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

_HEADER_WITHIN = 50


@dataclass(frozen=True)
class Source:
    """The file or folder to read."""

    path: Path
    settings: DataSettings
    findings: Findings
    cache: Cache
    needed: Collection[str] = ()
    """Which of label and speaker it must give."""

    @property
    def suffix(self) -> str:
        return "" if self.path.is_dir() else self.path.suffix.lower()

    def holds(self, pattern: str) -> list[Path]:
        """Find files that describe the folder's audio. With --pattern, none does."""
        found = self.path.glob(pattern) if self.settings.pattern is None else ()
        return sorted(filter(Path.is_file, found))


@dataclass(frozen=True)
class Table:
    """Every row has its number in the file, and as many cells as the header."""

    header: list[str]
    rows: list[tuple[int, list[str]]]
    channel_column: str = ""
    """Set where the source's format says which column picks a channel."""
    root: Path | None = None
    """Set where relative paths start neither at the source nor at --audio-root."""

    @classmethod
    def of_records(cls, records: Sequence[tuple[int, Mapping[str, object]]]) -> Self:
        names = list(dict.fromkeys(name for _, record in records for name in record))
        rows = [(n, [_text(record.get(name)) for name in names]) for n, record in records]
        return cls([_text(name) for name in names], [row for row in rows if any(row[1])])


def read_text(path: Path, settings: DataSettings) -> str:
    """Read any form of Unicode, or the encoding that the user named."""
    try:
        content = path.read_bytes()
        return content.decode(settings.encoding or json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except LookupError as error:
        raise InputError(f"--encoding {settings.encoding!r} is unknown. Try cp1252.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} of {path} is not {error.encoding} text. Save the file as UTF-8, or name "
            "its encoding, such as --encoding cp1252 for Windows in western Europe and America."
        ) from error


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if value is None or isinstance(value, bytes | dict):
        return ""
    return re.sub("[\0\ufeff\u200b]", "", str(value)).strip()


def header_row(grid: Sequence[Iterable[object]], settings: DataSettings) -> int | None:
    """The header is the first row that names the file column."""
    names = set(map(plain, ["file", *SYNONYMS["file"].split(), settings.file_column or ""])) - {""}
    rows = enumerate(grid[:_HEADER_WITHIN])
    return next((i for i, row in rows if any(plain(_text(cell)) in names for cell in row)), None)


def below_header(path: Path, grid: Sequence[Iterable[object]], settings: DataSettings) -> Table:
    filled = [(n, cells) for n, row in enumerate(grid, 1) if any(cells := list(map(_text, row)))]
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
