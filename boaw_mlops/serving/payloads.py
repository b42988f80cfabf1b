"""The audio of a request: bytes or base64, cut as its rows say, within a server's limits."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import MAX_SECONDS, SAMPLE_RATE, decode, decode_blocks
from boaw_mlops.corpus.readers.columns import channel_number
from boaw_mlops.corpus.readers.manifest import BAD_CHANNEL
from boaw_mlops.corpus.readers.times import BAD_TIME
from boaw_mlops.corpus.recordings import AudioReader, by_recording, cut_recording
from boaw_mlops.corpus.text import read_numbers
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import as_text, each_row, naming_row

MAX_REQUEST_ROWS = 5000
MAX_REQUEST_BYTES = 256 * 2**20
MAX_REQUEST_SECONDS = 70 * 60
MAX_SKIPPED_SECONDS = 10 * 3600
"""What comes before a segment takes no memory, but it must be decoded too."""

_BASE64 = re.compile(rb"\s*+(?:data:.{0,200}?;base64,)?([\w+/%\s-]*+)[=\s]*+", re.IGNORECASE)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_NEVER = 1e9


def check_rows(n_rows: int) -> None:
    if n_rows > MAX_REQUEST_ROWS:
        raise InputError(
            f"A request holds up to {MAX_REQUEST_ROWS} rows, not {n_rows}. Send several requests."
        )


def check_bytes(n_bytes: int) -> None:
    if n_bytes > MAX_REQUEST_BYTES:
        raise InputError(
            f"A request holds up to {MAX_REQUEST_BYTES >> 20} MiB. Send several requests."
        )


def _check_skipped(seconds: float) -> None:
    if seconds > MAX_SKIPPED_SECONDS:
        raise InputError(
            f"Over {MAX_SKIPPED_SECONDS // 3600} hours of audio come before this request's "
            "segments. Give `start` in seconds, and keep the rows of a recording together."
        )


def request_readers(
    request: pd.DataFrame, *, limited: bool
) -> list[tuple[AudioReader, list[Utterance]]]:
    """Give each recording unread, with its rows in the order of time."""
    recordings, readers = _recordings(request, limited=limited), []
    if limited:  # Rows that overlap make a reader start again, so each of them counts.
        _check_skipped(sum(s.start or 0 for _, segments in recordings for s in segments))
    for value, segments in recordings:
        with naming_row(segments[0].row):
            reader = AudioReader(_file_content(value), segments[0].channel)
        readers.append((reader, by_recording(segments)[0]))
    return readers


def request_waveforms(request: pd.DataFrame, *, limited: bool) -> Iterable[Array]:
    """Decode each row's audio. A server is `limited`, while a script may pass a whole corpus."""
    recordings = _recordings(request, limited=limited)
    if not limited:
        return _waveforms(recordings, np.inf)
    _check_skipped(sum(max(s.start or 0 for s in segments) for _, segments in recordings))
    # Decoding costs far less than features, so a bad last row is refused before any are extracted.
    return list(_waveforms(recordings, MAX_REQUEST_SECONDS))


def lasts_over(request: pd.DataFrame, seconds: float) -> bool:
    """Tell whether the rows' recordings last longer together, and decode no more than that.

    Neither a file's size nor its header can tell. A row counts for a second at least.
    """
    for value in request.get("audio", ()):
        seconds -= max(_length(_audio_value(value), at_most=seconds), 1)
        if seconds < 0:
            return True
    return False


def _length(value: object, *, at_most: float) -> float:
    """Measure as far as the audio can be read. Naming its faults is left to the answer."""
    seconds = 0.0
    with (
        suppress(InputError),
        closing(decode_blocks(_file_content(value), None, timestamps=True)) as blocks,
    ):
        for block in blocks:
            if (seconds := (block.at + len(block.samples)) / SAMPLE_RATE) > at_most:
                break
    return seconds


