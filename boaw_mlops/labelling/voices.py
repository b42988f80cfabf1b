"""Which clips are no voice, told by their embeddings as a model's gate tells it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.model.screening import Familiarity
from boaw_mlops.waveform.degradations import other_sound

FEWEST_VOICES = 8
_OTHER_SOUNDS = 64
_LEEWAY = 0.1
"""A clip with pitch must be this much stranger, since a lost voice costs more than a skip."""


def other_sounds() -> Iterator[Array]:
    for seed in range(_OTHER_SOUNDS):
        yield other_sound(np.random.default_rng(seed)).astype(np.float32)


@dataclass(frozen=True)
class VoiceGate:
    familiarity: Familiarity

    @classmethod
    def fit(cls, voiced: Array, other: Array) -> Self:
        """Learn from clips with pitch, but for those, such as barks, that lie nearer to `other`."""
        deviation = np.sqrt(voiced.var(axis=0) + other.var(axis=0)) + 1e-6
        centres = (np.median(each, axis=0) for each in (voiced, other))
        to_voiced, to_other = (np.abs((voiced - c) / deviation).sum(axis=1) for c in centres)
        voices = voiced[to_voiced - to_other <= max(np.median(to_voiced - to_other), 0)]
        return cls(Familiarity.fit(voices, other))

    def passes(self, vectors: Array, voiced: Array) -> Array:
        limits = self.familiarity.threshold + _LEEWAY * voiced
        return np.asarray(self.familiarity.strangeness(vectors) <= limits)
