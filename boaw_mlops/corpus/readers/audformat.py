"""An audformat database: `db.yaml` with tables in CSV or Parquet files.

The audformat package is not used, because it prefers a table's pickle, and loading that runs code.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from boaw_mlops.corpus.readers.columns import find_column
from boaw_mlops.corpus.readers.table_formats import read_file
from boaw_mlops.corpus.readers.tables import Source, Table, read_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.text import SPLITS
from boaw_mlops.errors import InputError


@dataclass(frozen=True)
class _Declared:
    """What the header says of one table."""

    name: str
    columns: list[str]
    filewise: bool
    split: str


def recognises(source: Source) -> bool:
    return source.suffix == ".yaml" or any(source.holds("db.yaml"))


def read(source: Source) -> Table:
    """Read the tables of labels, with each file's speaker from whichever table has it."""
    header = source.path / "db.yaml" if source.path.is_dir() else source.path
    source, settings = replace(source, path=header), source.settings
    declared = _read_header(header, settings)
    chosen = _choose(declared, header, settings)
    records = []
    for table in chosen:
        speakers = {} if _column("speaker", table, settings) else _speakers(declared, source)
        for number, record in _records(table, source):
            record |= speakers.get(record["file"], {})
            # One table is a corpus by itself, whatever its part in the database.
            if len(chosen) > 1 and table.split:
                record["split"] = table.split
            records.append((number, record))
    return Table.of_records(records)


def _read_header(path: Path, settings: DataSettings) -> list[_Declared]:
    import yaml

    try:
        header = yaml.load(read_text(path, settings), yaml.BaseLoader)  # Text only, no objects.
        splits = {name: split["type"] for name, split in header.get("splits", {}).items()}
        return [
            _Declared(
                name=name,
                columns=list(table.get("columns", {})),
                filewise=table["type"] == "filewise",
                split=SPLITS.get(splits.get(table.get("split_id"), ""), ""),
            )
            for name, table in header["tables"].items()
        ]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not the header of an audformat database: {error}") from error


def _column(role: str, table: _Declared, settings: DataSettings) -> str | None:
    try:
        found = find_column(role, table.columns, settings)
    except InputError:
        return None
    return None if found is None else table.columns[found]


def _choose(declared: list[_Declared], header: Path, settings: DataSettings) -> list[_Declared]:
    """Take the tables that the user named, or else the only table of labels for each split."""
    if settings.table:
        names = {name.strip() for name in settings.table.split(",")}
        chosen = [table for table in declared if table.name in names]
        if len(chosen) == len(names):
            return chosen
    else:
        chosen = [table for table in declared if _column("label", table, settings)] or declared
        splits = {table.split for table in chosen} - {""}
        if len(chosen) == 1 or len(splits) == len(chosen) > 0:
            return chosen
    tables = "".join(f"\n  {table.name}: {', '.join(table.columns)}" for table in declared)
    raise InputError(
        f"Name the tables of labels with --table ID or --table ID,ID. {header} has:{tables}"
    )


def _speakers(declared: list[_Declared], source: Source) -> dict[str, dict[str, str]]:
    """Give the speaker cell of each file, under its column's name."""
    speakers = {}
    for table in declared:
        if table.filewise and (column := _column("speaker", table, source.settings)):
            for _, record in _records(table, source):
                if record.get(column):
                    speakers[record["file"]] = {column: record[column]}
    return speakers


def _records(declared: _Declared, source: Source) -> list[tuple[int, dict[str, str]]]:
    header = source.path
    paths = [header.parent / f"{header.stem}.{declared.name}.{kind}" for kind in ("parquet", "csv")]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise InputError(
            f"The table {declared.name!r} has no file {paths[0]} or {paths[1].name}. Pickles are "
            "never loaded: save the database again with storage_format='parquet'."
        )
    table = read_file(replace(source, path=path))
    if table.rows and "file" not in table.header:
        raise InputError(f"{path} has no column 'file'. Save the database again with audformat.")
    return [(n, dict(zip(table.header, cells, strict=True))) for n, cells in table.rows]
