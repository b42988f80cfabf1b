"""What callers hand to a model, as the waveforms, speakers and feature rows that it works on."""

import io
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import MAX_FILE_RATE, MIN_FILE_RATE, decode
from boaw_mlops.errors import InputError

Recording = Array | tuple[Array, float] | bytes | str | os.PathLike[str]
"""Samples, samples with their rate, the bytes of an audio file, or its path."""

_T = TypeVar("_T")
_MAX_CHANNELS = 8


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


def waveforms(audio: Recording | Iterable[Recording], sample_rate: float | None) -> Iterator[Array]:
    """Give one recording, or each of several, as 16 kHz mono."""
    return each_row(lambda recording: _waveform(recording, sample_rate), _recordings(audio))


def _recordings(audio: Any) -> Any:
    if isinstance(audio, bytes | str | os.PathLike) or _is_pair(audio):
        return [audio]
    if not hasattr(audio, "__array__") or np.asarray(audio).dtype.kind in "OUS":
        return audio
    if len(shape := np.shape(audio)) == 2 and 1 < shape[0] < shape[1]:
        raise InputError(
            f"An array of shape {tuple(shape)} may hold channels or recordings. "
            "Pass [array] for the channels of one recording, or list(array) for several."
        )
    return [audio]


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Real)


def _waveform(recording: Any, rate: Any) -> Array:
    if isinstance(recording, str | os.PathLike):
        return decode(Path(recording))
    if isinstance(recording, bytes):
        return decode(recording)
    samples, rate = recording if _is_pair(recording) else (recording, rate)
    if not (isinstance(rate, Real) and MIN_FILE_RATE <= float(rate) <= MAX_FILE_RATE):
        raise InputError(
            f"Samples need their rate, from {MIN_FILE_RATE} to {MAX_FILE_RATE} Hz, not {rate!r}. "
            "Pass sample_rate=, or pairs of (samples, rate)."
        )
    # As a file, samples get the decoder's own scaling, mixing, resampling and checks.
    file = io.BytesIO()
    scipy.io.wavfile.write(file, round(rate), _time_major(_pcm(samples)))
    return decode(file.getvalue())


def _pcm(values: Any) -> Array:
    """Give samples in a type that WAV has, and whose full scale is beyond doubt."""
    try:
        samples = np.asarray(values)
    except ValueError:
        raise InputError("This is no array of samples, nor a pair of (samples, rate).") from None
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    # 32-bit integers often hold 16-bit or 24-bit values.
    if samples.dtype.name in ("int16", "uint8") or (
        samples.dtype.name == "int32" and np.abs(samples, dtype=float).max(initial=0) > 2**23
    ):
        return samples
    raise InputError(
        f"The full scale of these {samples.dtype.name} samples is unknown. "
        "Give floats between -1 and 1, or int16."
    )


def _time_major(samples: Array) -> Array:
    if samples.ndim == 1:
        return samples
    if samples.ndim == 2 and 0 < min(samples.shape) <= _MAX_CHANNELS:
        return samples.T if samples.shape[0] < samples.shape[1] else samples
    raise InputError(
        f"The samples have the shape {samples.shape}. Give an array of (n_samples,), or one with "
        f"a second axis of up to {_MAX_CHANNELS} channels."
    )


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
    return unicodedata.normalize("NFC", as_text(value))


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
