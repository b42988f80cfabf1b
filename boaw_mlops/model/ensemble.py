"""Members, streams and their fusion: the fitted path from frames to outputs."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.encoders import Encoder
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.calibration import Calibration
from boaw_mlops.learning.fusion import fuse
from boaw_mlops.learning.linear import Svm
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.learning.tasks import Task


class Member(Record):
    """One encoder (one seed) with its scaler, SVM and calibration."""

    encoder: Encoder
    scaler: Scaler
    svm: Svm
    calibration: Calibration

    def predict(self, task: Task, vectors: Array, groups: Sequence[Array] = ()) -> Array:
        """Give the outputs for this member's vectors, scaling each group of rows by itself."""
        return self.calibration.apply(task.scores(self.svm, self.scaler.apply(vectors, groups)))


class Ensemble(Record):
    """A stream: the unweighted mean of its members (Gosztolya and Busa-Fekete 2021, eq. 7)."""

    weight: float
    members: tuple[Member, ...]

    def predict(self, task: Task, frames: Frames, groups: Sequence[Array] = ()) -> Array:
        outputs = [m.predict(task, m.encoder.encode(frames), groups) for m in self.members]
        return np.asarray(np.mean(outputs, axis=0))


class Fusion(Record):
    """The weighted mean of the streams."""

    streams: dict[str, Ensemble]
    rescaling: Calibration | None = None

    @classmethod
    def of_one(cls, stream: str, member: Member) -> Self:
        return cls(streams={stream: Ensemble(weight=1, members=(member,))})

    def predict(
        self, task: Task, frames: Mapping[str, Frames], groups: Sequence[Array] = ()
    ) -> Array:
        return self.combine(
            {name: s.predict(task, frames[name], groups) for name, s in self.streams.items()}
        )

    def combine(self, outputs: Mapping[str, Array]) -> Array:
        weights = [stream.weight for stream in self.streams.values()]
        fused = fuse([outputs[name] for name in self.streams], weights)
        return fused if self.rescaling is None else self.rescaling.apply(fused)
