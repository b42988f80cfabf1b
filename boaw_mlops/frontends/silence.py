"""Whether an utterance is silent, as a front end, so that the answer is cached with the rest."""

from typing import ClassVar, Literal

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.waveform.pauses import Envelope


class Silence(BaseFrontEnd):
    """One row of one number: 1 for silence, else 0."""

    kind: Literal["silence"] = "silence"
    gives_frames: ClassVar[bool] = False

    def extract(self, samples: Array) -> Array:
        return np.array([[Envelope.of(samples).is_silent()]], np.float32)
