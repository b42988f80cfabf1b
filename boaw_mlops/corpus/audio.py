"""The one decoder, for training and for serving: any audio file to mono floats at 16 kHz."""

import struct
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import accumulate, chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.corpus.decoding.containers import (
    BLOCK_VALUES,
    AudioSource,
    Stretch,
    packet_seconds,
    read_frames,
)
from boaw_mlops.corpus.decoding.filters import freeing_filters
from boaw_mlops.errors import InputError

Samples = NDArray[np.float32]

SAMPLE_RATE = 16_000
MIN_SECONDS = 0.1
MAX_SECONDS = 2 * 3600.0
MIN_FILE_RATE, MAX_FILE_RATE = 4_000, 384_000

_MAX_AMPLITUDE = 16.0
"""Float audio may overshoot full scale, here by 24 dB. Integers stored as floats go far beyond."""
_CANCELLED = 8
"""Channels cancel if turning some over gives a mix with this many times the power."""
_LONG_SECONDS = 120


class Format(NamedTuple):
    """How a file stores its audio."""

    sample_rate: int = 0
    codec: str = ""
    channels: int = 0

    @property
    def lossless(self) -> bool:
        return self.codec.startswith(("pcm_s", "pcm_f", "flac", "alac", "ape", "wavpack"))


class Block(NamedTuple):
    """Some seconds of a file."""

    at: int
    """The position of the first sample, at `SAMPLE_RATE`."""
    samples: Samples
    format: Format


def decode(
    source: AudioSource | str, *, channel: int | None = None, max_seconds: float = MAX_SECONDS
) -> Samples:
    """Decode a whole file, given by its path or its bytes, to ``(n_samples,)``.

    `channel` counts from 1; None is the mix. The result is the sound alone, without the gaps that
    a container may leave in it. Messages never quote the source, so callers name it.

    >>> decode(to_wav(np.full(1600, 0.5, np.float32)))[:2].tolist()
    [0.5, 0.5]
    """
    source = Path(source) if isinstance(source, str) else source
    return decode_with_format(source, channel=channel, max_seconds=max_seconds)[0]


def decode_with_format(
    source: AudioSource, *, channel: int | None = None, max_seconds: float = MAX_SECONDS
) -> tuple[Samples, Format]:
    """As `decode`, with the format that the file has."""
    decoded, stored, known_to_fit = bytearray(), Format(), False
    with closing(decode_blocks(source, channel, timestamps=False)) as blocks:
        for block in blocks:
            decoded += block.samples.data  # In place, where concatenation would double the memory.
            stored = block.format
            seconds = len(decoded) / block.samples.itemsize / SAMPLE_RATE
            if seconds > _LONG_SECONDS and not known_to_fit:
                _count_packets(source, max_seconds)
                known_to_fit = True
            require_at_most(seconds, max_seconds)
    samples = np.frombuffer(decoded, np.float32)
    require_minimum(samples)
    if stored.codec.startswith("pcm_s32") and 0 < np.abs(samples).max() <= 2**-16:
        raise InputError("The file has 32 bits, but its samples use only 16. Save it with 16 bits.")
    return samples, stored


def decode_blocks(
    source: AudioSource, channel: int | None, *, timestamps: bool
) -> Generator[Block, None, None]:
    """Decode a file of any length. With `timestamps`, gaps in the container count as time."""
    with closing(read_frames(source, timestamps=timestamps)) as frames:
        yield from to_blocks(frames, channel)


