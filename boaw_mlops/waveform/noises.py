"""Generated sounds and rooms, so that degrading audio needs no data."""

import math

import numpy as np
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE

Rng = np.random.Generator
_LONGEST = 30 * SAMPLE_RATE
"""Longer noise repeats."""


def noise(length: int, rng: Rng) -> Array:
    """Give a hiss, a rumble or a pitched sound, which is steady, swells, or comes in bursts."""
    n = min(length, _LONGEST)
    if rng.random() < 0.25:
        sound = coloured(_pitched(n, rng), rng.uniform(-6, 1), 6, rng)
    else:  # White noise has white noise for its spectrum.
        white = rng.standard_normal(fft_size(n) + 2, np.float32).view(np.complex64)
        sound = _tilted(white, rng.uniform(-6, 1), 6, rng)[:n]
    shape = rng.random()
    if shape < 0.25:
        sound *= _gains(rng.uniform(2, 8) * _wander(n, rng.uniform(0.5, 20), rng))
    elif shape < 0.55:
        sound *= _bursts(n, rng)
    return sound if n == length else np.resize(sound, length)


def drone(length: int, rng: Rng) -> Array:
    """Give the hum of the mains, or the rumble of traffic, wind or a machine."""
    n = min(length, _LONGEST)
    if rng.random() < 0.5:
        hum = _harmonics(np.full(n, rng.choice([50, 60, 100, 120])), int(rng.integers(2, 16)))
        return np.resize(coloured(hum, rng.uniform(-9, -3), 3, rng), length)
    lowpass = scipy.signal.butter(
        rng.integers(2, 5), rng.uniform(50, 250), fs=SAMPLE_RATE, output="sos"
    )
    return np.resize(scipy.signal.sosfilt(lowpass, rng.standard_normal(n)), length)


def calls(length: int, rng: Rng) -> Array:
    """Give barks or yelps: brief, rough cries whose pitch rises and falls, with silence between."""
    pitch, roughness = 250 * 2 ** rng.uniform(0, 2), rng.uniform(0, 0.5)
    n = int(rng.uniform(0.1, 0.35) * SAMPLE_RATE)
    arc, sound = np.sin(np.pi * np.linspace(0, 1, n) ** 0.6), np.zeros(length)
    count = 1 + rng.poisson(rng.uniform(0.3, 2) * length / SAMPLE_RATE)
    for start in rng.integers(max(1, length - n), size=count):
        octaves = rng.uniform(0.1, 0.7) * (arc - 1) + 0.3 * roughness * _wander(n, 200, rng)
        cry = _harmonics(pitch * np.exp2(octaves), 7) + rng.normal(0, 3 * roughness, n)
        sound[start : start + n] += (arc**2 * cry)[: length - start]
    return coloured(sound, rng.uniform(-6, 0), 8, rng)


def room(rng: Rng) -> Array:
    """Give an impulse response: the direct sound, then noise whose treble dies away first."""
    seconds = rng.uniform(0.15, 0.9)
    decibels = np.linspace(0, -60, round(seconds * SAMPLE_RATE), dtype=np.float32)
    full = rng.standard_normal(len(decibels), np.float32)
    bass = np.convolve(full, np.hanning(9).astype(np.float32) / 4, "same")
    tail = bass * _gains(decibels) + (full - bass) * _gains(decibels * rng.uniform(1, 2.5))
    tail[: rng.integers(16, 240)] = 0
    tail *= 10 ** (rng.uniform(-10, 10) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return np.asarray(tail)


def coloured(samples: Array, slope: float, ripple: float, rng: Rng) -> Array:
    """Tilt the spectrum by `slope` dB an octave, and add random bumps of about `ripple` dB."""
    spectrum = scipy.fft.rfft(samples, fft_size(len(samples) + 256))
    return _tilted(spectrum, slope, ripple, rng)[: len(samples)]


def fft_size(length: int) -> int:
    """Round up to one of so few sizes that SciPy keeps its plans, which cost as much as an FFT.

    >>> [fft_size(length) for length in (1024, 1025, 1281, 1537)]
    [1024, 1280, 1536, 2048]
    """
    eighth = 1 << max(1, (length - 1).bit_length() - 3)
    return next(n * eighth for n in (5, 6, 8) if n * eighth >= length)


def _tilted(spectrum: Array, slope: float, ripple: float, rng: Rng) -> Array:
    """Give the waveform of a spectrum, `coloured`."""
    kilohertz = np.arange(len(spectrum), dtype=np.float32) * (SAMPLE_RATE / 2000 / len(spectrum))
    knots = np.linspace(-4, 3, 11)
    bumps = slope * knots + rng.normal(0, ripple, len(knots))
    decibels = np.interp(np.log2(np.maximum(kilohertz, 2**-4)), knots, bumps)
    return np.asarray(scipy.fft.irfft(spectrum * _gains(decibels)))


def _gains(decibels: Array) -> Array:
    return np.asarray(np.exp(decibels * (math.log(10) / 20), dtype=np.float32))


def _pitched(n: int, rng: Rng) -> Array:
    """A hum, an engine, an alarm or an animal: harmonics of a pitch that may waver."""
    pitch = 50 * np.exp2(rng.uniform(0, 4.5) + rng.choice([0, 0.05, 0.3]) * _wander(n, 6, rng))
    count = int(np.clip(SAMPLE_RATE / 2 / pitch.max(), 1, 12))
    return np.asarray(_harmonics(pitch, count) + rng.random() * rng.standard_normal(n, np.float32))


def _harmonics(pitch: Array, count: int) -> Array:
    """Add up equally loud harmonics. `pitch` has the hertz at each sample."""
    turns = np.cumsum(pitch) / SAMPLE_RATE
    phase = (turns - np.rint(turns)).astype(np.float32)
    # Lagrange's identity for a sum of sines.
    pulses = count * np.sinc(count * phase) / np.sinc(phase)
    return np.asarray(pulses * np.sin((count + 1) * np.pi * phase))


def _wander(n: int, turns_a_second: float, rng: Rng) -> Array:
    knots = rng.standard_normal(2 + int(turns_a_second * n / SAMPLE_RATE))
    return np.interp(np.linspace(0, len(knots) - 1, n), np.arange(len(knots)), knots)


def _bursts(n: int, rng: Rng) -> Array:
    """Give the envelope of knocks, ticks or barks."""
    decay = SAMPLE_RATE * 0.005 * 2 ** rng.uniform(0, 5)
    starts = rng.integers(n, size=1 + rng.poisson(rng.uniform(0.5, 3) * n / SAMPLE_RATE))
    envelope = np.full(n, 10 ** rng.uniform(-3, -1))
    for start in starts:
        part = envelope[start : start + int(6 * decay)]
        part += rng.uniform(0.4, 1) * np.exp(-np.arange(len(part)) / decay)
    return envelope
