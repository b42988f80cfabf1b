"""A recording of any length, cut into pieces of sound that are like the training utterances.

The audio is read once, and a piece is given within a second of its end. Decisions are made at fixed
times, so the sizes of the packets change nothing.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.waveform.cuts import DELAY, LEVEL_STEP, STEP, Lengths, Span, next_span, whole_span
from boaw_mlops.waveform.envelope import NOTHING, Envelope
from boaw_mlops.waveform.sound import FRAME, OVERLAP, Marks, Spectrum, mark, mark_clip

PACKET = 1500 * FRAME
"""The most samples that are analysed at once."""

_MEMORY = 150
"""Frames before the next piece. The background is learnt from them, and from all that follow."""
_LEAST_POWER = 10 ** (NOTHING / 10)
_CLEAR, _HELD_SHARE = 18, 0.8
"""A piece is clear if it rises by so many decibels, or if this share of it is voiced."""


class Piece(NamedTuple):
    start: int
    """The number of samples from the start of the recording."""
    samples: Array
    sound: int
    """Samples from the start of its sound to the end, without the margins."""
    audible: slice
    """The part of `samples` with the sound, and whatever in the margins is above background."""
    clear: bool
    """Whether its sound could be told from the background."""

    @property
    def end(self) -> int:
        return self.start + len(self.samples)

    def cropped(self) -> Self:
        """Leave out margins of mere hum or noise, which a model would take for hesitation."""
        start, samples = self.start + self.audible.start, self.samples[self.audible]
        return self._replace(start=start, samples=samples, audible=slice(0, len(samples)))


def find_pieces(
    packets: Iterable[Array], lengths: Lengths, loudest: Array | float = -np.inf
) -> Iterator[Piece]:
    """Give the pieces of a recording that comes in packets of any size.

    >>> vowel = np.sin(np.arange(16_000) / 20)
    >>> (piece,) = find_pieces([0 * vowel, vowel, 0 * vowel], Lengths(usual=1, longest=2))
    >>> piece.start, piece.end
    (13120, 34880)
    """
    finder = Finder(lengths, loudest)
    for packet in packets:
        for start in interruptible(range(0, len(packet), PACKET)):
            yield from finder.feed(packet[start : start + PACKET])
    yield from finder.finish()


def clip_pieces(samples: Array, lengths: Lengths) -> list[Piece]:
    """Like `find_pieces`, but a clip whose sound is like one training utterance stays whole."""
    marks = mark_clip(samples[:PACKET])
    if len(samples) <= PACKET and (span := whole_span(marks, lengths)):
        return [_piece(samples, 0, marks, span).cropped()]
    found = find_pieces([samples], lengths, marks.loudest)
    return _joined(map(Piece.cropped, found), samples, lengths)


def _joined(pieces: Iterable[Piece], samples: Array, lengths: Lengths) -> list[Piece]:
    """Put back the pauses that the training utterances have, for which a finder cannot wait."""
    joined: list[Piece] = []
    for piece in pieces:
        if joined and _belong_together(last := joined[-1], piece, lengths):
            both, sound = samples[last.start : piece.end], last.sound + piece.end - last.end
            joined[-1] = Piece(last.start, both, sound, slice(0, len(both)), last.clear)
        else:
            joined.append(piece)
    return joined


def _belong_together(first: Piece, second: Piece, lengths: Lengths) -> bool:
    alone, together = np.array([first.sound, first.sound + second.end - first.end]) / SAMPLE_RATE
    pause = together - alone - second.sound / SAMPLE_RATE
    nearer = together - lengths.usual < lengths.usual - alone
    if not (nearer and together <= lengths.longest and pause <= lengths.pause):
        return False
    one, other = (Envelope.of(piece.samples).active_level() for piece in (first, second))
    return bool(abs(20 * np.log10(one / other)) < LEVEL_STEP)


def _piece(samples: Array, first: int, marks: Marks, span: Span) -> Piece:
    """`samples` and `marks` begin at the recording's frame `first`."""
    start, end = span
    sound = int(np.ptp(np.flatnonzero(marks.sound[start:end])) + 1)
    frames = np.flatnonzero(marks.audible(start, end)).tolist()
    audible = slice(max(frames[0] - 1, 0) * FRAME, (frames[-1] + 2) * FRAME)
    clear = marks.rise[start:end].max() > _CLEAR or marks.voiced[start:end].mean() > _HELD_SHARE
    own = samples[start * FRAME : end * FRAME].copy()
    return Piece((first + start) * FRAME, own, sound * FRAME, audible, bool(clear))


class Finder:
    """Holds the audio since the last piece, and the spectrum of a few seconds more."""

    def __init__(self, lengths: Lengths, loudest: Array | float = -np.inf) -> None:
        """`loudest` is that of `Marks`, if some of what is to come is known."""
        self._lengths, self._loudest = lengths, loudest
        self._samples = np.zeros(OVERLAP, np.float32)
        """They begin `OVERLAP` samples before the frame `_first`."""
        self._spectrum = Spectrum.of(np.zeros(2 * FRAME, np.float32)).take(slice(0))
        self._first = self._pending = self._now = 0
        """Frames: where the spectrum starts, where a piece may start, and the last decision."""

    def feed(self, packet: Array) -> list[Piece]:
        self._samples = np.concatenate([self._samples, packet], dtype=np.float32)
        known, pieces = self._analyse(self._samples), []
        while self._now + STEP <= known:
            self._now += STEP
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
        if self._spectrum.bands[pending:now].sum(axis=1).max() < _LEAST_POWER:  # It saves time.
            self._wait_from(max(pending, now - DELAY))
            return []
        marks, pieces = mark(self._spectrum.take(slice(now)), self._loudest), []
        while span := next_span(marks, pending, self._lengths, finished=finished):
            # What has come since can turn old sound into a pause, but the past cannot be cut.
            pending = max(span.end, now - DELAY)
            piece = _piece(self._samples[OVERLAP:], self._first, marks, Span(span.start, pending))
            pieces += [] if Envelope.of(piece.samples).is_silent() else [piece]
        if not marks.sound[pending:].any():
            pending = max(pending, now - DELAY)
        self._loudest = marks.loudest
        self._wait_from(pending)
        return pieces

    def _wait_from(self, pending: int) -> None:
        """Let the next piece start at this frame of the spectrum, and forget what is long past."""
        frames = max(0, pending - _MEMORY)
        self._pending, self._first = self._first + pending, self._first + frames
        self._spectrum = self._spectrum.take(slice(frames, None))
        self._samples = self._samples[frames * FRAME :]
