"""Text with a separator between its cells, or a folder that has it as `manifest.csv`."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path

from boaw_mlops.corpus.findings import row_ranges
from boaw_mlops.corpus.readers import label_studio
from boaw_mlops.corpus.readers.columns import role_of
from boaw_mlops.corpus.readers.tables import Source, Table, below_header, read_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt")
_USUAL = "manifest.csv"
_SEPARATORS = "\t;|,"
"""In order of preference. The comma is last, since names and titles often hold one."""


def recognises(source: Source) -> bool:
    return any(source.holds(_USUAL))


def read(source: Source) -> Table:
    path = source.path / _USUAL if source.path.is_dir() else source.path
    text = read_text(path, source.settings)
    separator = find_separator(text, source.settings)
    try:
        grid = _quoted_cells(_without_bare_na(text, separator), separator, path)
    except InputError:
        if separator != "\t" or not (grid := _bare_cells(text, source.settings)):
            raise
    table = below_header(path, grid, source.settings)
    if not label_studio.recognises(table.header):
        return table
    records = [(n, dict(zip(table.header, cells, strict=True))) for n, cells in table.rows]
    return label_studio.table(records, replace(source, path=path))


def _bare_cells(text: str, settings: DataSettings) -> list[list[str]]:
    """Take quotes as text, as Common Voice means them, if that gives a table beyond doubt."""
    grid = [line.rstrip("\r\n").split("\t") for line in io.StringIO(text, newline="")]
    header, *rows = (row for row in grid if any(row))
    used = [i for i, name in enumerate(header) if role_of(name, settings)]
    regular = all(len(row) == len(header) and not any('"' in row[i] for i in used) for row in rows)
    return grid if used and regular else []


def _quoted_cells(text: str, separator: str, path: Path) -> list[list[str]]:
    # With an end to the last line, a quote that swallows its cells shows as any other does.
    lines = io.StringIO(text.rstrip("\r\n") + "\n", newline="")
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
    return grid


def find_separator(text: str, settings: DataSettings) -> str:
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
    """R quotes all text, the speaker "NA" included, and writes a missing value as a bare NA."""
    if "NA" not in text or not all('"' in line for line in text.splitlines() if line.strip()):
        return text
    within_cell = f"[^{re.escape(separator)}\r\n]"
    return re.sub(f'("[^"]*")|(?<!{within_cell})NA(?!{within_cell})', lambda m: m[1] or '""', text)
