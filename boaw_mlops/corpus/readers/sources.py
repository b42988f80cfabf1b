"""From a path to a table, through the first reader that recognises it."""

from dataclasses import replace
from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.findings import Findings, listed
from boaw_mlops.corpus.kinds import annotation_kind
from boaw_mlops.corpus.names import split_called, split_in
from boaw_mlops.corpus.readers import annotations, audformat, delimited, folders, iemocap, kaldi
from boaw_mlops.corpus.readers.files import is_unicode
from boaw_mlops.corpus.readers.table_files import READERS, read_file
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

_INDEXED = delimited, audformat, kaldi
"""The readers of folders that hold a list of their audio."""


def read_source(source: Source) -> Table:
    path = source.path
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest or a folder of audio files.")
    if not is_unicode(path.absolute()):
        raise InputError(f"The path {str(path.absolute())!r} is not valid UTF-8. Rename it.")
    for reader in (*_INDEXED, iemocap, annotations):
        if reader.recognises(source):
            table: Table = reader.read(source)
            return table
    is_audio = source.suffix not in READERS and folders.recognises(source)
    return folders.read(source) if is_audio else read_file(source)


def read_table(path: Path, settings: DataSettings) -> Table:
    """Read a table of labels or of features."""
    own = settings.model_copy(update={"segments": None, "labels": None})
    source = Source(path, own, Findings(), Cache.default())
    if iemocap.recognises(source):
        return iemocap.read(source)
    return annotations.read(source) if annotation_kind(path) else read_file(source)


def split_tables(source: Source) -> list[Source]:
    """Give the tables of a folder that has one for each split and no other index, or the source.

    They are named after their split, or lie in a folder that is.
    """
    if source.frame is not None or not source.needed or source.settings.labels:
        return [source]
    if any(reader.recognises(source) for reader in _INDEXED):
        return [source]
    found = {path: split_in(path.stem) for path in source.holds("[!.]*")}
    for name in ("manifest.*", "metadata.*"):
        found |= {path: split_called(path.parent.name) for path in source.holds(f"*/{name}")}
    tables = [replace(source, path=path, split=split) for path, split in found.items() if split]
    tables = [t for t in tables if t.suffix in READERS and not annotation_kind(t.path)]
    splits = {table.split for table in tables}
    if len({table.suffix for table in tables}) > 1 or "train" not in splits:
        return [source]
    read = {table.path for table in tables}
    if unread := [p.name for p in source.holds(f"[!.]*{tables[0].suffix}") if p not in read]:
        source.warn(f"In {source}, {listed(unread)} is not named after a split, and was not read.")
    if splits == {"train"}:
        return [replace(table, split=source.split) for table in tables]
    return tables
