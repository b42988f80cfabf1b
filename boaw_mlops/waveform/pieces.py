"""A recording of any length, cut into pieces of sound that are like the training utterances.

The audio is read once, and a piece is given within a second of its end. Decisions are made at fixed
times, so the sizes of the packets change nothing. Lengths are in frames, and levels in decibels.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array, Record
from boaw_mlops.corpus.audio import MAX_SECONDS
from boaw_mlops.waveform.envelope import Envelope, stretches
from boaw_mlops.waveform.sound import FRAME, FRAME_RATE, OVERLAP, Marks, Spectrum, mark, mark_clip

PACKET = 1500 * FRAME
"""The most samples that are analysed at once."""

_STEP = 10
"""Between two decisions."""
_DELAY = 48
"""The most by which a decision comes after the end of its piece."""
_MEMORY = 150
"""The background is learnt from so much before the next piece, and from all that has come since."""
_MARGIN = 7
"""A piece begins and ends this far outside its sound, for soft consonants."""
_LONGEST_PAUSE, _BREATH, _SHORTEST_PAUSE = 30, 10, 2
_LEAST_REST = 20
_CLEAR, _HELD_SHARE = 18, 0.8
"""With less contrast, soft speech gets lost. A held voice has none, and is clear all the same."""
_LEVEL_STEP, _LEVEL_PAUSE, _LEVEL_LENGTH = 9, 8, 15
"""Sounds that differ so much across such a pause are two pieces, once so much has been heard."""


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
    """A clip that is no longer once it is trimmed is heard whole, whatever it holds."""

    @property
    def cuts_clips(self) -> bool:
        return self.uncut < MAX_SECONDS


UNCUT = Lengths(usual=4, longest=8, uncut=MAX_SECONDS)
"""For a model that hears every clip whole, and cuts only timelines."""


class Piece(NamedTuple):
    start: int
    """In samples, from the start of the recording."""
    samples: Array
    clear: bool = True
    """Whether its sound could be told from the background."""

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


def find_pieces(
    packets: Iterable[Array], lengths: Lengths, loudest: Array | float = -np.inf
) -> Iterator[Piece]:
    """Give the pieces of a recording that comes in packets of any size.

    >>> vowel = np.sin(np.arange(16_000) / 20)
    >>> (piece,) = find_pieces([0 * vowel, vowel, 0 * vowel], Lengths(usual=1, longest=2))
    >>> piece.start, piece.end
    (13440, 34560)
    """
    finder = Finder(lengths, loudest)
    for packet in packets:
        for start in interruptible(range(0, len(packet), PACKET)):
            yield from finder.feed(packet[start : start + PACKET])
    yield from finder.finish()


def clip_pieces(samples: Array, lengths: Lengths) -> Iterable[Piece]:
    """As `find_pieces`, but a clip whose sound is like one training utterance stays whole."""
    marks = mark_clip(samples[:PACKET])
    if len(samples) > PACKET or not (span := _whole_span(marks, lengths)):
        return find_pieces([samples], lengths, marks.loudest)
    return [
        Piece(span[0] * FRAME, samples[span[0] * FRAME : span[1] * FRAME], _is_clear(marks, *span))
    ]


def _whole_span(marks: Marks, lengths: Lengths) -> tuple[int, int] | None:
    if not len(runs := stretches(marks.sound, 1)):
        return None
    first, last = runs[0, 0], runs[-1, 1]
    if last - first > lengths.longest * FRAME_RATE or marks.tone[first:last].any():
        return None
    for end, start in zip(runs[:-1, 1].tolist(), runs[1:, 0].tolist(), strict=True):
        if start - end > lengths.pause * FRAME_RATE or _level_steps(marks, first, end, start, last):
            return None
    return _with_margins(marks, first, last, 0, len(marks.sound))


def _is_clear(marks: Marks, start: int, end: int) -> bool:
    return bool(marks.contrast > _CLEAR or marks.voiced[start:end].mean() > _HELD_SHARE)


class Finder:
    """Holds the audio since the last piece, and the spectrum of a few seconds more."""

    def __init__(self, lengths: Lengths, loudest: Array | float = -np.inf) -> None:
        """`loudest` is that of `Marks`, if some of what is to come is known."""
        self._lengths, self._loudest = lengths, loudest
        self._samples = np.zeros(OVERLAP, np.float32)
        """From `OVERLAP` before the frame `_first`."""
        self._spectrum = Spectrum.of(np.zeros(2 * FRAME, np.float32)).take(slice(0))
        self._first = self._pending = self._now = 0
        """Frames: where the spectrum starts, where a piece may start, and the last decision."""

    def feed(self, packet: Array) -> list[Piece]:
        self._samples = np.concatenate([self._samples, packet], dtype=np.float32)
        known, pieces = self._analyse(self._samples), []
        while self._now + _STEP <= known:
            self._now += _STEP
            pieces += self._decide(finished=False)
        return pieces

    def finish(self) -> list[Piece]:
        length = len(self._samples) - OVERLAP
        self._now = self._analyse(np.pad(self._samples, (0, OVERLAP + -length % FRAME)))
        return self._decide(finished=True) if self._now > self._pending else []

    def _analyse(self, samples: Array) -> int:
        """Extend the spectrum, and give the frame at which it ends."""
        if len(new := samples[len(self._spectrum.bands) * FRAME :]) >= 2 * FRAME:
            both = zip(self._spectrum, Spectrum.of(new), strict=True)
            self._spectrum = Spectrum(*map(np.concatenate, both))
        return self._first + len(self._spectrum.bands)

    def _decide(self, *, finished: bool) -> list[Piece]:
        now, pending = self._now - self._first, self._pending - self._first
        marks, pieces = mark(self._spectrum.take(slice(now)), self._loudest), []
        while (span := _next_span(marks, pending, self._lengths, finished=finished)) is not None:
            start, pending = span
            samples = self._samples[OVERLAP:][start * FRAME : pending * FRAME].copy()
            if not Envelope.of(samples).is_silent():
                pieces.append(
                    Piece((self._first + start) * FRAME, samples, _is_clear(marks, *span))
                )
        if not marks.sound[pending:].any():
            pending = max(pending, now - _DELAY)
        forgotten = max(0, pending - _MEMORY)
        self._pending, self._loudest = self._first + pending, marks.loudest
        self._first, self._spectrum = (
            self._first + forgotten,
            self._spectrum.take(slice(forgotten, None)),
        )
        self._samples = self._samples[forgotten * FRAME :]
        return pieces


def _next_span(
    marks: Marks, pending: int, lengths: Lengths, *, finished: bool
) -> tuple[int, int] | None:
    """Give the first piece from the frame `pending` on, if it has ended."""
    runs = (pending + stretches(marks.sound[pending:], 1)).tolist()
    if not runs:
        return None
    now, first = len(marks.sound), runs[0][0]
    longest, pause = round(lengths.longest * FRAME_RATE), _longest_pause(lengths)
    for (_, end), (start, _) in zip(runs, [*runs[1:], (now, now)], strict=True):
        if end - first > longest:
            return _with_margins(
                marks, first, cut := _quietest(marks, first, longest), pending, cut
            )
        if start == now and (finished or now - end >= pause):
            return _with_margins(marks, first, end, pending, now)
        # A piece of the usual length ends at a short pause too, but not just before its last word.
        goes_on = now - end >= _DELAY - _STEP and now - runs[-1][1] < _BREATH
        if start < now and (
            start - end >= (_enough(end - first, lengths) if goes_on else pause)
            or marks.tone[end:start].any()
            or (
                (finished or now - start >= _LEVEL_LENGTH)
                and _level_steps(marks, first, end, start, now)
            )
        ):
            return _with_margins(marks, first, end, pending, (end + start) // 2)
    return None


def _longest_pause(lengths: Lengths) -> float:
    return min(lengths.pause * FRAME_RATE, _LONGEST_PAUSE)


def _enough(length: int, lengths: Lengths) -> float:
    """Give the pause that ends a piece of this length."""
    steps = np.array([0.5, 1, min(lengths.longest / lengths.usual, 2)]) * lengths.usual * FRAME_RATE
    return float(np.interp(length, steps, [_longest_pause(lengths), _BREATH, _SHORTEST_PAUSE]))


def _quietest(marks: Marks, first: int, longest: int) -> int:
    """Choose where to cut a sound that has grown too long, among the frames that still can be."""
    earliest = max(len(marks.sound) - _DELAY, first + longest // 2)
    latest = first + longest - 1
    latest = max(latest - min(longest // 4, _LEAST_REST), min(earliest, latest))
    earliest = min(earliest, latest)
    power = np.convolve(marks.power[earliest - 1 : latest + 2], np.ones(3), "valid")
    return earliest + int(power.argmin())


def _level_steps(marks: Marks, first: int, end: int, start: int, last: int) -> bool:
    """Whether a pause lies between sounds of unlike loudness, such as a cough and a sentence."""
    if start - end < _LEVEL_PAUSE:
        return False
    before, after = (marks.power[a:b][marks.sound[a:b]] for a, b in ((first, end), (start, last)))
    return bool(abs(10 * np.log10(before.mean() / after.mean())) > _LEVEL_STEP)


def _with_margins(
    marks: Marks, first: int, last: int, lowest: int, highest: int
) -> tuple[int, int]:
    """Widen a span within these limits, but not into a tone."""
    tones = np.flatnonzero(marks.tone)
    start = (tones[tones < first] + 1).max(initial=max(first - _MARGIN, lowest))
    return int(start), int(tones[tones >= last].min(initial=min(last + _MARGIN, highest)))
