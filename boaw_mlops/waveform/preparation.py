"""What happens to every waveform before a front end gets it, in training and in prediction."""

from typing import ClassVar

from boaw_mlops.base.records import Array, Record
from boaw_mlops.waveform import pauses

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
        if not (self.trim or self.level) or pauses.is_silent(samples):
            return samples
        if self.trim:
            samples = pauses.trim(samples)
        if self.level:
            samples = (samples - samples.mean()) * (LEVEL / pauses.active_level(samples))
        return samples


AS_RECORDED = Preparation(trim=False, level=False)
