"""Where a recording of any length has stretches of sound, and the windows that they are cut into.

A recording comes in pieces, of which only the levels of three are held at a time. Sound is told
from the background around it, never from the loudest part, which may be another speaker.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.waveform import pauses
from boaw_mlops.waveform.pauses import FRAME

PIECE = 3000 * FRAME
"""Samples in a piece, which is longer than any rule below looks ahead or back.

The lengths below are in frames, and the levels in decibels.
"""

_FLOOR_LENGTH = 300
"""The background is the highest level that the recording stays above for so long."""
_RISE = 6
"""Above the background by this much, a frame is sound."""
_PAUSE = 60
"""A shorter pause does not end a stretch."""
_MARGIN = 20
"""A stretch begins and ends this far outside its sound, for soft consonants."""
_SMOOTHING = 11
"""A dip must last about so long to count as background, or as a place to cut."""
_PITCH_STEP, _HELD_LENGTH, _NEARBY = 50, 200, 2000
_SHORTEST, _LONGEST_CUT, _LONGEST_WHOLE = 0.6, 1.4, 2.0
"""In units of the length that windows should have."""


class _Piece(NamedTuple):
    """One value for each frame."""

    levels: Array
    pitched: Array


def find_windows(pieces: Iterable[Array], length: int) -> Iterator[tuple[int, int]]:
    """Give each window's first sample and the one after its last.

    All pieces but the last have `PIECE` samples. Long stretches are cut to about `length` samples.

    >>> tone = np.sin(np.arange(16_000) / 10)
    >>> list(find_windows([np.r_[0 * tone, tone, 0 * tone]], length=32_000))
    [(12640, 35360)]
    """
    measured = (_measure(piece) for piece in pieces if len(piece) >= FRAME)
    for start, end in _split(_marked(measured), length / FRAME):
        yield int(start) * FRAME, int(end) * FRAME


def _measure(samples: Array) -> _Piece:
    levels = pauses.frame_levels(samples)
    steps = np.array_split(samples, max(1, round(len(levels) / _PITCH_STEP)))
    telling = len(levels) >= pauses.CLICK_LENGTH and levels.max() > pauses.NOTHING
    pitched = np.array([telling and pauses.has_pitch(step) for step in steps])
    return _Piece(levels, pitched[np.arange(len(levels)) * len(steps) // len(levels)])


def _marked(pieces: Iterator[_Piece]) -> Iterator[tuple[Array, Array]]:
    """Give each piece's smoothed levels, and which of its frames lie in a stretch."""
    before = current = nothing = _Piece(np.empty(0), np.empty(0, bool))
    for after in chain(pieces, [nothing]):
        if len(current.levels):
            levels, pitched = map(np.concatenate, zip(before, current, after, strict=True))
            power = scipy.ndimage.convolve1d(10 ** (levels / 10), np.ones(_SMOOTHING) / _SMOOTHING)
            smooth = 10 * np.log10(power)
            own = slice(len(before.levels), len(levels) - len(after.levels))
            yield smooth[own], _in_stretch(_sounding(levels, smooth, pitched))[own]
        before, current = current, after


def _sounding(levels: Array, smooth: Array, pitched: Array) -> Array:
    # Unlike a running minimum, an opening follows a step in the noise at once, up or down.
    background = scipy.ndimage.grey_opening(smooth, _FLOOR_LENGTH)
    # A sustained vowel is its own background. Its pitch tells it from noise, its level from hum.
    held = scipy.ndimage.grey_opening(pitched, _HELD_LENGTH)
    held &= levels > scipy.ndimage.maximum_filter1d(levels, _NEARBY) - pauses.BACKGROUND
    return np.asarray(((levels > background + _RISE) | held) & (levels > pauses.NOTHING))


def _in_stretch(sounding: Array) -> Array:
    marks = np.zeros_like(sounding)
    for start, end in pauses.stretches(sounding, _PAUSE):
        if sounding[start:end].sum() >= pauses.CLICK_LENGTH:
            marks[max(start - _MARGIN, 0) : end + _MARGIN] = True
    return marks


def _split(pieces: Iterable[tuple[Array, Array]], length: float) -> Iterator[tuple[int, int]]:
    """Cut each stretch from its start on, so that one without an end needs no more memory."""
    earliest, latest = round(_SHORTEST * length), round(_LONGEST_CUT * length)
    offset, unfinished = 0, np.empty(0)
    for new_levels, new_marks in chain(pieces, [(np.zeros(1), np.zeros(1, bool))]):
        levels = np.r_[unfinished, new_levels]
        marks = np.r_[np.ones(len(unfinished), bool), new_marks]
        unfinished = levels[:0]
        for start, end in pauses.stretches(marks, gap=1):
            while end - start > _LONGEST_WHOLE * length:
                cut = start + earliest + levels[start + earliest : start + latest].argmin()
                yield offset + start, offset + cut
                start = cut
            if end < len(levels):
                yield offset + start, offset + end
            else:
                unfinished = levels[start:]
        offset += len(levels) - len(unfinished)
