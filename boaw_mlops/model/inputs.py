"""What callers hand to a model: audio in the forms of Python's libraries, speakers, features."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pandas as pd
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import MAX_FILE_RATE, MIN_FILE_RATE, decode
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.errors import InputError

_T = TypeVar("_T")
Samples = Array | tuple[Array, float] | tuple[float, Array] | Mapping[str, Any]
"""Alone, in a pair with their rate, or as Hugging Face's ``{"array", "sampling_rate"}``."""
Recording = Samples | bytes | BinaryIO | str | os.PathLike[str]
"""Samples, or an audio file: as bytes, open, or by its path."""

_MAX_CHANNELS = 8
_BYTES = bytes | bytearray | memoryview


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


def speaker_names(values: Iterable[Any]) -> list[str]:
    """Give each speaker's name as a manifest would, and an empty text for an unknown speaker."""

    def name(value: Any) -> str:
        if pd.api.types.is_list_like(value):
            raise InputError("`speaker` must be one text or number, not a list or an object.")
        return str(Speaker.named(as_text(value)))

    return list(each_row(name, values))


def require_one_speaker(speakers: Iterable[Any]) -> None:
    if len(names := sorted(set(speaker_names(speakers)) - {""})) > 1:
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


def waveforms(audio: Recording | Iterable[Recording], sample_rate: float | None) -> Iterator[Array]:
    """Give one recording, or each of several, as 16 kHz mono."""
    if isinstance(audio, pd.DataFrame):
        raise InputError(
            "A model takes recordings, not a table. Give it the table's column of files, or call "
            "boaw_mlops.predict(model, table)."
        )
    return each_row(lambda each: decode(as_file(each, sample_rate)), recordings(audio))


def index_of(audio: object) -> "pd.Index | None":
    """Give the index of a table or a column of recordings, by which pandas will join answers."""
    if isinstance(audio, pd.Series) and audio.dtype.kind in "OUS":
        return audio.index
    return audio.index if isinstance(audio, pd.DataFrame) else None


def recordings(audio: Any) -> Iterable[Any]:
    """Tell one recording from several."""
    if hasattr(audio, "__array__") and np.asarray(audio).dtype.kind not in "OUS":
        if len(shape := np.shape(audio)) == 2 and 1 < shape[0] < shape[1]:
            raise InputError(
                f"An array of shape {tuple(shape)} may hold channels or recordings. "
                "Pass [array] for the channels of one recording, or list(array) for several."
            )
        return [audio]
    is_file = isinstance(audio, _BYTES | str) or hasattr(audio, "read")
    is_samples = isinstance(audio, list) and audio and all(isinstance(x, Real) for x in audio[:2])
    if is_file or is_samples or _is_pair(audio) or _has_fields(audio):
        return [audio]
    return audio if isinstance(audio, Iterable) else [audio]


def as_file(recording: Any, rate: Any) -> Path | bytes:
    """Give a path, or a file's content. `rate` is for samples that do not bring their own."""
    if isinstance(recording, str | os.PathLike):
        return Path(recording).expanduser()
    if hasattr(recording, "read"):
        if not isinstance(recording, io.TextIOBase) and isinstance(read := recording.read(), bytes):
            return read
        raise InputError("This open file gives no bytes. Open it with mode 'rb', or give its path.")
    if isinstance(recording, _BYTES):
        return bytes(recording)
    if _has_fields(recording):
        return as_file(_from_fields(recording), None)
    if _is_pair(recording):
        recording, rate = recording[::-1] if isinstance(recording[0], Real) else recording
    samples = _time_major(_pcm(recording))
    if not (isinstance(rate, Real) and MIN_FILE_RATE <= float(rate) <= MAX_FILE_RATE):
        raise InputError(
            f"Samples need their rate, from {MIN_FILE_RATE} to {MAX_FILE_RATE} Hz, not {rate!r}. "
            "Pass sample_rate=, or pairs of (samples, rate)."
        )
    # As a file, samples get the decoder's own scaling, mixing, resampling and checks.
    scipy.io.wavfile.write(file := io.BytesIO(), round(rate), samples)
    return file.getvalue()


def _is_pair(value: object) -> bool:
    """librosa and soundfile put the rate second, SciPy and Gradio first."""
    if not (isinstance(value, tuple | list) and len(value) == 2):
        return False
    others = [each for each in value if not isinstance(each, Real)]
    return len(others) == 1 and not isinstance(others[0], str | os.PathLike | _BYTES)


def _has_fields(value: object) -> bool:
    """From its version 4, Hugging Face's `datasets` gives a decoder that has the same keys."""
    return isinstance(value, Mapping) or hasattr(value, "get_all_samples")


def _from_fields(audio: Any) -> object:
    if not isinstance(audio, Mapping) or audio.keys() >= {"array", "sampling_rate"}:
        return audio["array"], audio["sampling_rate"]
    if "array" not in audio and (undecoded := audio.get("bytes") or audio.get("path")):
        return undecoded
    raise InputError(
        "A dictionary of audio needs the keys 'array' and 'sampling_rate', or else 'bytes' or "
        f"'path'. This one has {list(audio)[:10]}."
    )


def _pcm(values: Any) -> Array:
    """Give samples in a type that WAV has, and whose full scale is beyond doubt."""
    try:
        samples = np.asarray(values)
    except ValueError:
        samples = np.asarray(None)
    if not samples.ndim or samples.dtype.kind in "OUS":
        raise InputError(
            f"This {type(values).__name__} is no recording. Give a path, the bytes of an audio "
            "file, an array of samples, or a pair of (samples, rate)."
        )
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
