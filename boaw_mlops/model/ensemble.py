"""Members, streams and their fusion: the fitted path from frames to outputs."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.averaging import fuse
from boaw_mlops.learning.calibration import Calibration
from boaw_mlops.learning.linear import Ridge, Svm
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.learning.tasks import Task
from boaw_mlops.poolers import Pooler


class Member(Record):
    """One pooler (one seed) with its scaler, SVM and calibration."""

    pooler: Pooler
    scaler: Scaler
    svm: Svm | Ridge
    calibration: Calibration

    def predict(self, task: Task, frames: Frames, speaker_rows: Sequence[Array] = ()) -> Array:
        """Give each piece's outputs, scaling each speaker's rows by themselves."""
        parts = [frames] if speaker_rows or len(frames) == 1 else (b for _, b in frames.blocks())
        scaled = (self.scaler.apply(self.pooler.pool(part), speaker_rows) for part in parts)
        return self.calibration.apply(np.vstack([task.margins(self.svm, x) for x in scaled]))


MemberOutputs = Callable[[str, Sequence[Member], Sequence[Array]], Array]
"""Gives (n_members, n_pieces, n_outputs) from a stream's name and members.

The third argument has the rows of each speaker who is to be scaled.
"""


def member_outputs(
    task: Task, frames: Mapping[str, Frames], threads: Executor | None = None
) -> MemberOutputs:
    """Work the members' outputs out from each stream's frames, side by side on any `threads`."""

    def outputs(stream: str, members: Sequence[Member], speaker_rows: Sequence[Array]) -> Array:
        def predict(member: Member) -> Array:
            return member.predict(task, frames[stream], speaker_rows)

        return np.stack(list(threads.map(predict, members) if threads else map(predict, members)))

    return outputs


class Ensemble(Record):
    """A stream: the unweighted mean of its members (Gosztolya and Busa-Fekete 2021, eq. 7)."""

    weight: float
    members: tuple[Member, ...]


class Fusion(Record):
    """The weighted mean of the streams."""

    streams: dict[str, Ensemble]
    rescaling: Calibration | None = None

    @classmethod
    def of_one(cls, stream: str, member: Member) -> Self:
        return cls(streams={stream: Ensemble(weight=1, members=(member,))})

    def predict(self, outputs_of: MemberOutputs, speaker_rows: Sequence[Array] = ()) -> Array:
        outputs = {
            name: outputs_of(name, s.members, speaker_rows) for name, s in self.streams.items()
        }
        return self.combine({name: each.mean(axis=0) for name, each in outputs.items()})

    def combine(self, outputs: Mapping[str, Array]) -> Array:
        weights = [stream.weight for stream in self.streams.values()]
        fused = fuse([outputs[name] for name in self.streams], weights)
        return fused if self.rescaling is None else self.rescaling.apply(fused)
