"""Table files as rows of text, so that no reader turns `NA` into nothing or `01` into 1."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

from boaw_mlops.corpus.columns import known_names, plain
from boaw_mlops.corpus.findings import row_ranges
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50


@dataclass(frozen=True)
class Table:
    """Every row has its number in the file, and as many cells as the header."""

    header: list[str]
    rows: list[tuple[int, list[str]]]

    @classmethod
    def of_records(cls, records: Sequence[tuple[int, Mapping[str, object]]]) -> Self:
        names = list(dict.fromkeys(name for _, record in records for name in record))
        rows = [(n, [_text(record.get(name)) for name in names]) for n, record in records]
        return cls([_text(name) for name in names], [row for row in rows if any(row[1])])


def read_table(path: Path, settings: DataSettings) -> Table:
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(
            f"{path} is not a kind of manifest that can be read. "
            f"Save it as one of: {', '.join(READERS)}."
        )
    return reader(path, settings)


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


def _find_header(rows: Sequence[Sequence[str]], settings: DataSettings) -> int:
    """Titles may stand above the header, which is the row with the most known column names."""
    names = known_names(settings)
    scores = [
        (len(names.intersection(map(plain, cells))), any(cells)) for cells in rows[:_HEADER_WITHIN]
    ]
    return scores.index(max(scores)) if scores else 0


def _below_header(path: Path, grid: Iterable[Iterable[object]], settings: DataSettings) -> Table:
    cells = [[_text(value) for value in row] for row in grid] or [[]]
    top = _find_header(cells, settings)
    header = cells[top]
    width = max((i + 1 for i, name in enumerate(header) if name), default=0)
    rows = [
        (number, row)
        for number, row in enumerate(cells[top + 1 :], top + 2)
        if any(row) and row != header
    ]
    if wide := [number for number, row in rows if any(row[width:])]:
        raise InputError(
            f"{path} has more cells than column names in rows {row_ranges(wide)}. The header is "
            f"row {top + 1}. Name every column, and quote cells that hold the separator."
        )
    return Table(header[:width], [(n, (row + [""] * width)[:width]) for n, row in rows])


def _read_delimited(path: Path, settings: DataSettings) -> Table:
    lines = io.StringIO(read_text(path, settings), newline="").readlines() or [""]
    head = [re.split(f"[{_SEPARATORS}]", line.strip()) for line in lines[:_HEADER_WITHIN]]
    separator = max(_SEPARATORS, key=lines[_find_header(head, settings)].count)
    grid: list[list[str]] = []
    try:
        # Strict, because otherwise an unclosed quote swallows the rows below it.
        grid.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(
            f"Row {len(grid) + 1} of {path} has a misplaced or unclosed quote ({error}). "
            'Put quotes around the whole cell, and write a quote within it as "".'
        ) from error
    return _below_header(path, grid, settings)


def _read_workbook(path: Path, settings: DataSettings) -> Table:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (OSError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {error}. Save it again.") from error
    sheets = {sheet.title: list(sheet.values) for sheet in book.worksheets}
    names = known_names(settings)
    fitting = [
        title
        for title, grid in sheets.items()
        if any(plain(_text(cell)) in names for row in grid[:_HEADER_WITHIN] for cell in row)
    ]
    titles = [settings.table] if settings.table else fitting or list(sheets)[:1]
    if len(titles) != 1 or titles[0] not in sheets:
        raise InputError(
            f"{path} has the sheets {', '.join(map(repr, sheets))}. Name one with --table."
        )
    return _below_header(path, sheets[titles[0]], settings)


def _read_json_lines(path: Path, settings: DataSettings) -> Table:
    records = []
    for number, line in enumerate(io.StringIO(read_text(path, settings), newline=None), 1):
        try:
            record = json.loads(line.strip() or "{}")
        except ValueError as error:
            raise InputError(
                f"Line {number} of {path} is not JSON ({error}). Write one object on each line."
            ) from error
        if not isinstance(record, dict):
            raise InputError(f"Line {number} of {path} is no object. Write one on each line.")
        records.append((number, record))
    return Table.of_records(records)


def _read_parquet(path: Path, settings: DataSettings) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        records = pyarrow.parquet.ParquetFile(path).read().to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from error
    return Table.of_records(list(enumerate(records, 1)))


READERS: dict[str, Callable[[Path, DataSettings], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _read_delimited),
    ".xlsx": _read_workbook,
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _read_json_lines),
    ".parquet": _read_parquet,
}
