"""From a path to a table, through the reader of its suffix, or the first that recognises it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.findings import Findings, listed
from boaw_mlops.corpus.names import is_textgrid, split_called, split_in
from boaw_mlops.corpus.readers import (
    arff,
    audformat,
    delimited,
    folders,
    json_records,
    kaldi,
    parquet,
    textgrids,
    workbook,
)
from boaw_mlops.corpus.readers.files import is_unicode
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

_TABLE_FILES = {
    suffix: reader.read
    for reader in (delimited, workbook, json_records, parquet, arff, textgrids)
    for suffix in reader.SUFFIXES
}
"""These also read tables of features."""
_OTHERS = (delimited, audformat, kaldi, textgrids, folders)
"""The readers that take folders, and so say for themselves what they recognise."""


def read_source(source: Source) -> Table:
    path = source.path
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest or a folder of audio files.")
    if not is_unicode(path.absolute()):
        raise InputError(f"The path {str(path.absolute())!r} is not valid UTF-8. Rename it.")
    return _read(source, (reader.read for reader in _OTHERS if reader.recognises(source)))


def read_table(path: Path, settings: DataSettings) -> Table:
    """Read a table of labels or of features."""
    return _read(Source(path, settings, Findings(), Cache.default()))


def split_tables(source: Source) -> list[Source]:
    """Give the tables of a folder that has one for each split and no other index, or the source.

    They are named after their split, or lie in a folder that is.
    """
    if source.frame is not None or not source.needed or source.settings.labels:
        return [source]
    if any(reader.recognises(source) for reader in (delimited, audformat, kaldi)):
        return [source]
    found = {path: split_in(path.stem) for path in source.holds("[!.]*")}
    for name in ("manifest.*", "metadata.*"):
        found |= {path: split_called(path.parent.name) for path in source.holds(f"*/{name}")}
    tables = [replace(source, path=path, split=split) for path, split in found.items() if split]
    tables = [t for t in tables if t.suffix in _TABLE_FILES and not is_textgrid(t.path)]
    splits = {table.split for table in tables}
    if len({table.suffix for table in tables}) > 1 or "train" not in splits:
        return [source]
    read = {table.path for table in tables}
    if unread := [p.name for p in source.holds(f"[!.]*{tables[0].suffix}") if p not in read]:
        source.warn(f"In {source}, {listed(unread)} is not named after a split, and was not read.")
    if splits == {"train"}:
        return [replace(table, split=source.split) for table in tables]
    return tables


def _read(source: Source, others: Iterable[Callable[[Source], Table]] = ()) -> Table:
    if read := _TABLE_FILES.get(source.suffix) or next(iter(others), None):
        return read(source)
    raise InputError(
        f"{source.path} is not a kind of manifest that can be read. "
        f"Save it as one of: {', '.join(_TABLE_FILES)}."
    )
