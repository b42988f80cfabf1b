"""Which pieces a model declines to judge, and how the others make an utterance's answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.encoders import Summary
from boaw_mlops.frontends.frames import Frames, Pieces
from boaw_mlops.learning.familiarity import Familiarity
from boaw_mlops.learning.units import Units

OK, SILENT, SHORT, UNFAMILIAR = "ok", "silent", "short", "unfamiliar"
DECLINED = (SILENT, SHORT, UNFAMILIAR)


class Gate(Record):
    """Tells unfamiliar sound by one summary of one stream's front end."""

    stream: str
    encoder: Summary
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
                status[rows][gate.familiarity.is_strange(gate.encoder.encode(block))] = UNFAMILIAR
        status[pieces.seconds < shortest] = SHORT
        status[pieces.silent] = OK if self.answers_silence else SILENT
        return status


@dataclass(frozen=True)
class Screened:
    """The pieces of some utterances. Each that passes counts by its length.

    >>> pieces = Pieces(np.array([0, 0, 0, 1]), np.array([3.0, 1, 9, 2]), np.zeros(4, bool))
    >>> screened = Screened.of(pieces, np.array([OK, OK, UNFAMILIAR, SILENT]))
    >>> screened.pool(np.array([[0.0], [4], [7], [7]])).tolist(), screened.status.tolist()
    ([[1.0], [nan]], ['ok', 'silent'])
    """

    utterances: Units
    piece_status: Array

    @classmethod
    def of(cls, pieces: Pieces, status: Array | None = None) -> Self:
        status = np.full(len(pieces.owners), OK, object) if status is None else status
        return cls(Units.of(pieces.owners, pieces.seconds), status)

    @property
    def status(self) -> Array:
        """Of each utterance. If no piece passes, the longest gives the reason."""
        return np.asarray(self.piece_status[self.utterances.largest(self.piece_status == OK)])

    def pool(self, outputs: Array) -> Array:
        """Give the utterances' outputs from those of the pieces. A declined one has NaN."""
        return self.utterances.pool(unless_declined(outputs, self.piece_status))

    def passing(self, utterances: Array) -> Array:
        """Give the pieces of these utterances that pass."""
        own = self.utterances.rows_of(utterances)
        return np.asarray(own[self.piece_status[own] == OK])


def unless_declined(outputs: Array, status: Array | None) -> Array:
    """Put NaN in place of the declined rows' outputs."""
    return outputs if status is None else np.where((status == OK)[:, None], outputs, np.nan)
