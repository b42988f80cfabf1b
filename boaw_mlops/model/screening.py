"""Which pieces a model declines to answer."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.frontends.frames import Frames, Pieces
from boaw_mlops.learning.decision import OK, SHORT, SILENT, UNFAMILIAR
from boaw_mlops.poolers import Summary

_SHRINKAGE = 10
_LEAST_THRESHOLD, _MARGIN = 0.52, 0.12
"""Held-out speakers share the corpus's language and microphone, so other speech needs more room."""


class Familiarity(Record):
    """Fisher's discriminant, scaled to a mean of 0 for known audio and of 1 for other sounds."""

    weights: Array
    bias: float
    threshold: float = _LEAST_THRESHOLD

    @classmethod
    def fit(cls, known: Array, other: Array) -> Self:
        both = [vectors.astype(np.float64) for vectors in (known, other)]
        deviation = np.sqrt(np.mean([vectors.var(axis=0) for vectors in both], axis=0)) + 1e-6
        spread = np.vstack([(x - x.mean(axis=0)) / deviation / np.sqrt(2 * len(x)) for x in both])
        centre = both[0].mean(axis=0)
        step = (both[1].mean(axis=0) - centre) / deviation
        # Woodbury's identity, since there are fewer vectors than features.
        gram = spread @ spread.T + _SHRINKAGE * np.eye(len(spread))
        direction = step - np.linalg.solve(gram, spread @ step) @ spread
        weights = direction / (direction @ step or np.inf) / deviation
        return cls(weights=weights, bias=-centre @ weights)

    def strangeness(self, vectors: Array) -> Array:
        return np.asarray(vectors @ self.weights + self.bias)

    def accepting(self, held_out: Array) -> Self:
        """Put the threshold well above the `strangeness` of 99% of the held-out speakers' rows."""
        threshold = max(_LEAST_THRESHOLD, np.quantile(held_out, 0.99) + _MARGIN)
        return self.model_copy(update={"threshold": float(threshold)})

    def is_strange(self, vectors: Array) -> Array:
        return self.strangeness(vectors) > self.threshold


class Gate(Record):
    """Recognises sound that is unlike the training audio, from one stream's summary vector."""

    stream: str
    pooler: Summary
    familiarity: Familiarity


class Screening(Record):
    gate: Gate | None = None
    """Without one, no sound is unfamiliar."""
    answers_silence: bool = False
    """Whether silence is one of the things that the model has learnt, such as a room's tone."""

    def status(self, frames: Mapping[str, Frames], pieces: Pieces, shortest: float) -> Array:
        """Give each piece's status."""
        status = np.full(len(pieces.owners), OK, dtype=object)
        if gate := self.gate:
            for rows, block in frames[gate.stream].blocks():
                status[rows][gate.familiarity.is_strange(gate.pooler.pool(block))] = UNFAMILIAR
        status[pieces.seconds < shortest] = SHORT
        status[pieces.silent] = OK if self.answers_silence else SILENT
        return status
