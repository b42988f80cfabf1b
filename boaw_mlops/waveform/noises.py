"""Generated sounds and rooms, so that degrading audio needs no data."""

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
    source = _pitched(n, rng) if rng.random() < 0.25 else rng.standard_normal(n)
    sound = coloured(source, rng.uniform(-6, 1), 6, rng)
    shape = rng.random()
    if shape < 0.25:
        sound *= 10 ** (rng.uniform(2, 8) / 20 * _wander(n, rng.uniform(0.5, 20), rng))
    elif shape < 0.55:
        sound *= _bursts(n, rng)
    return np.resize(sound, length)


def calls(length: int, rng: Rng) -> Array:
    """Give barks or yelps: brief, rough cries whose pitch rises and falls, with silence between."""
    pitch, roughness = 250 * 2 ** rng.uniform(0, 2), rng.uniform(0, 0.5)
    n = int(rng.uniform(0.1, 0.35) * SAMPLE_RATE)
    arc, sound = np.sin(np.pi * np.linspace(0, 1, n) ** 0.6), np.zeros(length)
    count = 1 + rng.poisson(rng.uniform(0.3, 2) * length / SAMPLE_RATE)
    for start in rng.integers(max(1, length - n), size=count):
        octaves = rng.uniform(0.1, 0.7) * (arc - 1) + 0.3 * roughness * _wander(n, 200, rng)
        phase = 2 * np.pi * np.cumsum(pitch * 2**octaves) / SAMPLE_RATE
        cry = sum(np.sin(k * phase) for k in range(1, 8)) + rng.normal(0, 3 * roughness, n)
        sound[start : start + n] += (arc**2 * cry)[: length - start]
    return coloured(sound, rng.uniform(-6, 0), 8, rng)


def room(rng: Rng) -> Array:
    """Give an impulse response: the direct sound, then noise whose treble dies away first."""
    seconds = rng.uniform(0.15, 0.9)
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    full = rng.standard_normal(len(time))
    bass = np.convolve(full, np.hanning(9) / 4, "same")
    decay = 1000 ** (-time / seconds)
    tail = bass * decay + (full - bass) * decay ** rng.uniform(1, 2.5)
    tail[: rng.integers(16, 240)] = 0
    tail *= 10 ** (rng.uniform(-10, 10) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return np.asarray(tail)


def coloured(samples: Array, slope: float, ripple: float, rng: Rng) -> Array:
    """Tilt the spectrum by `slope` dB an octave, and add random bumps of about `ripple` dB."""
    size = scipy.fft.next_fast_len(len(samples) + 256, real=True)
    octaves = np.log2(np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), 62.5) / 1000)
    knots = np.linspace(-4, 3, 11)
    decibels = np.interp(octaves, knots, slope * knots + rng.normal(0, ripple, len(knots)))
    spectrum = scipy.fft.rfft(samples, size) * 10 ** (decibels / 20)
    return np.asarray(scipy.fft.irfft(spectrum, size)[: len(samples)])


def _pitched(n: int, rng: Rng) -> Array:
    """A hum, an engine, an alarm or an animal: harmonics of a pitch that may waver."""
    pitch = 50 * 2 ** (rng.uniform(0, 4.5) + rng.choice([0, 0.05, 0.3]) * _wander(n, 6, rng))
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    harmonics = range(1, 1 + int(np.clip(SAMPLE_RATE / 2 / pitch.max(), 1, 12)))
    return np.asarray(sum(np.sin(k * phase) for k in harmonics) + rng.normal(0, rng.random(), n))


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
