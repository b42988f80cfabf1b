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


class Prepared(NamedTuple):
    """A piece as the front ends get it."""

    samples: Array
    seconds: float
    """The length of its sound."""
    silent: bool
    decibels: float
    """Its level as it was recorded."""

    @property
    def facts(self) -> tuple[float, bool, float]:
        return self.seconds, self.silent, self.decibels


class Preparation(Record):
    revision: ClassVar[int] = 1
    """Raise it when the same settings start to give other samples, as for a front end."""

    trim: bool = True
    """Cut the pauses before and after the sound."""
    level: bool = True
    """Bring the sound to one loudness."""

    def pieces(self, samples: Array, lengths: Lengths) -> list[Prepared]:
        """Give the pieces of an utterance with enough sound, or else its longest one."""
        pieces = self._cut(samples, lengths)
        usable = [each for each in pieces if not each.silent and each.seconds >= lengths.shortest]
        return usable or [max(pieces, key=lambda each: (not each.silent, each.seconds))]

    def apply(self, samples: Array) -> Array:
        """Prepare one piece. Silence stays as it is, so that it can still be told from sound."""
        return self._prepared(samples, len(samples)).samples

    def _prepared(self, samples: Array, most_sound: int) -> Prepared:
        envelope = Envelope.of(samples)
        silent = envelope.is_silent()
        if self.trim and not silent:
            samples = (envelope := envelope.trimmed()).samples
        level = envelope.active_level()
        if self.level and not silent:
            samples = (samples - samples.mean()) * (LEVEL / level)
        seconds = min(len(samples), most_sound) / SAMPLE_RATE
        silent = silent or Envelope.of(samples).is_silent()
        return Prepared(samples, seconds, silent, 20 * math.log10(level))

    def _cut(self, samples: Array, lengths: Lengths) -> list[Prepared]:
        if (
            lengths.uncut
            and (whole := self._prepared(samples, len(samples))).seconds <= lengths.uncut
        ):
            return [whole]
        if self.trim and (found := clip_pieces(samples, lengths)):
            return [self._prepared(piece.samples, piece.sound) for piece in found]
        # Where the pauses are meant to count, or no sound stands out, all of the audio is used.
        seconds = len(samples) / SAMPLE_RATE
        count = 1 if seconds <= lengths.longest else math.ceil(seconds / lengths.usual)
        return [self._prepared(part, len(part)) for part in np.array_split(samples, count)]


AS_RECORDED = Preparation(trim=False, level=False)
