"""What callers hand to a model beside the audio: speakers, labels and rows of features."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.errors import InputError

_T = TypeVar("_T")


class RowError(InputError):
    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason

    def __str__(self) -> str:
        return f"Row {self.row} (counting from 0): {self.reason}"


@contextmanager
def naming_row(row: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise RowError(row, str(error)) from None


def each_row(read: Callable[[Any], _T], values: Iterable[Any]) -> Iterator[_T]:
    for row, value in enumerate(values):
        with naming_row(row):
            yield read(value)


def one_or_each(values: Any, name: str) -> list[Any]:
    """Take an argument that has a value for each recording. A text is one value."""
    if not isinstance(values, Iterable):
        raise InputError(
            f"`{name}` must be a list with a value for each recording, not {values!r:.40}. "
            "A sample rate goes in sample_rate=."
        )
    return [values] if isinstance(values, str) else list(values)


def as_text(value: Any) -> str:
    """Write 1, 1.0, True and "1" alike, and a missing value as nothing."""
    if not pd.api.types.is_scalar(value):
        return str(value)
    if pd.isna(value):
        return ""
    whole = isinstance(value, float | np.floating | bool | np.bool_) and float(value).is_integer()
    return str(int(value)) if whole else str(value).strip()


def speaker_name(value: Any) -> str:
    if pd.api.types.is_list_like(value):
        raise InputError("`speaker` must be one text or number, not a list or an object.")
    return str(Speaker.named(as_text(value)))


def require_one_speaker(speakers: Iterable[Any]) -> None:
    if len(names := sorted(set(each_row(speaker_name, speakers)) - {""})) > 1:
        raise InputError(
            f"A profile is for one speaker, but these clips are of {len(names)}, such as "
            f"{names[0][:40]!r} and {names[1][:40]!r}. Give each speaker their own."
        )


def feature_rows(values: Any, *, stream: str, width: int, frames: bool) -> Array:
    """Give one utterance's features as float32 (n_rows, width)."""
    try:
        with np.errstate(over="ignore"):
            rows = np.array(list(values) if np.ndim(values) else None, np.float32, ndmin=2)
    except (TypeError, ValueError, OverflowError):
        rows = np.full((1, 1), np.nan)
    if not (np.isfinite(rows).all() and rows.ndim == 2 and (frames or len(rows) == 1)):
        wanted = "a list of finite numbers" + (" for each frame" if frames else "")
        raise InputError(f"The features for stream {stream!r} must be {wanted}.")
    if rows.shape[1] != width:
        raise InputError(f"Stream {stream!r} has {width} features, not {rows.shape[1]}.")
    return rows
