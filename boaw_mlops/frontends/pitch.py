"""Fundamental frequency and voicing by normalised autocorrelation, as in Boersma (1993)."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.frontends import spectra
from boaw_mlops.waveform.envelope import sliding

LOWEST_HZ, HIGHEST_HZ = 62.5, 600
DECIMATION = 4
"""Pitch lies in the low harmonics, so it is sought at a quarter of the rate and of the cost."""
WINDOW = 192
"""Counted in decimated samples: 48 ms, or three of the longest periods."""
FFT_SIZE = 256
LAG_RATE = 2 * SAMPLE_RATE // DECIMATION
"""Lags a second. Twice the decimated rate, so that a parabola fits the peaks of high voices."""
OCTAVE_COST = 0.04
"""Favours a period over its multiples, which correlate just as well."""
VOICING_THRESHOLD = 0.6
SILENCE_THRESHOLD = 1e-3
"""Periodic sound with less than this share of the loudest frame's power is taken for hum."""


class Pitch(NamedTuple):
    """One value for each frame of `spectra.window_blocks`."""

    hertz: Array
    """Meaningless where not `voiced`."""
    strength: Array
    """The autocorrelation at one period, from 0 to 1."""
    voiced: Array


def track_pitch(samples: Array) -> Pitch:
    blocks = spectra.window_blocks(_decimate(samples), WINDOW, spectra.HOP // DECIMATION)
    hertz, strength, power = np.hstack([_best_periods(block) for block in blocks])
    voiced = (strength > VOICING_THRESHOLD) & (power > SILENCE_THRESHOLD * power.max())
    return Pitch(hertz, strength, voiced)


def _decimate(samples: Array) -> Array:
    """Low-pass and thin out, with padding that centres our windows on those of the spectra."""
    taps = spectra.hann(4 * DECIMATION)
    margin = WINDOW * DECIMATION - spectra.WINDOW + len(taps) - DECIMATION
    padding = np.zeros(margin // 2, samples.dtype)
    windows = sliding(np.concatenate([padding, samples, padding]), len(taps), DECIMATION)
    return np.asarray(np.einsum("ij,j->i", windows, taps))


@cache
def _to_lags() -> Array:
    """Give the matrix from a power spectrum to the autocorrelation.

    It also undoes the factor by which the Hann window alone shrinks each lag.
    """
    bins = np.eye(FFT_SIZE // 2 + 1)
    inverse = scipy.fft.irfft(bins, 2 * FFT_SIZE)[:, : int(LAG_RATE / LOWEST_HZ) + 1]
    taper = _power(np.ones((1, WINDOW), np.float32))[0] @ inverse
    return np.asarray(inverse * (taper[0] / taper), np.float32)


def _power(windows: Array) -> Array:
    return spectra.magnitudes(windows, FFT_SIZE) ** 2


def _best_periods(windows: Array) -> Array:
    """Give frequency, strength and power as (3, n_frames)."""
    correlation = _power(windows - windows.mean(axis=1, keepdims=True)) @ _to_lags()
    power = correlation[:, 0] + spectra.FLOOR
    shortest = int(LAG_RATE / HIGHEST_HZ)
    curve = correlation[:, shortest - 1 :] / power[:, None]
    before, here, after = curve[:, :-2], curve[:, 1:-1], curve[:, 2:]
    lags = np.arange(shortest, shortest + here.shape[1], dtype=np.float32)
    heights = here * ((here > before) & (here >= after))
    best = np.argmax(heights - OCTAVE_COST * np.log2(lags), axis=1)

    frames = np.arange(len(windows))
    before, here, after = before[frames, best], here[frames, best], after[frames, best]
    offset = (after - before) / (2 * np.maximum(2 * here - before - after, 1e-6))
    hertz = LAG_RATE / (lags[best] + offset.clip(-0.5, 0.5))
    return np.stack([hertz, heights[frames, best].clip(0, 1), power])
