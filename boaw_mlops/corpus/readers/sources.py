"""From a path to a manifest, through the first reader that recognises it."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Protocol

from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.readers import (
    audformat,
    delimited,
    folders,
    json_lines,
    kaldi,
    parquet,
    workbook,
)
from boaw_mlops.corpus.readers.manifest import is_unicode, read_manifest
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Manifest
from boaw_mlops.errors import InputError


class Reader(Protocol):
    """The module of one format."""

    def recognises(self, source: Source) -> bool: ...
    def read(self, source: Source) -> Table: ...


_TABLE_FILES = (delimited, workbook, json_lines, parquet)
"""These also read tables of features, and name their `SUFFIXES`."""
_READERS = (*_TABLE_FILES, audformat, kaldi, folders)


def read_source(
    path: Path, settings: DataSettings, findings: Findings, needed: Collection[str] = ()
) -> Manifest:
    """List a source's utterances. `needed` says which of label and speaker it must give."""
    full = path.expanduser()
    if not full.exists():
        raise InputError(f"{full} does not exist. Give a manifest or a folder of audio files.")
    if not is_unicode(full.absolute()):
        raise InputError(f"The path {str(full.absolute())!r} is not valid UTF-8. Rename it.")
    source = Source(full, settings, findings, needed)
    table = _read(source, _READERS)
    if not table.rows:
        findings.problem("It has no rows.")
        findings.conclude(path)
    return Manifest(path, *read_manifest(table, source))


def read_table(path: Path) -> Table:
    return _read(Source(path, DataSettings(), Findings()), _TABLE_FILES)


def _read(source: Source, readers: Iterable[Reader]) -> Table:
    for reader in readers:
        if reader.recognises(source):
            return reader.read(source)
    suffixes = ", ".join(suffix for reader in _TABLE_FILES for suffix in reader.SUFFIXES)
    raise InputError(
        f"{source.path} is not a kind of manifest that can be read. Save it as one of: {suffixes}."
    )
