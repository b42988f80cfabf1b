"""What rooms, lines, codecs and recorders do to a waveform."""

import io

import av
import numpy as np
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode

CODECS = {"mp3": ("mp3", "libmp3lame"), "opus": ("ogg", "libopus"), "aac": ("adts", "aac")}
"""The container and the encoder of each."""
_MU = 255


def as_loud(samples: Array, other: Array) -> Array:
    """Give the samples the energy of the other ones."""
    own, wanted = (x.var() * len(x) for x in (samples, other))
    return np.asarray(samples * np.sqrt(wanted / own) if own else samples)


def mixed(samples: Array, noise: Array, decibels: float) -> Array:
    """Add noise of the same length, at this signal-to-noise ratio."""
    return np.asarray(samples + as_loud(noise, samples) / 10 ** (decibels / 20))


def reverberated(samples: Array, response: Array) -> Array:
    """Convolve with an impulse response, and keep the loudness."""
    return as_loud(scipy.signal.oaconvolve(samples, response.astype(np.float32)), samples)


def phoned(samples: Array, low: float = 300, high: float = 3400) -> Array:
    """Pass the band between `low` and `high` hertz through an 8 kHz, 8-bit mu-law line."""
    band = scipy.signal.butter(4, [low, high], "bandpass", fs=SAMPLE_RATE, output="sos")
    narrow = scipy.signal.resample_poly(scipy.signal.sosfilt(band, samples), 1, 2).clip(-1, 1)
    steps = np.round(127 * np.log1p(_MU * np.abs(narrow)) / np.log1p(_MU))
    received = np.sign(narrow) * np.expm1(steps / 127 * np.log1p(_MU)) / _MU
    return np.asarray(scipy.signal.resample_poly(received, 2, 1))


def compressed(samples: Array, codec: str, bit_rate: int) -> Array:
    container, encoder = CODECS[codec]
    frame = av.AudioFrame.from_ndarray(samples.clip(-1, 1).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(encoder, SAMPLE_RATE, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return decode(file.getvalue())


def recorded(samples: Array, decibels: float = 0) -> Array:
    """Change the gain, then round and clip as a 16-bit recorder would."""
    steps = np.round(samples * (2**15 * 10 ** (decibels / 20)))
    return np.asarray(steps.clip(-(2**15), 2**15) / 2**15, np.float32)
