"""A ComParE-like summary of an utterance that needs no openSMILE."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.frontends import spectra
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.pitch import Pitch, track_pitch
from boaw_mlops.frontends.statistics import statistics

COEFFICIENTS = 14
ROLL_OFFS = (0.25, 0.5, 0.75, 0.9)
REFERENCE_HZ = 160
"""Pitch is in octaves from here, which is also the pitch of an utterance without a voiced frame."""


class Functionals(BaseFrontEnd):
    """One row of 1,836 numbers: 17 `statistics` of the 54 `descriptors` and of their deltas."""

    kind: Literal["functionals"] = "functionals"
    gives_frames: ClassVar[bool] = False

    def extract(self, samples: Array) -> Array:
        return self.extract_from(spectra.Analysis(samples))

    def extract_from(self, analysis: spectra.Analysis) -> Array:
        frames = descriptors(analysis)
        return statistics(np.hstack([frames, spectra.deltas(frames)]))[None]


def descriptors(analysis: spectra.Analysis) -> Array:
    """Give float32 (n_frames, 54).

    The columns are 14 MFCCs, 26 log mel bands less their mean, log energy, loudness, the spectrum's
    centroid, spread, entropy, four roll-offs and flux, the zero-crossing rate, pitch, voicing
    strength, and whether the frame is voiced.
    """
    spectral = np.concatenate(list(_spectral_blocks(analysis)), dtype=np.float32)
    pitch = track_pitch(analysis.samples)
    return np.column_stack([spectral, _contour(pitch), pitch.strength, pitch.voiced])


def _spectral_blocks(analysis: spectra.Analysis) -> Iterator[Array]:
    previous = None
    for windows, power, bands, log_bands, log_energy in analysis.blocks():
        shares = power + spectra.FLOOR
        shares /= shares.sum(axis=1, keepdims=True)
        shape = np.sqrt(shares)
        change = np.diff(shape, axis=0, prepend=shape[:1] if previous is None else previous)
        previous = shape[-1:]
        negative = windows < 0
        crossings = (negative[:, 1:] != negative[:, :-1]).sum(axis=1, dtype=np.int16)
        yield np.column_stack(
            [
                spectra.cepstra(log_bands, COEFFICIENTS),
                log_bands - log_bands.mean(axis=1, keepdims=True),
                log_energy,
                np.cbrt(bands).sum(axis=1),
                *_distribution(shares),
                np.sqrt(np.vecdot(change, change)),
                crossings / np.float32(spectra.WINDOW - 1),
            ]
        )


def _distribution(shares: Array) -> list[Array]:
    """Describe (n_frames, n_bins) spectra that sum to 1. Frequency runs from 0 to 1."""
    frequencies = np.arange(shares.shape[1], dtype=np.float32) / (shares.shape[1] - 1)
    centroid = shares @ frequencies
    spread = np.sqrt(np.maximum(shares @ frequencies**2 - centroid**2, 0))
    entropy = -np.vecdot(shares, np.log(shares))
    below = np.cumsum(shares, axis=1)
    roll_offs = [frequencies[np.argmax(below >= share, axis=1)] for share in ROLL_OFFS]
    return [centroid, spread, entropy, *roll_offs]


def _contour(pitch: Pitch) -> Array:
    """Give pitch in octaves, bridged over unvoiced frames so that they do not count as low."""
    voiced = np.flatnonzero(pitch.voiced)
    if not len(voiced):
        return np.zeros_like(pitch.hertz)
    octaves = np.log2(pitch.hertz[voiced] / REFERENCE_HZ)
    return np.asarray(np.interp(np.arange(len(pitch.hertz)), voiced, octaves), np.float32)
