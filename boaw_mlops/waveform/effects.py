"""What rooms, lines, codecs and recorders do to a waveform."""

import io
import math
from functools import cache

import av
import numpy as np
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode
from boaw_mlops.corpus.decoding.filters import freeing_filters
from boaw_mlops.waveform.noises import fft_size

CODECS = {
    "mp3": ("mp3", "libmp3lame", {"compression_level": "7"}),
    "opus": ("ogg", "libopus", {"compression_level": "2", "application": "voip"}),
    "aac": ("adts", "aac", {"aac_coder": "fast"}),
}
"""The container of each codec, FFmpeg's name for it, and the options that make it fast."""
_MU = 255
_AT_ONCE = 2**18
"""More samples than this are convolved in blocks."""


def as_loud(samples: Array, other: Array) -> Array:
    """Give the samples the energy of the other ones."""
    own, wanted = _energy(samples), _energy(other)
    return samples * (wanted / own) ** 0.5 if own else samples


def _energy(samples: Array) -> float:
    centred = samples - samples.mean()
    return float(np.einsum("i,i", centred, centred))


def mixed(samples: Array, noise: Array, decibels: float) -> Array:
    """Add noise of the same length, at this signal-to-noise ratio."""
    return np.asarray(samples + as_loud(noise, samples) / 10 ** (decibels / 20))


def reverberated(samples: Array, response: Array) -> Array:
    """Convolve with an impulse response, and keep the loudness."""
    response, length = response.astype(np.float32), len(samples) + len(response) - 1
    if length > _AT_ONCE:
        return as_loud(scipy.signal.oaconvolve(samples, response), samples)
    size = fft_size(length)
    spectrum = scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size)
    return as_loud(scipy.fft.irfft(spectrum, size)[:length], samples)


def phoned(samples: Array, low: int = 300, high: int = 3400) -> Array:
    """Pass the band between `low` and `high` hertz through an 8 kHz, 8-bit mu-law line."""
    band = np.vstack([_edge(low, "highpass"), _edge(high, "lowpass")])
    passed = scipy.signal.sosfilt(band, samples).astype(np.float32)
    narrow = scipy.signal.resample_poly(passed, 1, 2, window=_half_band()).clip(-1, 1)
    step = math.log1p(_MU) / 127
    sizes = np.expm1(np.rint(np.log1p(_MU * np.abs(narrow)) / step) * step) / _MU
    received = np.copysign(sizes, narrow)
    return np.asarray(scipy.signal.resample_poly(received, 2, 1, window=_half_band()))


@cache
def _edge(hertz: int, kind: str) -> Array:
    return np.asarray(scipy.signal.butter(4, hertz, kind, fs=SAMPLE_RATE, output="sos"))


@cache
def _half_band() -> Array:
    """The filter that `resample_poly` would design on each call."""
    return np.asarray(scipy.signal.firwin(41, 0.5, window=("kaiser", 5)), np.float32)


def compressed(samples: Array, codec: str, bit_rate: int) -> Array:
    container, name, options = CODECS[codec]
    frame = av.AudioFrame.from_ndarray(samples.clip(-1, 1).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(name, SAMPLE_RATE, options, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        with freeing_filters(stream.codec_context):
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return decode(file.getvalue())


def recorded(samples: Array, decibels: float = 0) -> Array:
    """Change the gain, then round and clip as a 16-bit recorder would."""
    steps = np.rint(samples * (2**15 * 10 ** (decibels / 20)))
    return np.asarray(steps.clip(-(2**15), 2**15) / 2**15, np.float32)
