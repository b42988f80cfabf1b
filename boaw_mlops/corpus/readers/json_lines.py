"""One JSON object on each line."""

import io
import json
from collections.abc import Mapping

from boaw_mlops.corpus.readers.tables import Source, Table, read_text
from boaw_mlops.errors import InputError

SUFFIXES = (".jsonl", ".ndjson", ".json")


def read(source: Source) -> Table:
    path = source.path
    remedy = "Write one on each line, as pandas does with to_json(orient='records', lines=True)."
    records = []
    for number, line in enumerate(io.StringIO(read_text(path, source.settings), newline=None), 1):
        try:
            record = json.loads(line.strip() or "{}")
        except ValueError as error:
            raise InputError(
                f"Line {number} of {path} is not JSON ({error}). Each row is an object. {remedy}"
            ) from error
        if not isinstance(record, dict) or _holds_columns(record):
            raise InputError(f"Line {number} of {path} is not the object of one row. {remedy}")
        records.append((number, record))
    return Table.of_records(records)


def _holds_columns(record: Mapping[str, object]) -> bool:
    return bool(record) and all(isinstance(value, dict | list) for value in record.values())
