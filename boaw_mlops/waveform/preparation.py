"""What happens to every waveform before a front end gets it, in training and in prediction."""

from typing import ClassVar

from boaw_mlops.base.records import Array, Record
from boaw_mlops.waveform.pauses import Envelope

LEVEL = 0.1
"""20 dB below full scale."""


class Preparation(Record):
    revision: ClassVar[int] = 1
    """As that of a front end."""

    trim: bool = True
    """Cut the pauses before and after the sound."""
    level: bool = True
    """Bring the sound to one loudness."""

    def apply(self, samples: Array) -> Array:
        """Silence stays as it is, so that it can still be told from sound."""
        if not (self.trim or self.level) or (envelope := Envelope.of(samples)).is_silent():
            return samples
        if self.trim:
            envelope = envelope.trimmed()
            samples = envelope.samples
        if self.level:
            samples = (samples - samples.mean()) * (LEVEL / envelope.active_level())
        return samples


AS_RECORDED = Preparation(trim=False, level=False)
