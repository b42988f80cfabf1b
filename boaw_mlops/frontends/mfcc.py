"""Mel-frequency cepstral coefficients, the frames that the papers quantise."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from boaw_mlops.base.records import Array
from boaw_mlops.frontends import spectra
from boaw_mlops.frontends.base import BaseFrontEnd

LIFTER = 22


class Mfcc(BaseFrontEnd):
    """Frames of MFCCs 1 to `coefficients` and log energy, then the deltas of all those."""

    kind: Literal["mfcc"] = "mfcc"
    gives_frames: ClassVar[bool] = True
    coefficients: Annotated[int, Field(ge=1, lt=spectra.BANDS)] = 12
    deltas: bool = True

    @property
    def has_deltas(self) -> bool:
        return self.deltas

    def extract(self, samples: Array) -> Array:
        return self.extract_from(spectra.Analysis(samples))

    def extract_from(self, analysis: spectra.Analysis) -> Array:
        static = np.concatenate([self._static(block) for block in analysis.blocks()])
        return np.hstack([static, spectra.deltas(static)]) if self.deltas else static

    def _static(self, block: spectra.Block) -> Array:
        cepstra = spectra.cepstra(block.log_bands, self.coefficients)
        # HTK's liftering, without which the first coefficients rule distances between raw frames.
        orders = np.arange(1, self.coefficients + 1, dtype=np.float32)
        lifter = 1 + LIFTER / 2 * np.sin(np.pi * orders / LIFTER)
        return np.column_stack([cepstra * lifter, block.log_energy])
