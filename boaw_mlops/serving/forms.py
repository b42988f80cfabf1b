"""The parts of a ``multipart/form-data`` body. Unlike with Starlette, none is written to disk."""

import logging
from typing import NamedTuple

from python_multipart.multipart import Field, File, FormParser, parse_options_header

from boaw_mlops.errors import InputError
from boaw_mlops.serving.payloads import MAX_REQUEST_ROWS

logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # Its warnings quote the body.

_MAX_PARTS = 8 * MAX_REQUEST_ROWS


class Part(NamedTuple):
    name: str
    content: bytes
    is_file: bool


def form_parts(content_type: str, body: bytes) -> list[Part]:
    parts: list[Part] = []
    complete = False

    def add(name: bytes | None, content: bytes | None, *, is_file: bool) -> None:
        if len(parts) == _MAX_PARTS:
            raise InputError(f"A form holds up to {_MAX_PARTS} parts. Send several requests.")
        parts.append(Part((name or b"").decode(), content or b"", is_file))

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
