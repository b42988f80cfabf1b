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

from boaw_mlops.corpus.findings import row_ranges
from boaw_mlops.corpus.readers.columns import file_column_names, plain
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

_SEPARATORS = "\t;|,"
"""In order of preference. The comma is last, since names and titles often hold one."""
_HEADER_WITHIN = 50


@dataclass(frozen=True)
class Table:
    """Every row has its number in the file, and as many cells as the header."""

    header: list[str]
    rows: list[tuple[int, list[str]]]
    channel_column: str = ""
    """Set where the source's format says which column picks a channel."""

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


def _header_row(grid: Sequence[Iterable[object]], settings: DataSettings) -> int | None:
    """The header is the first row that names the file column."""
    names = file_column_names(settings)
    rows = enumerate(grid[:_HEADER_WITHIN])
    return next((i for i, row in rows if any(plain(_text(cell)) in names for cell in row)), None)


def _below_header(path: Path, grid: Sequence[Iterable[object]], settings: DataSettings) -> Table:
    filled = [(n, cells) for n, row in enumerate(grid, 1) if any(cells := list(map(_text, row)))]
    if not filled:
        return Table([], [])
    top = _header_row([cells for _, cells in filled], settings)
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


def _separator(text: str, settings: DataSettings) -> str:
    if settings.separator is not None:
        if not re.fullmatch(r'tab|[^"\r\n]', settings.separator):
            raise InputError(f"--separator is {settings.separator!r}. Give one character, or tab.")
        return settings.separator.replace("tab", "\t")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        # The first line alone, since decimal commas and quoted speech below it would mislead.
        return sniffer.sniff(
            re.split("[\r\n]", text.lstrip(), maxsplit=1)[0], _SEPARATORS
        ).delimiter
    except csv.Error:
        return ","  # One column has no separator.


def _without_bare_na(text: str, separator: str) -> str:
    """R quotes all text, the label "NA" included, and writes a missing value as a bare NA."""
    if "NA" not in text or not all('"' in line for line in text.splitlines() if line.strip()):
        return text
    within_cell = f"[^{re.escape(separator)}\r\n]"
    return re.sub(f'("[^"]*")|(?<!{within_cell})NA(?!{within_cell})', lambda m: m[1] or '""', text)


def _read_delimited(path: Path, settings: DataSettings) -> Table:
    text = read_text(path, settings)
    separator = _separator(text, settings)
    lines = io.StringIO(_without_bare_na(text, separator), newline="")
    remedy = 'Put quotes around the whole cell, and write a quote within it as "".'
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    grid: list[list[str]] = []
    swallowed: list[int] = []
    last_line = 0
    try:
        for row in reader:
            grid.append(row)
            if any(separator in cell and re.search("[\r\n]", cell) for cell in row):
                swallowed += range(last_line + 1, reader.line_num + 1)
            last_line = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Row {len(grid) + 1} of {path} has an unclosed quote ({error}). {remedy}"
        ) from error
    if swallowed:
        raise InputError(
            f"In {path}, a quote joins rows {row_ranges(swallowed)} into one cell. {remedy} "
            f"A cell may not hold both a line break and the separator {separator!r}."
        )
    return _below_header(path, grid, settings)


def _read_workbook(path: Path, settings: DataSettings) -> Table:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (OSError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {error}. Save it again.") from error
    sheets = {sheet.title: list(sheet.values) for sheet in book.worksheets}
    fitting = [title for title, grid in sheets.items() if _header_row(grid, settings) is not None]
    titles = [settings.table] if settings.table else fitting or list(sheets)[:1]
    if len(titles) != 1 or titles[0] not in sheets:
        raise InputError(
            f"{path} has the sheets {', '.join(map(repr, sheets))}. Name one with --table."
        )
    if errors := [cell for row in book[titles[0]].rows for cell in row if cell.data_type == "e"]:
        raise InputError(
            f"{path} has error cells in rows {row_ranges(cell.row for cell in errors)}, such as "
            f"{errors[0].value} in {errors[0].coordinate}. Correct or empty them."
        )
    return _below_header(path, sheets[titles[0]], settings)


def _read_json_lines(path: Path, settings: DataSettings) -> Table:
    remedy = "Write one on each line, as pandas does with to_json(orient='records', lines=True)."
    records = []
    for number, line in enumerate(io.StringIO(read_text(path, settings), newline=None), 1):
        try:
            record = json.loads(line.strip() or "{}")
        except ValueError as error:
            raise InputError(
                f"Line {number} of {path} is not JSON ({error}). Each row is an object. {remedy}"
            ) from error
        if not isinstance(record, dict) or _holds_columns(record):
            raise InputError(f"Line {number} of {path} is not the object of one row. {remedy}")
        records.append((number, record))
    return Table.of_records(records)


def _holds_columns(record: Mapping[str, object]) -> bool:
    return bool(record) and all(isinstance(value, dict | list) for value in record.values())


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
