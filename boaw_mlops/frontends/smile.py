"""openSMILE's feature sets, from the optional `opensmile` extra."""

from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.errors import require_extra
from boaw_mlops.frontends.base import BaseFrontEnd

SHORTEST = SAMPLE_RATE // 10
"""On far fewer samples than this, openSMILE gives a row of NaN."""
LONGEST = SAMPLE_RATE * 300
"""Samples in one call, which bounds its memory."""


class OpenSmile(BaseFrontEnd):
    """IS13-ComParE's 6,373 functionals, eGeMAPS's 88, or IS13's 65 descriptors and their deltas.

    Audio beyond five minutes is cut into equal pieces, whose functionals are averaged.
    """

    kind: Literal["opensmile"] = "opensmile"
    in_python: ClassVar[bool] = False
    features: Literal["compare", "egemaps", "compare-frames"] = "compare"

    @property
    def gives_frames(self) -> bool:
        return self.features == "compare-frames"

    @property
    def requirements(self) -> tuple[str, ...]:
        return ("opensmile",)

    @property
    def has_deltas(self) -> bool:
        return self.gives_frames

    @property
    def licence_note(self) -> str:
        return (
            "This model uses openSMILE, whose licence is non-commercial. A product that uses its "
            "features, or a model trained on them, needs a commercial licence from audEERING."
        )

    def check(self) -> None:
        require_extra("opensmile", "opensmile")

    def extract(self, samples: Array) -> Array:
        self.check()
        samples = np.pad(samples, (0, max(0, SHORTEST - len(samples))))
        pieces = np.array_split(samples, -(-len(samples) // LONGEST))
        rows = np.concatenate([self._extract_piece(piece) for piece in interruptible(pieces)])
        return rows if self.gives_frames else rows.mean(axis=0, keepdims=True)

    def _extract_piece(self, samples: Array) -> Array:
        if not self.gives_frames:
            feature_set = "IS13" if self.features == "compare" else "eGeMAPSv02"
            return _run(feature_set, "Functionals", samples)
        static = _run("IS13", "LowLevelDescriptors", samples)
        deltas = _run("IS13", "LowLevelDescriptors_Deltas", samples)
        return np.hstack([static, deltas[: len(static)]])  # The deltas run on past the end.


def _run(feature_set: str, level: str, samples: Array) -> Array:
    # openSMILE converts to 16 bits without clipping, so that +1.0 would wrap round to -1.0.
    clipped = np.clip(samples, -1, 32767 / 32768)
    table = _smile(feature_set, level).process_signal(clipped, SAMPLE_RATE)
    return np.asarray(table, np.float32)


@cache
def _smile(feature_set: str, level: str) -> Any:
    import opensmile

    return opensmile.Smile(opensmile.FeatureSet[feature_set], opensmile.FeatureLevel[level])
