"""The one decoder, for training and for serving: any audio file to mono floats at 16 kHz."""

import io
import struct
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from boaw_mlops.errors import InputError

Samples = NDArray[np.float32]

SAMPLE_RATE = 16_000
MIN_SECONDS = 0.1
MAX_SECONDS = 2 * 3600.0
MIN_FILE_RATE, MAX_FILE_RATE = 4_000, 384_000

# Float files that are scaled like 16-bit integers pass. Larger values would overflow features.
_MAX_AMPLITUDE = 2.0**16
_BLOCK_VALUES = 2**18
_LONG_SECONDS = 120

_OPTIONS = {
    # Only formats that hold their own audio, and no protocol at all: FFmpeg sees the one file that
    # it is handed, so a playlist cannot make it open another, or a connection.
    "format_whitelist": "aac,aiff,amr,ape,asf,au,avi,caf,flac,matroska,mov,mp3,nistsphere,ogg,"
    "w64,wav,wv",
    "protocol_whitelist": "none",
    # Opening a file would otherwise decode a sample of every track, even a huge cover picture.
    "codec_whitelist": "none",
    # Searching 16-bit WAV for a hidden codec would otherwise take five times as long as decoding.
    "max_probe_packets": "1",
}
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
"""Windows writes tags that are not UTF-8. PyAV 18, the last for Python 3.11, must be told."""


class Format(NamedTuple):
    """How a file stores its audio."""

    sample_rate: int = 0
    codec: str = ""
    channels: int = 0


def decode(source: bytes | Path, *, max_seconds: float = MAX_SECONDS) -> Samples:
    """Decode a whole file, or the bytes of one, to ``(n_samples,)``: the mean of its channels.

    Messages never quote the source, so callers name it.

    >>> decode(to_wav(np.full(1600, 0.5, np.float32)))[:2].tolist()
    [0.5, 0.5]
    """
    return decode_with_format(source, max_seconds=max_seconds)[0]


def decode_with_format(
    source: bytes | Path, *, max_seconds: float = MAX_SECONDS
) -> tuple[Samples, Format]:
    """As `decode`, with the format that the file has."""
    decoded, stored, known_to_fit = bytearray(), Format(), False
    with closing(decode_blocks(source)) as blocks:
        for block, block_format in blocks:
            decoded += block.data  # Grows in place, where concatenation would double the memory.
            stored = block_format
            seconds = len(decoded) / block.itemsize / SAMPLE_RATE
            if seconds > _LONG_SECONDS and not known_to_fit:
                _count_packets(source, max_seconds)
                known_to_fit = True
            require_at_most(seconds, max_seconds)
    samples = np.frombuffer(decoded, np.float32)
    require_minimum(samples)
    return samples, stored


def decode_blocks(source: bytes | Path) -> Generator[tuple[Samples, Format], None, None]:
    """Decode a file of any length in blocks of some seconds, each with the file's format."""
    with _open(source) as container:
        codec = container.streams.audio[0].codec_context
        for (rate, *_), alike in groupby(_frames(container), _frame_kind):
            if not MIN_FILE_RATE <= rate <= MAX_FILE_RATE:
                raise InputError(
                    f"The sample rate is {rate} Hz. "
                    f"Resample to between {MIN_FILE_RATE} and {MAX_FILE_RATE} Hz."
                )
            blocks = map(_to_mono, _join(alike))
            for block in blocks if rate == SAMPLE_RATE else _resample(blocks, rate):
                yield block, Format(rate, codec.name, codec.channels)


def to_wav(samples: Samples) -> bytes:
    """Write mono samples at `SAMPLE_RATE` as a float WAV file, without loss."""
    data = np.asarray(samples, "<f4").tobytes()
    ieee_float_mono = struct.pack("<HHIIHHH", 3, 1, SAMPLE_RATE, 4 * SAMPLE_RATE, 4, 32, 0)
    body = b"WAVE" + _chunk(b"fmt ", ieee_float_mono) + _chunk(b"data", data)
    return _chunk(b"RIFF", body)


def require_minimum(samples: Samples) -> None:
    if len(samples) < round(MIN_SECONDS * SAMPLE_RATE):
        raise InputError(
            f"The audio is too short: it lasts {len(samples) * 1000 // SAMPLE_RATE} ms, "
            f"and the minimum is {MIN_SECONDS * 1000:.0f} ms."
        )


def require_at_most(seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds:
        raise InputError(
            f"The audio is too long: the limit is {max_seconds:g} seconds. "
            "Cut it into segments, which a manifest does with the columns `start` and `end`."
        )


def _chunk(name: bytes, content: bytes) -> bytes:
    return name + struct.pack("<I", len(content)) + content


class _Nameless:
    """A file as FFmpeg should see it: with no name, so that its content alone gives the format."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1  # A damaged header points anywhere, and FFmpeg expects a return code.


@contextmanager
def _open(source: bytes | Path) -> Iterator[InputContainer]:
    try:
        with (
            source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file,
            av.open(_Nameless(file), "r", container_options=_OPTIONS, **_ANY_TAGS) as container,
        ):
            if not container.streams.audio:
                raise InputError("The file has no audio track.")
            yield container
    except (av.FFmpegError, ValueError) as error:
        raise InputError(
            "This is not audio, or it is damaged. "
            "Use WAV, FLAC, Ogg, MP3, M4A, WebM, AIFF or SPHERE."
        ) from error
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.") from error


def _count_packets(source: bytes | Path, max_seconds: float) -> None:
    """Refuse hours of audio without decoding them, and without trusting the header."""
    with _open(source) as container:
        stream = container.streams.audio[0]
        tick, ticks = float(stream.time_base or 0), 0
        for packet in container.demux(stream):
            ticks += packet.duration or 0
            # Packets include a codec's padding, so only the samples can decide a close case.
            require_at_most(ticks * tick - 1, max_seconds)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    packets = container.demux(container.streams.audio[0])
    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            # Sound MP3 files often end in padding or tags. Anywhere else, audio would go missing.
            if container.format.name != "mp3" or any(later.size for later in packets):
                raise


def _frame_kind(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name


def _join(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Gather a codec's many small frames into a few large ones."""
    queue, size = av.AudioFifo(), 0
    for frame in frames:
        size = size or _BLOCK_VALUES // frame.layout.nb_channels
        frame.pts = None
        queue.write(frame)
        if queue.samples >= size and (block := queue.read()):
            yield block
    if block := queue.read():
        yield block


def _to_mono(frame: av.AudioFrame) -> Samples:
    channels = frame.layout.nb_channels
    if frame.format.name not in ("s16", "flt") and (frame.format.name, channels) != ("fltp", 1):
        (frame,) = av.AudioResampler("flt", threads=1).resample(frame)
    values = frame.to_ndarray().ravel()
    samples = np.multiply(values, 2**-15 if values.dtype == np.int16 else 1, dtype=np.float32)
    if not np.abs(samples).max() <= _MAX_AMPLITUDE:
        raise InputError(
            "The audio has samples that are NaN, infinite or far beyond full scale. "
            "Export it again, with samples between -1 and 1."
        )
    if channels > 1:
        samples = np.add.reduce([samples[i::channels] for i in range(channels)]) / channels
    return samples


def _resample(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, threads=1)
    for block in blocks:
        frame = av.AudioFrame.from_ndarray(block[np.newaxis], "flt", "mono")
        frame.sample_rate = rate
        yield from map(_samples_of, resampler.resample(frame))
    yield from map(_samples_of, resampler.resample(None))


def _samples_of(frame: av.AudioFrame) -> Samples:
    return np.asarray(frame.to_ndarray()[0], np.float32)
