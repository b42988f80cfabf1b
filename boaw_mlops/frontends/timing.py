"""When an utterance has sound, as a front end, so that the answer is cached with the rest."""

from typing import ClassVar, Literal

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.waveform.envelope import stretches
from boaw_mlops.waveform.pieces import PACKET
from boaw_mlops.waveform.sound import FRAME_RATE, mark_clip

COLUMNS = ("wait", "span", "pause", "sound")
"""Seconds before the sound, from its start to its end, of its longest pause, and of all of it."""
_BREATH = FRAME_RATE // 2
"""A shorter pause counts as part of the sound."""


class Timing(BaseFrontEnd):
    """One row with `COLUMNS`, which are all 0 if there is no sound."""

    kind: Literal["timing"] = "timing"
    gives_frames: ClassVar[bool] = False

    def extract(self, samples: Array) -> Array:
        parts = np.split(samples, range(PACKET, len(samples), PACKET))
        sound = np.concatenate([mark_clip(part).sound for part in parts])
        if not len(runs := stretches(sound, 1)):
            return np.zeros((1, len(COLUMNS)), np.float32)
        pause, total = (
            (runs[1:, 0] - runs[:-1, 1]).max(initial=0),
            np.diff(stretches(sound, _BREATH)),
        )
        frames = [runs[0, 0], runs[-1, 1] - runs[0, 0], pause, total.sum()]
        return np.array([frames], np.float32) / FRAME_RATE
