"""From a file to a table, through the reader of its suffix."""

from collections.abc import Callable, Mapping

from boaw_mlops.corpus.readers import arff, delimited, json_records, parquet, workbook
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.errors import InputError

READERS: Mapping[str, Callable[[Source], Table]] = {
    suffix: reader.read
    for reader in (delimited, workbook, json_records, parquet, arff)
    for suffix in reader.SUFFIXES
}


def read_file(source: Source) -> Table:
    if read := READERS.get(source.suffix):
        return read(source)
    raise InputError(
        f"{source.path} is not a kind of manifest that can be read. "
        f"Save it as one of: {', '.join(READERS)}."
    )
