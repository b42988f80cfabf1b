"""A Parquet file."""

from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.errors import InputError

SUFFIXES = (".parquet",)


def read(source: Source) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        records = pyarrow.parquet.ParquetFile(source.path).read().to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{source.path} is not a Parquet file: {error}") from error
    return Table.of_records(list(enumerate(records, 1)))
