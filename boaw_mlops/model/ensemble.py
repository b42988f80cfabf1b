"""Members, streams and their fusion: the fitted path from frames to outputs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record, digest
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
        return _predict_alike([(task, self)], frames, speaker_rows)[0]

    @cached_property
    def vectors_key(self) -> str:
        """Members with the same key make the same scaled vectors from the same frames."""
        return digest(self.pooler, self.scaler)


def _predict_alike(
    members: Sequence[tuple[Task, Member]], frames: Frames, speaker_rows: Sequence[Array] = ()
) -> list[Array]:
    """Give the outputs of members that have one `vectors_key`."""
    first, margins = members[0][1], []
    for part in [frames] if speaker_rows or len(frames) == 1 else (b for _, b in frames.blocks()):
        vectors = first.scaler.apply(first.pooler.pool(part), speaker_rows)
        margins.append([task.margins(member.svm, vectors) for task, member in members])
    by_member = zip(members, zip(*margins, strict=True), strict=True)
    return [member.calibration.apply(np.vstack(own)) for (_, member), own in by_member]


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


def shared_outputs(
    fusions: Sequence[tuple[Task, "Fusion"]], frames: Mapping[str, Frames], threads: Executor | None
) -> list[MemberOutputs]:
    """As `member_outputs` for each of several heads, but pool and scale once what they share."""
    alike = defaultdict(list)
    for task, fusion in fusions:
        for name, stream in fusion.streams.items():
            for member in stream.members:
                alike[name, member.vectors_key].append((task, member))
    work = _predict_alike, alike.values(), [frames[name] for name, _ in alike]
    found = zip(alike.values(), threads.map(*work) if threads else map(*work), strict=True)
    known = {id(m): x for own, xs in found for (_, m), x in zip(own, xs, strict=True)}

    def outputs(
        task: Task, stream: str, members: Sequence[Member], speaker_rows: Sequence[Array]
    ) -> Array:
        if speaker_rows:  # These are the members of a head's speaker scaling.
            return member_outputs(task, frames, threads)(stream, members, speaker_rows)
        return np.stack([known[id(member)] for member in members])

    return [partial(outputs, task) for task, _ in fusions]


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
