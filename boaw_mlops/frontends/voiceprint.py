"""A summary of an utterance that tells voices apart, for `learning.speakers`."""

from typing import Literal

import numpy as np

from boaw_mlops.frontends import spectra
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.records import Array

BANDS = 64
COEFFICIENTS = 40


class Voiceprint(BaseFrontEnd):
    """One row: the mean and deviation of detailed cepstra."""

    kind: Literal["voiceprint"] = "voiceprint"

    @property
    def gives_frames(self) -> bool:
        return False

    def extract(self, samples: Array) -> Array:
        frames = np.concatenate([_cepstra(block) for block in spectra.window_blocks(samples)])
        return np.concatenate([frames.mean(axis=0), frames.std(axis=0)])[None]


def _cepstra(windows: Array) -> Array:
    bands = spectra.magnitudes(windows) ** 2 @ spectra.mel_filters(BANDS)
    return spectra.cepstra(spectra.log_power(bands), COEFFICIENTS)