def _recordings(request: pd.DataFrame, *, limited: bool) -> list[tuple[object, list[Utterance]]]:
    """Give each recording with its segments. Neighbouring rows of one channel may share one."""
    values = request["audio"].tolist()
    if limited:
        check_rows(len(values))
        check_bytes(sum(len(value) for value in values if isinstance(value, bytes | str)))
    starts, ends = (
        [_time_text(cell) for cell in request.get(name, [None] * len(values))]
        for name in ("start", "end")
    )
    seconds = read_numbers([*starts, *ends])
    channels = list(each_row(_channel, request.get("channel", [None] * len(values))))
    tracks = groupby(range(len(values)), lambda row: (_audio_value(values[row]), channels[row]))
    return [
        (value, [_segment(row, starts[row], ends[row], seconds, channel) for row in rows])
        for (value, channel), rows in tracks
    ]


def _channel(cell: Any) -> int | None:
    number = channel_number(text := as_text(cell))
    if text and not number:
        raise InputError(f"`channel` is {text[:20]!r}. {BAD_CHANNEL.remedy}")
    return number


def _time_text(cell: Any) -> str:
    return "" if pd.isna(cell) is True else str(cell).strip()


def _audio_value(value: object) -> bytes | str | None:
    if isinstance(value, bytearray):
        return bytes(value)
    return value if isinstance(value, bytes | str) else None


def _segment(
    row: int, start: str, end: str, seconds: Mapping[str, float], channel: int | None
) -> Utterance:
    first = seconds.get(start, -1) if start else 0
    last = seconds.get(end, -1) if end else _NEVER
    if not 0 <= first <= last <= _NEVER:
        with naming_row(row):
            raise InputError(f"`start` is {start[:20]!r} and `end` {end[:20]!r}. {BAD_TIME.remedy}")
    return Utterance(
        file="", path=Path(), start=first, end=seconds.get(end), channel=channel, row=row
    )


def _waveforms(
    recordings: Iterable[tuple[object, list[Utterance]]], budget: float
) -> Iterator[Array]:
    seconds = 0.0
    for value, segments in recordings:
        by_row = {}
        for row, samples in _cut(value, segments, min(budget, MAX_SECONDS)):
            by_row[row] = samples
            seconds += len(samples) / SAMPLE_RATE
            if seconds > budget:
                raise InputError(
                    f"Row {row} (counting from 0) takes the request past {budget / 60:g} minutes "
                    "of audio. Send several requests."
                )
        yield from (by_row[segment.row] for segment in segments)


def _cut(
    value: object, segments: list[Utterance], max_seconds: float
) -> Iterator[tuple[int, Array]]:
    """Decode a recording once, and give its rows' waveforms in the order of time."""
    with naming_row(segments[0].row):
        content = _file_content(value)
        if not any(segment.start or segment.end is not None for segment in segments):
            whole = decode(content, channel=segments[0].channel, max_seconds=max_seconds)
            yield from ((segment.row, whole) for segment in segments)
            return
    (group,) = by_recording(segments)
    for segment, outcome in zip(group, cut_recording(group, content), strict=True):
        with naming_row(segment.row):
            if isinstance(outcome, InputError):
                raise outcome
        yield segment.row, outcome[0]


def _file_content(value: object) -> bytes:
    """Give a request value as bytes, so that nothing can take it for a path or a URL.

    No audio file is itself valid base64.

    >>> _file_content("data:audio/wav;base64,-_8"), _file_content(b"+/\\r\\n8=")
    (b'\\xfb\\xff', b'\\xfb\\xff')
    """
    content = value.encode(errors="replace") if isinstance(value, str) else value
    if not isinstance(content, bytes):
        raise InputError("`audio` must hold the bytes of an audio file, in base64 over HTTP.")
    if not (match := _BASE64.fullmatch(content)):
        return content
    text = unquote_to_bytes(match[1]).strip().rstrip(b"=")
    if b" " in text and b"/" in text and b"+" not in text:  # Without them, it would be noise.
        raise InputError("The base64 has spaces in place of '+'. Send it without URL decoding.")
    text = text.translate(_URL_SAFE, b" \t\n\r\f\v")
    try:
        return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except binascii.Error:
        return content


def looks_like_audio(value: object) -> bool:
    """Tell base64 of a file from any name that a row or a speaker may have."""
    return (
        isinstance(value, str)
        and len(value) > 255
        and bool(_BASE64.fullmatch(value.encode(errors="replace")))
    )
