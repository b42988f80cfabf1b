"""The whole model, from waveforms to the table that users get."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable, FrontEnd, Voiceprint
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.scaling import speaker_groups
from boaw_mlops.learning.speakers import SpeakerSpace
from boaw_mlops.learning.tasks import Task
from boaw_mlops.model.ensemble import Fusion, Member
from boaw_mlops.records import Array, Record

VOICEPRINT = "(voiceprint)"
"""The key of the voiceprints among the streams' frames. No stream can have this name."""


class SpeakerScaling(Record):
    """The members that were trained on speaker-wise scaled vectors, and what selects them."""

    fusion: Fusion
    min_utterances: int
    voiceprint: Voiceprint
    space: SpeakerSpace

    def find_speakers(self, voiceprints: Frames) -> list[str]:
        return [str(cluster) for cluster in self.space.cluster(voiceprints.values)]

    def groups(self, speakers: Sequence[str]) -> list[Array]:
        return speaker_groups(speakers, self.min_utterances)


class Model(Record):
    task: Task
    frontends: dict[str, FrontEnd]
    """By the name of the stream."""
    widths: dict[str, int]
    """The length of each front end's rows."""
    fusion: Fusion
    """Globally scaled, so that each utterance is judged by itself."""
    by_speaker: SpeakerScaling | None = None

    @classmethod
    def of(
        cls,
        task: Task,
        frontends: Mapping[str, FrontEnd],
        widths: Mapping[str, int],
        fusion: Fusion,
        by_speaker: SpeakerScaling | None = None,
    ) -> Self:
        """Build a model that holds only the front ends that its streams use."""
        used = fusion.streams | (by_speaker.fusion.streams if by_speaker else {})
        return cls(
            task=task,
            frontends={name: frontends[name] for name in used},
            widths={name: widths[name] for name in used},
            fusion=fusion,
            by_speaker=by_speaker,
        )

    def members(self) -> list[tuple[str, Member]]:
        fusions = [self.fusion, *([self.by_speaker.fusion] if self.by_speaker else [])]
        return [(n, m) for f in fusions for n, stream in f.streams.items() for m in stream.members]

    @property
    def tables(self) -> dict[str, FeatureTable]:
        """The streams whose features come from the user, not from the audio."""
        return {name: f for name, f in self.frontends.items() if isinstance(f, FeatureTable)}

    @property
    def licence_notes(self) -> list[str]:
        return sorted({f.licence_note for f in self.frontends.values() if f.licence_note})

    def bundled(self) -> Self:
        """Return a copy that needs no download."""
        frontends = {name: frontend.bundled() for name, frontend in self.frontends.items()}
        return self.model_copy(update={"frontends": frontends})

    def predict(
        self,
        waveforms: Iterable[Array],
        speakers: Sequence[str] = (),
        *,
        cluster_speakers: bool = False,
        features: Mapping[str, Sequence[Array]] = {},
    ) -> pd.DataFrame:
        """Answer for 16 kHz mono waveforms, which are read one at a time.

        `speakers` and `cluster_speakers` matter only to a model trained with speaker scaling.
        `features` holds each utterance's rows for the streams in `tables`.
        """
        if missing := self.tables.keys() - features.keys():
            raise InputError(f"This model also needs your features for {', '.join(missing)}.")
        needed = self.needed_frontends(cluster_speakers=cluster_speakers)
        frontends = {name: f for name, f in needed.items() if name not in self.tables}
        rows: dict[str, list[Array]] = {name: [] for name in frontends}
        for samples in waveforms:
            for name, frontend in frontends.items():
                rows[name].append(frontend.extract(samples))
        frames = {name: Frames.of(each) for name, each in {**rows, **features}.items()}
        for name in self.tables:
            if (width := frames[name].values.shape[1]) != self.widths[name]:
                raise InputError(f"Stream {name!r} has {self.widths[name]} features, not {width}.")
        return self.predict_frames(frames, speakers, cluster_speakers=cluster_speakers)

    def needed_frontends(self, *, cluster_speakers: bool) -> dict[str, FrontEnd]:
        """Give the front ends whose frames `predict_frames` needs, under the keys that it uses."""
        if cluster_speakers and self.by_speaker:
            return {**self.frontends, VOICEPRINT: self.by_speaker.voiceprint}
        return dict(self.frontends)

    def predict_frames(
        self,
        frames: Mapping[str, Frames],
        speakers: Sequence[str] = (),
        *,
        cluster_speakers: bool = False,
    ) -> pd.DataFrame:
        if cluster_speakers and self.by_speaker:
            speakers = self.by_speaker.find_speakers(frames[VOICEPRINT])
        outputs = self.fusion.predict(self.task, frames)
        groups = self.by_speaker.groups(speakers) if self.by_speaker else []
        if self.by_speaker and groups:
            scaled = self.by_speaker.fusion.predict(self.task, frames, groups)
            outputs = prefer_groups(outputs, scaled, groups)
        return self.answer(outputs, groups)

    def answer(self, outputs: Array, groups: Sequence[Array] = ()) -> pd.DataFrame:
        """Lay outputs out as the model's table. `groups` are the rows scaled by speaker."""
        columns = self.task.columns(self.task.finish(outputs))
        if self.by_speaker:
            columns["scaling"] = np.full(len(outputs), "global", dtype=object)
            for rows in groups:
                columns["scaling"][rows] = "speaker"
        return pd.DataFrame(columns)


def prefer_groups(fallback: Array, preferred: Array, groups: Sequence[Array]) -> Array:
    """Take the rows of `groups` from `preferred`, and the others from `fallback`."""
    merged = fallback.copy()
    for rows in groups:
        merged[rows] = preferred[rows]
    return merged
