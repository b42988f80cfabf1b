"""A summary of an utterance that tells voices apart, for `learning.speakers`."""

from typing import ClassVar, Literal

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.frontends import spectra
from boaw_mlops.frontends.base import BaseFrontEnd

BANDS = 64
COEFFICIENTS = 30


class Voiceprint(BaseFrontEnd):
    """One row: the mean cepstrum of the louder half of the frames, then that of the softer half.

    The first is mostly vowels, and the second consonants and the room. Level and pitch are left
    out, because they follow emotion.
    """

    kind: Literal["voiceprint"] = "voiceprint"
    gives_frames: ClassVar[bool] = False

    def extract(self, samples: Array) -> Array:
        blocks = list(spectra.window_blocks(samples))
        energy = np.concatenate([spectra.log_energy(windows) for windows in blocks])
        cepstra = np.concatenate([_cepstra(windows) for windows in blocks])
        ordered = cepstra[np.argsort(energy, kind="stable")]
        middle = len(ordered) // 2
        return np.hstack([ordered[middle:].mean(axis=0), ordered[: middle + 1].mean(axis=0)])[None]


def _cepstra(windows: Array) -> Array:
    bands = spectra.magnitudes(windows) ** 2 @ spectra.mel_filters(BANDS)
    return spectra.cepstra(spectra.log_power(bands), COEFFICIENTS)
