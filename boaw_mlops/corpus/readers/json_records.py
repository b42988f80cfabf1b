"""JSON objects, one for each row: line by line, in a list, or under their IDs."""

import io
import json
from collections.abc import Iterator

from boaw_mlops.corpus.readers import label_studio, lhotse
from boaw_mlops.corpus.readers.columns import CHANNEL, role_of
from boaw_mlops.corpus.readers.tables import Cells, Source, Table, read_text
from boaw_mlops.errors import InputError

_REMEDY = "Write one on each line, as pandas does with to_json(orient='records', lines=True)."


def read(source: Source) -> Table:
    records: list[tuple[int, Cells]] = []
    for number, record in _values(read_text(source.path, source.settings), source):
        place = f"Row {number} of {source.path}"
        if not isinstance(record, dict) or _holds_columns(record):
            raise InputError(f"{place} is not the object of one row. {_REMEDY}")
        rows = lhotse.segments(record, place) if lhotse.recognises(record) else [record]
        records += [(number, row) for row in rows]
    if any(label_studio.recognises(record) for _, record in records):
        return label_studio.table(records, source)
    return Table.of_records(records, channel=CHANNEL)


def _values(text: str, source: Source) -> Iterator[tuple[int, object]]:
    """Number the rows of one document from 1, and otherwise by their lines."""
    try:
        whole = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and text.strip():
            raise _not_json(error.lineno, error, source) from error
    else:
        yield from enumerate(_rows(whole, source), 1)
        return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            yield number, json.loads(line.strip() or "{}")
        except json.JSONDecodeError as error:
            raise _not_json(number, error, source) from error


def _not_json(line: int, error: json.JSONDecodeError, source: Source) -> InputError:
    return InputError(
        f"Line {line} of {source.path} is not JSON ({error.msg}). Each row is an object. {_REMEDY}"
    )


def _rows(document: object, source: Source) -> list[object]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or any(role_of(key, source.settings) for key in document):
        return [document]
    if label_studio.recognises(document) and isinstance(document.get("data"), dict):
        return [document]
    if all(isinstance(value, dict) for value in document.values()):
        return [{"id": key} | value for key, value in document.items()]
    lists = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    return lists[0] if len(lists) == 1 and not lhotse.recognises(document) else [document]


def _holds_columns(record: dict[str, object]) -> bool:
    """Tell whether it is a whole table, as pandas writes by default."""
    return bool(record) and all(
        isinstance(value, list) or (isinstance(value, dict) and all(map(str.isdigit, value)))
        for value in record.values()
    )