def to_blocks(
    frames: Iterable[tuple[Stretch, av.AudioFrame]], channel: int | None
) -> Iterator[Block]:
    """Pick a channel or mix them, and resample."""
    decoded = 0
    for stretch, alike in groupby(frames, itemgetter(0)):
        require_usable_rate(stretch.rate)
        if channel is not None and not 1 <= channel <= stretch.channels:
            raise InputError(
                f"There is no channel {channel} (counting from 1): the file has {stretch.channels}."
            )
        tracks = (_to_floats(frame) for _, frame in interruptible(alike))
        if channel is None and stretch.channels > 1:
            blocks = _mix(tracks)
        else:
            blocks = (np.ascontiguousarray(block[:, (channel or 1) - 1]) for block in tracks)
        stored = Format(stretch.rate, stretch.codec, stretch.channels)
        with resampling(stretch.rate) as resample:
            for block in chain.from_iterable(map(resample, chain(blocks, [None]))):
                yield Block(decoded + round(stretch.silence * SAMPLE_RATE), block, stored)
                decoded += len(block)


@contextmanager
def resampling(rate: int) -> Iterator[Callable[[Samples | None], list[Samples]]]:
    """Give a function that takes each block in turn, and None at the end, to `SAMPLE_RATE`."""
    if rate == SAMPLE_RATE:
        yield lambda block: [] if block is None else [block]
        return

    def resample(block: Samples | None) -> list[Samples]:
        frame = None
        if block is not None:
            frame = av.AudioFrame.from_ndarray(block[np.newaxis], "flt", "mono")
            frame.sample_rate = rate
        return [np.asarray(each.to_ndarray()[0], np.float32) for each in resampler.resample(frame)]

    with freeing_filters(av.AudioResampler("flt", "mono", SAMPLE_RATE, threads=1)) as resampler:
        yield resample


def require_usable_rate(rate: int) -> None:
    if not MIN_FILE_RATE <= rate <= MAX_FILE_RATE:
        raise InputError(
            f"The sample rate is {rate} Hz. "
            f"Resample to between {MIN_FILE_RATE} and {MAX_FILE_RATE} Hz."
        )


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


def _count_packets(source: AudioSource, max_seconds: float) -> None:
    """Refuse hours of audio without decoding them, and without trusting the header."""
    with closing(packet_seconds(source)) as lengths:
        for seconds in accumulate(lengths):
            # Packets include a codec's padding, so only the samples can decide a close case.
            require_at_most(seconds - 1, max_seconds)


def _to_floats(frame: av.AudioFrame) -> Samples:
    """Give ``(n_samples, n_channels)``."""
    channels = frame.layout.nb_channels
    if frame.format.name not in ("s16", "flt") and (frame.format.name, channels) != ("fltp", 1):
        with freeing_filters(av.AudioResampler("flt", threads=1)) as resampler:
            (frame,) = resampler.resample(frame)
    return full_scale(frame.to_ndarray().reshape(-1, channels))


def full_scale(values: NDArray[Any]) -> Samples:
    """Give 16-bit integers or floats as floats with a full scale of 1."""
    samples: Samples = np.multiply(
        values, 2**-15 if values.dtype == np.int16 else 1, dtype=np.float32
    )
    peak = np.abs(samples).max()
    if not peak <= 2**32:
        raise InputError(
            "The audio has samples that are NaN, infinite or absurdly large. Export it again."
        )
    if peak > _MAX_AMPLITUDE:
        raise InputError(
            f"The float samples reach {peak:.0f}, far beyond the full scale of 1. They seem to be "
            "on the scale of integers: divide them by 32768 for 16 bits, 2**23 for 24 or 2**31 "
            "for 32."
        )
    return samples


def _mix(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Average the channels, after turning over any that would cancel the others."""
    scatter = np.zeros(())
    for block in blocks:
        some = block[::7].T.astype(float, order="C")
        some -= some.mean(axis=1, keepdims=True)
        # Earlier seconds outweigh a pause, or a brief end.
        scatter = scatter / 2 ** (block.size / BLOCK_VALUES) + some @ some.T
        signs = np.where(scatter[scatter.diagonal().argmax()] < 0, -1, 1)
        if signs @ scatter @ signs > _CANCELLED * scatter.sum():
            block = block * (signs * signs[0]).astype(np.float32)
        yield np.add.reduce(list(block.T)) / len(signs)
