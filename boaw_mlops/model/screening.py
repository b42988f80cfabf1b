"""Which pieces a model declines to judge, and how the others make an utterance's answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.frontends.frames import Frames, Pieces
from boaw_mlops.learning.familiarity import Familiarity
from boaw_mlops.learning.units import Units
from boaw_mlops.poolers import Summary

OK, SILENT, SHORT, UNFAMILIAR = "ok", "silent", "short", "unfamiliar"
DECLINED = (SILENT, SHORT, UNFAMILIAR)

_NEAR, _FAR = 10, 25
"""Decibels below the loudest piece, between which a piece fades from the answer."""
_PROMPT_SECONDS, _PROMPT_RISE = 1.0, 6
_LEAST_WEIGHT = 1e-3


class Gate(Record):
    """Tells unfamiliar sound by one summary of one stream's front end."""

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


@dataclass(frozen=True)
class Screened:
    """The pieces of some utterances. Each that passes counts by its length, if it is not faint.

    >>> pieces = Pieces(np.array([0, 0, 0, 1]), np.array([3.0, 1, 9, 2]), *np.zeros((2, 4)))
    >>> screened = Screened.of(pieces, np.array([OK, OK, UNFAMILIAR, SILENT]))
    >>> screened.pool(np.array([[0.0], [4], [7], [7]])).tolist(), screened.status.tolist()
    ([[1.0], [nan]], ['ok', 'silent'])
    """

    utterances: Units
    piece_status: Array

    @classmethod
    def of(cls, pieces: Pieces, status: Array | None = None) -> Self:
        status = np.full(len(pieces.owners), OK, object) if status is None else status
        return cls(Units.of(pieces.owners, _amounts(pieces, status == OK)), status)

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


def _amounts(pieces: Pieces, passes: Array) -> Array:
    """Give each piece's say. A distant voice has next to none, and neither has a prompt.

    A prompt is a brief first piece that is louder than the rest, but not so much as to hide it.
    """
    owners, first = pieces.owners, np.diff(pieces.owners, prepend=-1) > 0

    def below_loudest(chosen: Array) -> Array:
        loudest = np.full(np.count_nonzero(first), -np.inf)
        np.maximum.at(loudest, owners[chosen], pieces.decibels[chosen])
        return np.asarray(loudest[owners] - pieces.decibels)

    rise = -below_loudest(passes & ~first)
    prompt = first & (pieces.seconds < _PROMPT_SECONDS) & (rise > _PROMPT_RISE) & (rise < _FAR)
    weights = np.interp(below_loudest(passes & ~prompt), [_NEAR, _FAR], [1, _LEAST_WEIGHT])
    return np.asarray(pieces.seconds * np.where(prompt, _LEAST_WEIGHT, weights))


def unless_declined(outputs: Array, status: Array | None) -> Array:
    """Put NaN in place of the declined rows' outputs."""
    return outputs if status is None else np.where((status == OK)[:, None], outputs, np.nan)
