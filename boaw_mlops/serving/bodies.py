"""Turns an HTTP request's body and query into the model's table and parameters.

MLflow's own reader pads every row of ``inputs`` to the longest, takes the speaker ``NA`` for none,
and answers some malformed requests with 500 or with their payload.
"""

import io
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from pydantic import TypeAdapter, ValidationError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from boaw_mlops.errors import InputError, require_modules
from boaw_mlops.model.model import REQUEST_COLUMNS
from boaw_mlops.serving.payloads import MAX_REQUEST_ROWS, check_bytes, check_rows

logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # Its warnings quote the body.

_MAX_PARTS = 8 * MAX_REQUEST_ROWS
_LAYOUTS = ("dataframe_records", "dataframe_split", "inputs", "instances")
_EXAMPLE = '{"dataframe_records": [{"audio": "<base64>"}]}'
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, RecursionError, OSError

_Pairs = Sequence[tuple[str, str]]


class Parsed(NamedTuple):
    """A request as the model takes it."""

    table: pd.DataFrame
    params: dict[str, Any]


@dataclass(frozen=True)
class Names:
    """What a request may give beside its audio."""

    # A client may ask for clustering without knowing whether the model scales by speaker.
    params: frozenset[str] = frozenset({"timeline", "cluster_speakers"})
    columns: frozenset[str] = frozenset(REQUEST_COLUMNS) - {"audio"}

    def __str__(self) -> str:
        columns, params = (", ".join(sorted(each)) for each in (self.columns, self.params))
        return f"Optional columns: {columns}. Parameters: {params or 'none'}."


@dataclass(frozen=True)
class Upload:
    """A request as it came. It stays unread while it waits, since a table can be far larger."""

    content_type: str
    query: _Pairs
    body: io.BytesIO

    def read(self, names: Names) -> Parsed:
        try:
            parsed = reader_for(self.content_type)(self, names)
        except _MALFORMED:  # The libraries' messages would quote the payload.
            raise InputError(
                f"The body is not what its Content-Type says. In JSON, send {_EXAMPLE}."
            ) from None
        return _with_fields(parsed, self.query, names)


def reader_for(content_type: str) -> Callable[[Upload, Names], Parsed]:
    media_type = content_type.partition(";")[0].strip().lower()
    for known in (media_type, f"{media_type.partition('/')[0]}/*"):
        if known in _READERS:
            return _READERS[known]
    raise InputError(f"Set Content-Type to one of {', '.join(_READERS)}.")


def _with_fields(parsed: Parsed, fields: _Pairs, names: Names) -> Parsed:
    """Add the parameters and columns of a query or a form."""
    table, params = parsed
    given: dict[str, list[str]] = {}
    for name, text in fields:
        given.setdefault(name, []).append(text)
    if given.keys() - names.columns - names.params:
        raise InputError(f"A field of the query or form is unknown, and would be ignored. {names}")
    for name, texts in given.items():
        if name in table or name in params or (name in names.params and len(texts) > 1):
            raise InputError(f"`{name}` is given twice.")
        if name in names.params:
            params[name] = _parameter(name, texts[0], from_text=True)
        elif len(texts) in (1, len(table)):
            table[name] = texts[0] if len(texts) == 1 else texts
        else:
            raise InputError(f"Give `{name}` once for all recordings, or once for each.")
    return parsed


def _parameter(name: str, value: object, *, from_text: bool) -> bool:
    try:
        return TypeAdapter(bool).validate_python(value, strict=not from_text)
    except ValidationError:
        raise InputError(f"The parameter `{name}` must be true or false.") from None


def _read_audio(upload: Upload, names: Names) -> Parsed:
    return Parsed(pd.DataFrame({"audio": [upload.body.getvalue()]}), {})


def _read_form(upload: Upload, names: Names) -> Parsed:
    """Each file is a recording, whatever its field is called, unless that is a known name."""
    audio, fields = [], []
    for part in _form_parts(upload.content_type, upload.body.getvalue()):
        known = part.name in names.columns or part.name in names.params
        if part.name == "audio" or (part.is_file and not known):
            audio.append(part.content)
        else:
            fields.append((part.name, part.content.decode().strip()))
    return _with_fields(Parsed(pd.DataFrame({"audio": audio}), {}), fields, names)


