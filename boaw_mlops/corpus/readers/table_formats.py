"""The formats of table files. Each has a reader, which `READERS` lists under its suffixes.

A reader takes a `Source` and gives a `Table`. The longer readers have modules of their own.
"""

import csv
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from boaw_mlops.base.cache import Cache, count, mark_used
from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.findings import row_ranges
from boaw_mlops.corpus.readers import delimited, json_records
from boaw_mlops.corpus.readers.columns import role_of
from boaw_mlops.corpus.readers.tables import Source, Table, below_header, header_row, read_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError, require_modules

_ARFF_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)
_PARQUET_BATCH = 256


def read_file(source: Source) -> Table:
    if read := READERS.get(source.suffix):
        return read(source)
    raise InputError(
        f"{source.path} is not a kind of manifest that can be read. "
        f"Save it as one of: {', '.join(READERS)}."
    )


def _read_workbook(source: Source) -> Table:
    """Read one sheet of an Excel workbook."""
    import openpyxl

    path, settings = source.path, source.settings
    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (OSError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {error}. Save it again.") from error
    sheets = {sheet.title: list(sheet.values) for sheet in book.worksheets}
    fitting = [title for title, grid in sheets.items() if header_row(grid, settings) is not None]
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
    return below_header(path, sheets[titles[0]], settings)


def _read_arff(source: Source) -> Table:
    """Read Weka's ARFF, as openSMILE writes it."""
    header: list[str] = []
    rows = []
    for number, line in enumerate(read_text(source.path, source.settings).splitlines(), 1):
        line = line.strip()
        if attribute := _ARFF_ATTRIBUTE.match(line):
            header.append("".join(filter(None, attribute.groups())))
        elif line and line[0] not in "@%":
            quote = next(iter(re.findall("['\"]", line)), "'")
            cells = next(csv.reader([line], quotechar=quote, skipinitialspace=True))
            if len(cells) != len(header) or line[0] == "{":
                raise InputError(
                    f"Line {number} of {source.path} does not have one value for each of the "
                    f"{len(header)} attributes. Sparse ARFF is not read: save it as CSV."
                )
            rows.append((number, ["" if cell == "?" else cell.strip() for cell in cells]))
    return Table(header, rows)


def _read_parquet(source: Source) -> Table:
    require_modules("Parquet", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.path) as file:
            return _table_with_audio(_parquet_records(file), source)
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{source.path} is not a Parquet file: {error}") from error


def _parquet_records(file: Any) -> Iterator[dict[str, object]]:
    classes = _class_names(file.schema_arrow.metadata or {})
    for batch in file.iter_batches(_PARQUET_BATCH):
        for record in batch.to_pylist():
            for column in classes.keys() & record.keys():
                record[column] = classes[column].get(record[column], record[column])
            yield record


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, dict[int, str]]:
    """Hugging Face stores a class as a number, -1 for none, and its name in the file's metadata."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"].items()
        return {
            column: {-1: "", **dict(enumerate(feature["names"]))}
            for column, feature in features
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def read_dataframe(source: Source) -> Table:
    """Read a DataFrame. The named levels of its index, as audformat has them, are columns."""
    frame = source.frame
    assert frame is not None
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The DataFrame has several columns called {repeated!r}. Keep one.")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    named = [{str(name): value for name, value in record.items()} for record in records]
    return _table_with_audio(named, source)


def _table_with_audio(records: Iterable[dict[str, object]], source: Source) -> Table:
    """Make a table of records that may hold the bytes of their audio, as Hugging Face's do.

    Rows are numbered from 1. The bytes are written to the cache, and their cell gets a file name.
    """
    kept, embedded, columns = [], {}, {}
    holds_audio = lru_cache(
        lambda column: "file" in (role_of(column, s) for s in (source.settings, DataSettings()))
    )
    for number, record in enumerate(records, 1):
        for column, cell in record.items():
            if isinstance(cell, dict | bytes) and holds_audio(column):
                parts = cell if isinstance(cell, dict) else {"bytes": cell}
                if content := parts.get("bytes"):
                    embedded[number] = _stored(content, parts.get("path") or number, source.cache)
                    record[column] = parts.get("path") or embedded[number].name
                    columns = {"file": column}
                elif "path" in parts:
                    record[column] = parts["path"]
        kept.append((number, record))
    return replace(Table.of_records(kept, **columns), embedded=embedded)


def _stored(content: bytes, name: object, cache: Cache) -> Path:
    """Write audio to the cache. Under two names it makes two files, which are duplicates."""
    key = digest(hashlib.sha256(content).hexdigest(), str(name))
    path = cache.path("embedded", key, suffix="")
    mark_used(path)
    with suppress(OSError):
        if path.read_bytes() == content:
            return path
    try:
        with atomic_write(path) as file:
            file.write(content)
    except OSError as error:
        raise InputError(
            f"Audio within a table is unpacked into {path.parent}, which fails: {error.strerror}. "
            "Set BOAW_CACHE_DIR to a folder with room."
        ) from error
    count(path, len(content))
    return path


READERS: Mapping[str, Callable[[Source], Table]] = {
    **dict.fromkeys(delimited.SUFFIXES, delimited.read),
    ".xlsx": _read_workbook,
    **dict.fromkeys([".jsonl", ".ndjson", ".json", ".jsonl.gz", ".json.gz"], json_records.read),
    ".parquet": _read_parquet,
    ".arff": _read_arff,
}
