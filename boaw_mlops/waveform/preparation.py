"""What happens to every waveform before a front end gets it, in training and in prediction."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.waveform.cuts import Lengths
from boaw_mlops.waveform.envelope import Envelope
from boaw_mlops.waveform.pieces import clip_pieces

LEVEL = 0.1
"""20 dB below full scale."""
_LONGEST_PROMPT, _PROMPT_RISE = 1.5, (6, 20)
"""Seconds and decibels. What is fainter still may be the room, after the utterance itself."""


class Prepared(NamedTuple):
    """A piece as the front ends get it."""

    samples: Array
    silent: bool

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


class Preparation(Record):
    revision: ClassVar[int] = 1
    """As that of a front end."""

    trim: bool = True
    """Cut the pauses before and after the sound."""
    level: bool = True
    """Bring the sound to one loudness."""

    def pieces(self, samples: Array, lengths: Lengths) -> list[Prepared]:
        """Give the pieces of an utterance that can be judged, or else its longest one."""
        pieces = [Prepared(x, Envelope.of(x).is_silent()) for x in self._cut(samples, lengths)]
        usable = [each for each in pieces if not each.silent and each.seconds >= lengths.shortest]
        return usable or [max(pieces, key=lambda each: (not each.silent, each.seconds))]

    def apply(self, samples: Array) -> Array:
        """Prepare one piece. Silence stays as it is, so that it can still be told from sound."""
        if not (self.trim or self.level) or (envelope := Envelope.of(samples)).is_silent():
            return samples
        if self.trim:
            envelope = envelope.trimmed()
            samples = envelope.samples
        if self.level:
            samples = (samples - samples.mean()) * (LEVEL / envelope.active_level())
        return samples

    def _cut(self, samples: Array, lengths: Lengths) -> list[Array]:
        if lengths.uncut and len(whole := self.apply(samples)) <= lengths.uncut * SAMPLE_RATE:
            return [whole]
        found = [piece.samples for piece in clip_pieces(samples, lengths)] if self.trim else []
        found = found[1:] if _starts_with_prompt(found, lengths) else found
        # Where the pauses are meant to count, or no sound stands out, all of the audio is heard.
        seconds = len(samples) / SAMPLE_RATE
        count = 1 if seconds <= lengths.longest else math.ceil(seconds / lengths.usual)
        return list(map(self.apply, found or np.array_split(samples, count)))


def _starts_with_prompt(pieces: list[Array], lengths: Lengths) -> bool:
    """Whether a brief sound comes first, and is louder than the utterance that follows it."""
    if len(pieces) < 2 or len(pieces[0]) > _LONGEST_PROMPT * SAMPLE_RATE:
        return False
    first, *rest = (Envelope.of(piece).trimmed() for piece in pieces)
    louder = 20 * np.log10(first.active_level() / max(each.active_level() for each in rest))
    seconds = sum(len(each.samples) for each in rest) / SAMPLE_RATE
    return bool(_PROMPT_RISE[0] < louder < _PROMPT_RISE[1] and seconds > lengths.usual / 2)


AS_RECORDED = Preparation(trim=False, level=False)