class _Part(NamedTuple):
    name: str
    content: bytes
    is_file: bool


def _form_parts(content_type: str, body: bytes) -> list[_Part]:
    """Split ``multipart/form-data``. Unlike Starlette's parser, this writes nothing to disk."""
    parts: list[_Part] = []
    complete = False

    def add(name: bytes | None, content: bytes | None, *, is_file: bool) -> None:
        if len(parts) == _MAX_PARTS:
            raise InputError(f"A form holds up to {_MAX_PARTS} parts. Send several requests.")
        parts.append(_Part((name or b"").decode(), content or b"", is_file))

    def on_field(field: Field) -> None:
        add(field.field_name, field.value, is_file=False)

    def on_file(file: File) -> None:
        file.file_object.seek(0)
        add(file.field_name, file.file_object.read(), is_file=True)
        file.file_object.truncate(0)  # Frees the parser's copy, which it may still flush.

    def on_end() -> None:
        nonlocal complete
        complete = True

    boundary = parse_options_header(content_type)[1][b"boundary"]
    config = {"MAX_MEMORY_FILE_SIZE": len(body)}
    FormParser("multipart/form-data", on_field, on_file, on_end, boundary, config=config).write(
        body
    )
    if not complete:
        raise InputError("The form is cut short: its closing boundary is missing.")
    return parts


def _read_json(upload: Upload, names: Names) -> Parsed:
    document = json.loads(upload.body.getvalue(), object_pairs_hook=_each_key_once)
    (layout,) = (key for key in _LAYOUTS if key in document)
    content, params = document[layout], dict(document.get("params") or {})
    if document.keys() & {"audio", *names.columns, *names.params} or params.keys() - names.params:
        raise InputError(
            f"Columns belong in `{layout}`, and parameters in `params`. Anything else would be "
            f"ignored. {names}"
        )
    params = {name: _parameter(name, value, from_text=False) for name, value in params.items()}
    if layout == "dataframe_split":
        check_rows(len(content["data"]))
        columns = [str(name) for name in content["columns"]]
        return Parsed(pd.DataFrame(content["data"], columns=columns, dtype=object), params)
    if isinstance(content, dict) and isinstance(content.get("audio"), str):
        content = [content]
    check_rows(len(content))
    return Parsed(pd.DataFrame(content, dtype=object), params)


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise InputError("A JSON object has a key twice. Send one record for each recording.")
    return members


def _read_csv(upload: Upload, names: Names) -> Parsed:
    """Read the header as a row, or pandas would drop surplus cells and rename repeated columns."""
    file = io.BytesIO(upload.body.getvalue())
    try:
        rows = pd.read_csv(file, header=None, dtype=object, na_filter=False, skip_blank_lines=False)
    except pd.errors.ParserError:
        raise InputError(
            "A CSV row has more cells than the header, or an open quote. Send one line for each "
            "recording, and put quotes around a cell with a comma, such as a data: URL."
        ) from None
    table = pd.DataFrame(rows[1:].to_numpy(), columns=rows.iloc[0].tolist(), dtype=object)
    return Parsed(table, {})


def _read_parquet(upload: Upload, names: Names) -> Parsed:
    require_modules("Parquet", "pyarrow")
    from pyarrow import ArrowException, parquet

    try:
        # As a dictionary, a recording that many rows share takes its memory only once.
        file = parquet.ParquetFile(io.BytesIO(upload.body.getvalue()), read_dictionary=["audio"])
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_rows(file.metadata.num_rows)
        check_bytes(sum(group.total_byte_size for group in groups))
        return Parsed(file.read().to_pandas(), {})
    except ArrowException as error:
        raise ValueError from error


_READERS = {
    "audio/*": _read_audio,
    "video/*": _read_audio,
    "application/octet-stream": _read_audio,
    "multipart/form-data": _read_form,
    "application/json": _read_json,
    "text/csv": _read_csv,
    "application/vnd.apache.parquet": _read_parquet,
}
