"""The numbers of a feature table. pyarrow reads a tidy file, and a manifest's reader any other."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.readers import delimited
from boaw_mlops.corpus.readers.sources import read_table
from boaw_mlops.corpus.readers.tables import as_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.text import read_numbers
from boaw_mlops.errors import InputError

Choice = Callable[[Sequence[str]], tuple[list[int], list[int]]]
"""From a header to the positions of the columns that name a row, and of the features."""


@dataclass(frozen=True)
class Features:
    key_names: list[str]
    names: list[str]
    keys: Mapping[tuple[str, ...], Sequence[int] | Array]
    """The positions of the rows that have these cells in the columns that name them."""
    values: Array
    """(n_rows, n_dims) float32."""
    numbers: Sequence[int]
    """Each row's number in the file."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """By position, a row's first cell that is no number which float32 can hold."""


def read_features(path: Path, choose: Choice) -> Features:
    import pyarrow

    with suppress(pyarrow.ArrowException, csv.Error, InputError, OSError, ValueError):
        if path.suffix.lower() in (".parquet", *delimited.SUFFIXES):
            return _read_tidy(path, choose)
    return _read_any(path, choose)


def name_cell(number: int, column: str, cell: str) -> str:
    return f"row {number}, column {column!r}: {cell[:80]!r}"


def _read_any(path: Path, choose: Choice) -> Features:
    table = read_table(path, DataSettings())
    keys, features = choose(table.header)
    numbers = read_numbers({cells[i] for _, cells in table.rows for i in features})
    largest = float(np.finfo(np.float32).max)
    numbers = {cell: value for cell, value in numbers.items() if abs(value) <= largest}
    values = np.empty((len(table.rows), len(features)), np.float32)
    positions, faults = defaultdict(list), {}
    for row, (number, cells) in enumerate(table.rows):
        positions[tuple(cells[i] for i in keys)].append(row)
        values[row] = [numbers.get(cells[i], np.nan) for i in features]
        for i in (features[bad] for bad in np.flatnonzero(np.isnan(values[row]))[:1]):
            faults[row] = name_cell(number, table.header[i], cells[i])
    key_names, names = ([table.header[i] for i in columns] for columns in (keys, features))
    return Features(key_names, names, positions, values, [n for n, _ in table.rows], faults)


def _read_tidy(path: Path, choose: Choice) -> Features:
    """Give what `_read_any` would, or raise an error."""
    is_parquet = path.suffix.lower() == ".parquet"
    header, table = _parquet(path) if is_parquet else _delimited(path, choose)
    keys, features = choose(header)
    values = np.empty((len(features), table.num_rows), np.float32)
    for row, i in zip(values, features, strict=True):
        with np.errstate(over="ignore"):
            row[:] = _floats(table.column(str(i)))
    if not np.isfinite(values).all():
        raise ValueError("Some cell is no finite number.")
    first = 1 if is_parquet else 2
    return Features(
        [header[i] for i in keys],
        [header[i] for i in features],
        _positions([table.column(str(i)) for i in keys]),
        values.T,
        range(first, first + table.num_rows),
    )


def _parquet(path: Path) -> tuple[list[str], Any]:
    """Like `_delimited`, give the header, and a table whose columns are named by position."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        table = file.read(use_threads=False)
    if any(map(pyarrow.types.is_nested, table.schema.types)):
        raise ValueError("Some column is nested.")
    header = list(map(as_text, table.column_names))
    return header, table.rename_columns(list(map(str, range(len(header)))))


def _delimited(path: Path, choose: Choice) -> tuple[list[str], Any]:
    import pyarrow.csv

    content = path.read_bytes()
    top = content[: content.index(b"\n")].decode("utf-8-sig")
    separator = delimited.find_separator(top, DataSettings())
    header = list(map(as_text, next(csv.reader([top], delimiter=separator, skipinitialspace=True))))
    keys, features = choose(header)
    types = {str(i): "string" for i in keys} | {str(i): "float64" for i in features}
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(content),
        pyarrow.csv.ReadOptions(
            use_threads=False, skip_rows=1, column_names=list(map(str, range(len(header))))
        ),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
    )
    if table.num_rows != content.count(b"\n") - content.endswith(b"\n"):
        raise ValueError("Some line is blank, or lies within quotes.")
    return header, table


def _floats(column: Any) -> Array:
    values = np.asarray(column.to_numpy())
    if values.dtype.kind not in "fiu":
        raise ValueError("The column holds no numbers.")
    return values


def _positions(columns: Sequence[Any]) -> dict[tuple[str, ...], Array]:
    """Group rows by their cells, and turn each distinct cell into text only once."""
    coded = [column.combine_chunks().dictionary_encode("encode") for column in columns]
    texts = [list(map(as_text, column.dictionary.to_pylist())) for column in coded]
    if any(len(set(own)) < len(own) or re.search('"|^NA$', "\n".join(own), re.M) for own in texts):
        raise ValueError("Some cell that names a row is not plain.")
    codes = np.stack([column.indices.to_numpy() for column in coded])
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0))
    cells = (
        [own[i] for i in row]
        for own, row in zip(texts, codes[:, order[starts]].tolist(), strict=True)
    )
    spans = pairwise([*starts.tolist(), len(order)])
    return {key: order[a:b] for key, (a, b) in zip(zip(*cells, strict=True), spans, strict=True)}
