"""A Parquet file."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from boaw_mlops.corpus.readers.embedded import table_with_audio
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.errors import InputError

SUFFIXES = (".parquet",)
_BATCH = 256


def read(source: Source) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.path) as file:
            return table_with_audio(_records(file), source)
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{source.path} is not a Parquet file: {error}") from error


def _records(file: Any) -> Iterator[dict[str, object]]:
    classes = _class_names(file.schema_arrow.metadata or {})
    for batch in file.iter_batches(_BATCH):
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
