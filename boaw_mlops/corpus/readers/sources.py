"""From a path to a table, through the reader of its suffix, or the first that recognises it."""

from collections.abc import Callable, Iterable
from pathlib import Path

from boaw_mlops.base.cache import Cache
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
from boaw_mlops.corpus.readers.manifest import is_unicode
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

_TABLE_FILES = {
    suffix: reader.read
    for reader in (delimited, workbook, json_lines, parquet)
    for suffix in reader.SUFFIXES
}
"""These also read tables of features."""
_OTHERS = (delimited, audformat, kaldi, folders)
"""The readers that take folders, and so say for themselves what they recognise."""


def read_source(source: Source) -> Table:
    path = source.path
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest or a folder of audio files.")
    if not is_unicode(path.absolute()):
        raise InputError(f"The path {str(path.absolute())!r} is not valid UTF-8. Rename it.")
    return _read(source, (reader.read for reader in _OTHERS if reader.recognises(source)))


def read_table(path: Path) -> Table:
    return _read(Source(path, DataSettings(), Findings(), Cache.default()))


def _read(source: Source, others: Iterable[Callable[[Source], Table]] = ()) -> Table:
    if read := _TABLE_FILES.get(source.suffix) or next(iter(others), None):
        return read(source)
    raise InputError(
        f"{source.path} is not a kind of manifest that can be read. "
        f"Save it as one of: {', '.join(_TABLE_FILES)}."
    )
