"""Where one piece of sound ends and the next begins. Lengths are in frames, levels in decibels."""

from typing import NamedTuple

import numpy as np

from boaw_mlops.base.records import Record
from boaw_mlops.corpus.audio import MAX_SECONDS
from boaw_mlops.waveform.envelope import stretches
from boaw_mlops.waveform.sound import FRAME_RATE, Marks

STEP = 10
"""Frames between two decisions on where to cut."""
DELAY = 48
"""The most frames by which a decision comes after the end of its piece."""

_MARGIN = 8
"""A piece begins and ends this far outside its sound, for soft consonants."""
_MASKED = 30
"""A sound that rises less fades into the background, and gets twice the margin at its end."""
_LONGEST_PAUSE, _BREATH, _SHORTEST_PAUSE = 30, 10, 2
_LEAST_REST = 20
"""A cut within a sound leaves so much of it for the next piece."""
LEVEL_STEP, _LEVEL_PAUSE, _LEVEL_LENGTH = 9, 8, 15
"""Two sounds are two pieces if their levels differ by the first number, the pause between them
lasts the second, and the later sound has lasted the third."""


class Lengths(Record):
    """What the training utterances are like, in seconds."""

    usual: float
    """A long recording is cut into pieces of about this length."""
    longest: float
    """No piece has more sound."""
    pause: float = _LONGEST_PAUSE / FRAME_RATE
    """No piece has a longer pause."""
    shortest: float = 0.0
    """A piece with less sound is declined."""
    uncut: float = 0.0
    """A clip up to this length, once it is trimmed, is never cut."""

    @property
    def cuts_clips(self) -> bool:
        return self.uncut < MAX_SECONDS


UNCUT = Lengths(usual=4, longest=8, uncut=MAX_SECONDS)
"""The lengths of a model that takes every clip whole, and cuts only timelines."""


class Span(NamedTuple):
    start: int
    end: int


def whole_span(marks: Marks, lengths: Lengths) -> Span | None:
    """Give all the sound of a clip, if together it is like one training utterance."""
    if not len(runs := stretches(marks.sound, 1)):
        return None
    first, last = runs[0, 0], runs[-1, 1]
    if last - first > lengths.longest * FRAME_RATE or marks.tone[first:last].any():
        return None
    for end, start in zip(runs[:-1, 1].tolist(), runs[1:, 0].tolist(), strict=True):
        too_long = start - end > lengths.pause * FRAME_RATE
        if too_long or _level_steps(marks, Span(first, end), Span(start, last)):
            return None
    return _with_margins(marks, Span(first, last), Span(0, len(marks.sound)))


def next_span(marks: Marks, pending: int, lengths: Lengths, *, finished: bool) -> Span | None:
    """Give the first piece from the frame `pending` on, if it has ended."""
    runs = (pending + stretches(marks.sound[pending:], 1)).tolist()
    if not runs:
        return None
    now, first = len(marks.sound), runs[0][0]
    longest, pause = round(lengths.longest * FRAME_RATE), _longest_pause(lengths)
    goes_on = now - runs[-1][1] < _BREATH

    def ends_at(end: int, start: int) -> bool:
        """Whether the pause between these frames ends the piece."""
        if start - end >= pause or marks.tone[end:start].any():
            return True
        if now - end > DELAY:
            return False
        # A short pause is decided on as late as can be, so that no last word is cut off.
        if goes_on and now - end > DELAY - STEP and start - end >= _enough(end - first, lengths):
            return True
        measurable = finished or now - start >= _LEVEL_LENGTH
        return measurable and _level_steps(marks, Span(first, end), Span(start, now))

    for (_, end), (start, _) in zip(runs, [*runs[1:], (now, now)], strict=True):
        if end - first > longest:
            cut = _quietest(marks, first, longest)
            return _with_margins(marks, Span(first, cut), Span(pending, cut))
        if start < now and ends_at(end, start):
            return _with_margins(marks, Span(first, end), Span(pending, (end + start) // 2))
    if finished or now - end >= pause:
        return _with_margins(marks, Span(first, end), Span(pending, now))
    return None


def _longest_pause(lengths: Lengths) -> float:
    return min(lengths.pause * FRAME_RATE, _LONGEST_PAUSE)


def _enough(length: int, lengths: Lengths) -> float:
    """Give the pause that ends a piece of this length. The longer the piece, the less it takes."""
    seconds = [lengths.usual / 2, lengths.usual, min(lengths.longest, 2 * lengths.usual)]
    pauses = [_longest_pause(lengths), _BREATH, _SHORTEST_PAUSE]
    return float(np.interp(length / FRAME_RATE, seconds, pauses))


def _quietest(marks: Marks, first: int, longest: int) -> int:
    """Choose where to cut a sound that has grown too long, among the frames that still can be."""
    limit = first + longest - 1
    earliest = min(max(len(marks.sound) - DELAY, first + longest // 2), limit)
    latest = max(limit - min(longest // 4, _LEAST_REST), earliest)
    power = np.convolve(marks.power[earliest - 1 : latest + 2], np.ones(3), "valid")
    return earliest + int(power.argmin())


def _level_steps(marks: Marks, before: Span, after: Span) -> bool:
    """Whether a pause lies between sounds of unlike loudness, such as a cough and a sentence."""
    if after.start - before.end < _LEVEL_PAUSE:
        return False
    one, other = (marks.power[a:b][marks.sound[a:b]].mean() for a, b in (before, after))
    return bool(abs(10 * np.log10(one / other)) > LEVEL_STEP)


def _with_margins(marks: Marks, sound: Span, limits: Span) -> Span:
    """Widen a span within these limits, but not into a tone."""
    tones = np.flatnonzero(marks.tone)
    start = (tones[tones < sound.start] + 1).max(initial=max(sound.start - _MARGIN, limits.start))
    after = _MARGIN * (1 if marks.rise[sound.start : sound.end].max() > _MASKED else 2)
    end = tones[tones >= sound.end].min(initial=min(sound.end + after, limits.end))
    return Span(int(start), int(end))
