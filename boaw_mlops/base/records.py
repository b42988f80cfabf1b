"""Immutable records that turn into JSON and plain arrays, so that nothing needs pickle."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
)
from pydantic_core import to_json


def _array_digest(array: NDArray[Any]) -> str:
    content = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    content.update(np.ascontiguousarray(array).data)
    return content.hexdigest()[:32]


def _set_aside(array: NDArray[Any], info: SerializationInfo) -> str:
    name = _array_digest(array)
    if info.context is not None:
        info.context[name] = array
    return name


def _look_up(value: object, info: ValidationInfo) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return value
    if not isinstance(value, str) or value not in (info.context or {}):
        raise ValueError("not an array, nor the name of a stored one")
    return np.asarray((info.context or {})[value])


Array = Annotated[
    NDArray[Any], PlainValidator(_look_up), PlainSerializer(_set_aside, when_used="json")
]
"""A NumPy array. In a record's JSON it stands as its digest, so equal arrays are stored once."""


class Record(BaseModel):
    """Base of all settings and fitted objects: frozen, and unknown keys fail."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Values(Record):
    """One array, for the cache."""

    values: Array


R = TypeVar("R", bound=Record)


def dump(record: Record) -> tuple[str, dict[str, Any]]:
    """Split a record into JSON text and the arrays that the text names."""
    arrays: dict[str, Any] = {}
    return record.model_dump_json(context=arrays, indent=1), arrays


def parse(kind: type[R], text: str | bytes, arrays: Mapping[str, Any]) -> R:
    """Reverse `dump`."""
    return kind.model_validate_json(text, context=arrays)


def digest(*parts: object) -> str:
    """Fingerprint records, arrays and plain values by their content.

    >>> digest("a", np.arange(3)) == digest("a", np.arange(3)) != digest("a", np.arange(4))
    True
    """
    return hashlib.sha256(to_json(parts, fallback=_array_digest)).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
