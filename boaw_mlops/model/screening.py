"""What a model declines to judge."""

from collections.abc import Mapping

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.encoders import Summary
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.familiarity import Familiarity

SILENCE = "(silence)"
"""The key of `Silence`'s rows among the streams' frames. No stream can have this name."""
OK, SILENT, UNFAMILIAR = "ok", "silent", "unfamiliar"


class Gate(Record):
    """Tells unfamiliar sound by one summary of one stream's front end."""

    stream: str
    encoder: Summary
    familiarity: Familiarity


class Screening(Record):
    gate: Gate | None = None
    """Without one, only silence is declined."""

    def status(self, frames: Mapping[str, Frames]) -> Array:
        status = np.full(len(frames[SILENCE]), OK, dtype=object)
        if gate := self.gate:
            for rows, block in frames[gate.stream].blocks():
                status[rows][gate.familiarity.is_strange(gate.encoder.encode(block))] = UNFAMILIAR
        status[frames[SILENCE].values[:, 0] > 0] = SILENT
        return status


def unless_declined(outputs: Array, status: Array | None) -> Array:
    """Put NaN in place of the declined rows' outputs."""
    return outputs if status is None else np.where((status == OK)[:, None], outputs, np.nan)
