"""The loudness of one piece over time: its level, its exact ends, and whether it is silent.

Stored models depend on these numbers. The pieces of a recording are found in `pieces`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE

_FRAME = SAMPLE_RATE // 100
"""Samples in a frame. The lengths below are in frames, and the levels in decibels."""

INAUDIBLE = 35
"""Below the peak by this much, any frame is a pause."""
_BACKGROUND = 15
"""Below the peak by this much, a steady stretch is a pause: it is the room, or the line."""
_STEADY_LENGTH, _STEADY_RANGE = 20, 6
_GAP = 30
"""A shorter pause does not end a stretch of sound."""
_CLICK_LENGTH, _CLICK_SHARE = 15, 0.1
"""A shorter stretch, with a smaller share of the energy, is a click."""
_TICK_LENGTH = 8
"""A shorter stretch is a click whatever its energy. Alone, it is still silence."""
_KNOCK_LENGTH, _KNOCK_RISE = 15, 12
"""A knock is no longer than this, and so much louder than the voice beside it."""
NOTHING, QUIET_ROOM = -75, -50
"""Levels relative to full scale: a few steps of 16-bit audio, and the hiss of a quiet room."""


def _powers(samples: Array) -> Array:
    whole = samples if len(samples) >= _FRAME else np.pad(samples, (0, _FRAME - len(samples)))
    frames = whole[: len(whole) // _FRAME * _FRAME].reshape(-1, _FRAME)
    centred = frames - np.einsum("ij->i", frames)[:, None] / _FRAME
    return np.asarray(np.vecdot(centred, centred) / _FRAME, float)


def _levels(powers: Array) -> Array:
    """Average each frame with its neighbours."""
    padded = np.concatenate([powers[:1], powers, powers[-1:]])
    return np.asarray(10 * np.log10((padded[:-2] + powers + padded[2:]) / 3 + 1e-20))


@dataclass(frozen=True)
class Envelope:
    """A waveform with its frames' power and level, which are measured only once."""

    samples: Array
    powers: Array
    levels: Array
    """Each frame's decibels, with knocks brought down to the level of the voice."""

    @classmethod
    def of(cls, samples: Array, powers: Array | None = None) -> Self:
        powers = _powers(samples) if powers is None else powers
        return cls(samples, powers, _without_knocks(_levels(powers), samples))

    def is_silent(self) -> bool:
        """Whether there is next to nothing, or only a faint and steady background.

        >>> hiss = np.random.default_rng(0).normal(size=16_000)
        >>> [Envelope.of(gain * hiss).is_silent() for gain in (0, 0.001, 0.1)]
        [True, True, False]
        """
        peak = self.levels.max()
        audible = self.levels[self.levels > peak - INAUDIBLE]
        if peak < NOTHING or len(audible) < _TICK_LENGTH:
            return True
        return bool(
            peak < QUIET_ROOM
            and peak - np.quantile(audible, 0.2) < 1.5 * _STEADY_RANGE
            and not _is_voiced(self.samples, int(self.levels.argmax()))
        )

    def trimmed(self) -> Self:
        """Cut the pauses at both ends, with any click in them. Pauses within the sound stay."""
        found = stretches(_sounding(self.levels), _GAP)
        if len(found) > 1:
            lengths = found[:, 1] - found[:, 0]
            energy = np.diff(np.cumsum(np.r_[0, 10 ** (self.levels / 10)])[found])[:, 0]
            loud = (energy >= _CLICK_SHARE * energy.sum()) & (lengths >= _TICK_LENGTH)
            kept = found[(lengths >= _CLICK_LENGTH) | loud]
            found = kept if len(kept) else found
        start, end = found[0, 0], found[-1, 1]
        return self.of(self.samples[start * _FRAME : end * _FRAME], self.powers[start:end])

    def active_level(self) -> float:
        """Give the root mean square of the frames that are no pause."""
        return float(np.sqrt(np.mean(10 ** (self.levels[_sounding(self.levels)] / 10))))


def _is_voiced(samples: Array, frame: int) -> bool:
    """Whether the sound around a frame has pitch, and more overtones than the hum of the mains."""
    around = samples[max(0, frame - 5) * _FRAME :][: 10 * _FRAME]
    least_slope = 2 * np.pi * 150 / SAMPLE_RATE
    return bool(np.diff(around).std() > least_slope * around.std()) and _has_pitch(around)


def _without_knocks(levels: Array, samples: Array) -> Array:
    """Bring knocks down to the voice, which would otherwise pass for their background.

    Where nothing voiced lasts, the brief sound is what matters: it may be a cough.
    """
    if len(levels) <= 2 * _KNOCK_LENGTH:
        return levels
    lasting = np.sort(sliding(levels, 2 * _KNOCK_LENGTH + 1, 3))[:, _KNOCK_LENGTH]  # Medians.
    voice = lasting.max()
    if _KNOCK_RISE < levels.max() - voice < _KNOCK_RISE + INAUDIBLE:
        middles = 3 * np.argsort(lasting)[-5:] + _KNOCK_LENGTH
        if any(_is_voiced(samples, int(frame)) for frame in middles):
            return np.where(levels > voice + _KNOCK_RISE / 2, voice, levels)
    return levels


def _has_pitch(samples: Array) -> bool:
    """A sustained vowel is steady too, and may be faint. Its middle repeats at 60 to 600 Hz."""
    middle = np.diff(samples[max(0, len(samples) // 2 - 5 * _FRAME) :][: 10 * _FRAME])
    likeness = np.correlate(middle, middle, "full")[len(middle) - 1 :]
    return bool(likeness[SAMPLE_RATE // 600 : SAMPLE_RATE // 60].max() > 0.25 * likeness[0])


def _sounding(levels: Array) -> Array:
    """Mark the frames that are no pause. The gain does not matter, and the loudest is marked."""
    peak = levels.max()
    pause = levels < peak - INAUDIBLE
    if len(levels) >= _STEADY_LENGTH:
        windows = sliding(levels, _STEADY_LENGTH).T.copy()
        highest = windows.max(axis=0)
        steady = (highest - windows.min(axis=0) < _STEADY_RANGE) & (highest < peak - _BACKGROUND)
        pause |= np.convolve(steady, np.ones(_STEADY_LENGTH)) > 0
    return np.asarray(~pause)


def sliding(values: Array, length: int, hop: int = 1) -> Array:
    """Give a view of (n_windows, length), in a tenth of the time of NumPy's `sliding_window_view`.

    >>> sliding(np.arange(6), 3, hop=2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    whole, step = np.ascontiguousarray(values), values.itemsize
    shape = (len(whole) - length) // hop + 1, length
    return np.ndarray(shape, whole.dtype, whole, strides=(hop * step, step))


def stretches(marked: Array, gap: int) -> Array:
    """Give (n, 2) starts and ends of the marked runs, joined over pauses shorter than `gap`.

    >>> stretches(np.array([0, 1, 0, 1, 0, 0, 1], bool), gap=2).tolist()
    [[1, 4], [6, 7]]
    """
    padded = np.concatenate([[False], marked, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    kept = np.ones(len(edges), bool)
    kept[1:-1:2] = kept[2::2] = edges[2::2] - edges[1:-1:2] >= gap
    return edges[kept].reshape(-1, 2)
