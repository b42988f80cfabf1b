"""Where a waveform holds sound, and where only a pause.

Only energy decides, because a detector of speech would drop coughs, snores and sustained vowels.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE

FRAME = SAMPLE_RATE // 100
"""Samples in a frame. The lengths below are in frames, and the levels in decibels."""

_INAUDIBLE = 35
"""Below the peak by this much, any frame is a pause."""
BACKGROUND = 15
"""Below the peak by this much, a steady stretch is a pause: it is the room, or the line."""
_STEADY_LENGTH, _STEADY_RANGE = 20, 6
_GAP = 30
"""A shorter pause does not end a stretch of sound."""
CLICK_LENGTH, _CLICK_SHARE = 15, 0.1
"""A shorter stretch, with a smaller share of the energy, is a click."""
_TICK_LENGTH = 8
"""A shorter stretch is a click whatever its energy. Alone, it is still silence."""
_KNOCK_LENGTH, _KNOCK_RISE = 15, 12
"""A knock is no longer than this, and so much louder than the voice beside it."""
NOTHING, _FAINT = -75, -50
"""Of full scale. The first is a few steps of 16-bit audio, and the second a quiet room's hiss."""


def frame_levels(samples: Array) -> Array:
    """Give each frame's level, averaged with its neighbours' and without any offset."""
    whole = np.pad(samples, (0, max(0, FRAME - len(samples))))
    power = whole[: len(whole) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1).astype(float)
    smooth = sliding_window_view(np.pad(power, 1, "edge"), 3).mean(axis=1)
    return np.asarray(10 * np.log10(smooth + 1e-20))


def is_silent(samples: Array) -> bool:
    """Whether there is next to nothing, or only a faint and steady background.

    >>> hiss = np.random.default_rng(0).normal(size=16_000)
    >>> is_silent(0 * hiss), is_silent(0.001 * hiss), is_silent(0.1 * hiss)
    (True, True, False)
    """
    levels = _levels_without_knocks(samples)
    if (peak := levels.max()) < NOTHING or np.sum(levels > peak - _INAUDIBLE) < _TICK_LENGTH:
        return True
    steady = peak - np.quantile(levels[levels > peak - _INAUDIBLE], 0.2) < 1.5 * _STEADY_RANGE
    return bool(peak < _FAINT and steady and not _is_voiced(samples, int(levels.argmax())))


def _is_voiced(samples: Array, frame: int) -> bool:
    """Whether the sound around a frame has pitch, and more overtones than the hum of the mains."""
    around = samples[max(0, frame - 5) * FRAME :][: 10 * FRAME]
    least_slope = 2 * np.pi * 150 / SAMPLE_RATE
    return bool(np.diff(around).std() > least_slope * around.std()) and has_pitch(around)


def _levels_without_knocks(samples: Array) -> Array:
    """Bring knocks down to the voice, which would otherwise pass for their background.

    Where nothing voiced lasts, the brief sound is what matters: it may be a cough.
    """
    levels = frame_levels(samples)
    if len(levels) <= 2 * _KNOCK_LENGTH:
        return levels
    lasting = np.median(sliding_window_view(levels, 2 * _KNOCK_LENGTH + 1)[::3], axis=1)
    voice = lasting.max()
    if _KNOCK_RISE < levels.max() - voice < _KNOCK_RISE + _INAUDIBLE:
        middles = 3 * np.argsort(lasting)[-5:] + _KNOCK_LENGTH
        if any(_is_voiced(samples, int(frame)) for frame in middles):
            return np.where(levels > voice + _KNOCK_RISE / 2, voice, levels)
    return levels


def has_pitch(samples: Array) -> bool:
    """A sustained vowel is steady too, and may be faint. Its middle repeats at 60 to 600 Hz."""
    middle = np.diff(samples[max(0, len(samples) // 2 - 5 * FRAME) :][: 10 * FRAME])
    likeness = np.correlate(middle, middle, "full")[len(middle) - 1 :]
    return bool(likeness[SAMPLE_RATE // 600 : SAMPLE_RATE // 60].max() > 0.25 * likeness[0])


def sounding(levels: Array) -> Array:
    """Mark the frames that are no pause. The gain does not matter, and the loudest is marked."""
    peak = levels.max()
    pause = levels < peak - _INAUDIBLE
    if len(levels) >= _STEADY_LENGTH:
        windows = sliding_window_view(levels, _STEADY_LENGTH)
        highest = windows.max(axis=1)
        steady = (highest - windows.min(axis=1) < _STEADY_RANGE) & (highest < peak - BACKGROUND)
        pause |= np.convolve(steady, np.ones(_STEADY_LENGTH)) > 0
    return np.asarray(~pause)


def stretches(marked: Array, gap: int) -> Array:
    """Give (n, 2) starts and ends of the marked runs, joined over pauses shorter than `gap`.

    >>> stretches(np.array([0, 1, 0, 1, 0, 0, 1], bool), gap=2).tolist()
    [[1, 4], [6, 7]]
    """
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    short = np.flatnonzero(edges[2::2] - edges[1:-1:2] < gap)
    return np.delete(edges, [2 * short + 1, 2 * short + 2]).reshape(-1, 2)


def trim(samples: Array) -> Array:
    """Cut the pauses at both ends, with any click in them. Pauses within the sound stay."""
    levels = _levels_without_knocks(samples)
    found = stretches(sounding(levels), _GAP)
    lengths = found[:, 1] - found[:, 0]
    energy = np.diff(np.cumsum(np.r_[0, 10 ** (levels / 10)])[found])[:, 0]
    loud = (energy >= _CLICK_SHARE * energy.sum()) & (lengths >= _TICK_LENGTH)
    kept = found[(lengths >= CLICK_LENGTH) | loud]
    kept = kept if len(kept) else found
    return samples[kept[0, 0] * FRAME : kept[-1, 1] * FRAME]


def active_level(samples: Array) -> float:
    """Give the root mean square of the frames that are no pause."""
    levels = _levels_without_knocks(samples)
    return float(np.sqrt(np.mean(10 ** (levels[sounding(levels)] / 10))))
