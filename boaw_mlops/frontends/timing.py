"""Measures when an utterance has sound. It is a front end so that the cache keeps its result."""

from typing import ClassVar, Literal

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.waveform.envelope import stretches
from boaw_mlops.waveform.pieces import PACKET
from boaw_mlops.waveform.sound import FRAME_RATE, mark_clip

COLUMNS = ("wait", "span", "pause", "share", "level")
"""The seconds before the sound, the seconds from its start to its end, the seconds of its longest
pause, its share of the utterance, and its root mean square."""
_INNER_PAUSE = FRAME_RATE // 2
"""A shorter pause counts as part of the sound."""


class Timing(BaseFrontEnd):
    """One row with `COLUMNS`, measured on the first 30 s. All are 0 if there is no sound."""

    kind: Literal["timing"] = "timing"
    gives_frames: ClassVar[bool] = False

    def extract(self, samples: Array) -> Array:
        marks = mark_clip(samples[:PACKET])
        sound = marks.sound
        if not len(runs := stretches(sound, 1)):
            return np.zeros((1, len(COLUMNS)), np.float32)
        pause = (runs[1:, 0] - runs[:-1, 1]).max(initial=0)
        seconds = np.array([runs[0, 0], runs[-1, 1] - runs[0, 0], pause]) / FRAME_RATE
        share = np.diff(stretches(sound, _INNER_PAUSE)).sum() / len(sound)
        return np.array([[*seconds, share, np.sqrt(marks.power[sound].mean())]], np.float32)
