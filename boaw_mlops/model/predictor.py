"""The whole model, from waveforms to the table that users get."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array, Record
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable, FrontEnd, Voiceprint
from boaw_mlops.frontends.frames import Frames, Pieces
from boaw_mlops.frontends.spectra import Analysis
from boaw_mlops.learning.adaptation import SpeakerShifts
from boaw_mlops.learning.scaling import speaker_groups
from boaw_mlops.learning.speakers import SpeakerSpace
from boaw_mlops.learning.tasks import Task, declined
from boaw_mlops.model.ensemble import Fusion, Member, MemberOutputs, hearing
from boaw_mlops.model.inputs import as_text, each_row, feature_rows, one_or_each, speaker_name
from boaw_mlops.model.profiles import Profiles
from boaw_mlops.model.recordings import Recording, index_of, waveforms
from boaw_mlops.model.screening import OK, Screened, Screening
from boaw_mlops.poolers import Summary
from boaw_mlops.waveform.cuts import UNCUT, Lengths
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation

VOICEPRINT = "(voiceprint)"
"""The key of the voiceprints among the streams' frames. No stream can have this name."""
REQUEST_COLUMNS = ("audio", "speaker", "start", "end", "channel", "profile")


class SpeakerScaling(Record):
    """The members that were trained on speaker-wise scaled vectors, and what selects them."""

    fusion: Fusion
    min_utterances: int
    voiceprint: Voiceprint
    space: SpeakerSpace
    guarded: bool = False
    """Whether a speaker who seems to show one mood, which scaling would erase, is spared."""

    def find_speakers(self, voiceprints: Frames, screened: Screened) -> list[str]:
        pooled = screened.utterances.pool(voiceprints.values)
        return [str(cluster) for cluster in self.space.cluster(pooled)]


class Model(Record):
    task: Task
    frontends: dict[str, FrontEnd]
    """By the name of the stream."""
    widths: dict[str, int]
    """The length of each front end's rows."""
    fusion: Fusion
    """Globally scaled, so that each utterance is judged by itself."""
    by_speaker: SpeakerScaling | None = None
    preparation: Preparation = AS_RECORDED
    lengths: Lengths = UNCUT
    screening: Screening | None = None
    """A model without one answers everything, and has no column ``status``."""
    shifts: SpeakerShifts | None = None
    """Of the globally scaled outputs."""

    def __repr_args__(self) -> list[tuple[str, object]]:
        """Leave out the arrays, which would print megabytes."""
        streams = self.fusion.streams.items()
        weights = {name: round(stream.weight, 3) for name, stream in streams}
        return [("task", self.task), ("weights", weights), ("members", len(self.members()))]

    def slimmed(self) -> Self:
        """Return a copy that holds only as much of the front ends as it uses."""
        poolers = [(name, member.pooler) for name, member in self.members()]
        if self.screening and (gate := self.screening.gate):
            poolers.append((gate.stream, gate.pooler))
        used = {name: self.frontends[name] for name, _ in poolers}
        for name, frontend in used.items():
            own = [pooler for stream, pooler in poolers if stream == name]
            if rows := [e.row for e in own if isinstance(e, Summary) and e.row is not None]:
                used[name] = frontend.up_to(max(rows))
        widths = {name: self.widths[name] for name in used}
        return self.model_copy(update={"frontends": used, "widths": widths})

    def per_speaker(self) -> Self:
        """Return a copy that gives all recordings of a speaker one answer."""
        return self.model_copy(update={"task": self.task.model_copy(update={"per_speaker": True})})

    def members(self) -> list[tuple[str, Member]]:
        fusions = [self.fusion, *([self.by_speaker.fusion] if self.by_speaker else [])]
        return [(n, m) for f in fusions for n, stream in f.streams.items() for m in stream.members]

    @property
    def uses_speakers(self) -> bool:
        """Whether an answer depends on the other recordings of its speaker."""
        return self.by_speaker is not None or self.task.per_speaker

    @property
    def tables(self) -> dict[str, FeatureTable]:
        """The streams whose features come from the user, not from the audio."""
        return {name: f for name, f in self.frontends.items() if isinstance(f, FeatureTable)}

    @property
    def feature_columns(self) -> dict[str, str]:
        """The request column of each stream in `tables`. Different tables never share one."""
        columns = {}
        for stream, table in self.tables.items():
            shared = any(t.name == table.name and t != table for t in self.tables.values())
            taken = shared or table.name in REQUEST_COLUMNS
            columns[stream] = f"{table.name}_{stream}" if taken else table.name
        return columns

    @property
    def licence_notes(self) -> list[str]:
        return sorted({f.licence_note for f in self.frontends.values() if f.licence_note})

    def bundled(self) -> Self:
        """Return a copy that needs no download."""
        frontends = {name: frontend.bundled() for name, frontend in self.frontends.items()}
        return self.model_copy(update={"frontends": frontends})

    def predict(
        self,
        audio: "Recording | Iterable[Recording]",
        speakers: Iterable[object] = (),
        *,
        sample_rate: float | None = None,
        cluster_speakers: bool = False,
        features: Mapping[str, Iterable[Any]] = {},
        profile: str | Iterable[str | None] | None = None,
    ) -> pd.DataFrame:
        """Answer for one recording or for several, which are read one at a time.

        A recording is an array at `sample_rate`, a pair of an array and its rate, the bytes of an
        audio file, or its path.
        A model that was trained per speaker gives all recordings of each of the `speakers` one
        answer. One with speaker scaling scales them together, and can also `cluster_speakers`.
        `features` holds each recording's rows for the streams in `tables`.
        `profile` is the text from `enrol`, for all recordings or for each.
        """
        answers = self.predict_waveforms(
            waveforms(audio, sample_rate),
            one_or_each(speakers, "speakers"),
            cluster_speakers=cluster_speakers,
            features=features,
            profile=() if profile is None else profile,
        )
        return answers if (index := index_of(audio)) is None else answers.set_axis(index)

    def enrol(
        self,
        audio: "Recording | Iterable[Recording]",
        labels: Iterable[object] = (),
        *,
        sample_rate: float | None = None,
        features: Mapping[str, Iterable[Any]] = {},
    ) -> str:
        """Give the profile of the one speaker of these recordings. Any label may be missing."""
        profiles, labels = self.profiles(), one_or_each(labels, "labels")
        answers = self.predict(audio, sample_rate=sample_rate, features=features)
        return profiles.write(answers, labels)

    def profiles(self) -> Profiles:
        if self.task.kind != "classification":
            raise InputError("Profiles are for classification, but this model predicts a number.")
        if self.task.per_speaker:
            raise InputError("A profile would remove what this model judges: the speaker's voice.")
        if self.shifts is None:
            raise InputError("This model is from a release without profiles. Train it again.")
        return Profiles(self.task.classes, self.shifts)

    def predict_waveforms(
        self,
        decoded: Iterable[Array],
        speakers: Iterable[object],
        *,
        cluster_speakers: bool,
        features: Mapping[str, Iterable[Any]],
        profile: str | Iterable[object] = (),
    ) -> pd.DataFrame:
        """As `predict`, for what the decoder gives."""
        names = list(each_row(speaker_name, speakers))
        texts = self.checked_profiles([profile] if isinstance(profile, str) else profile)
        rows = {stream: self._own_rows(stream, features) for stream in self.tables}
        needed = self.needed_frontends(cluster_speakers=cluster_speakers)
        frontends = {name: f for name, f in needed.items() if name not in self.tables}
        extracted: dict[str, list[Array]] = {name: [] for name in frontends}
        heard = []
        for samples in decoded:
            prepared = self.preparation.pieces(samples, self.lengths)
            heard.append(np.array([piece.facts for piece in prepared]))
            for analysis in (Analysis(piece.samples) for piece in interruptible(prepared)):
                for name, frontend in frontends.items():
                    extracted[name].append(frontend.extract_from(analysis))
        if not heard:
            raise InputError("There is no audio to predict for.")
        counts = {f"features for {stream!r}": len(each) for stream, each in rows.items()}
        texts *= len(heard) if isinstance(profile, str) else 1
        counts |= {what: len(x) for what, x in (("speakers", names), ("profiles", texts)) if x}
        for what, count in counts.items():
            if count != len(heard):
                raise InputError(f"There are {len(heard)} recordings, but {count} {what}.")
        pieces = Pieces.of(Frames.of(heard))
        extracted |= {name: [each[row] for row in pieces.owners] for name, each in rows.items()}
        frames = {name: Frames.of(each) for name, each in extracted.items()}
        return self.predict_frames(frames, pieces, names, texts, cluster_speakers=cluster_speakers)

    def checked_profiles(self, profiles: Iterable[object]) -> list[str]:
        """Refuse a bad profile before any work is done. A missing one becomes an empty text."""
        if any(texts := list(map(as_text, profiles))):
            list(each_row(self.profiles().read, texts))
        return texts

    def _own_rows(self, stream: str, features: Mapping[str, Iterable[Any]]) -> list[Array]:
        if stream not in features:
            raise InputError(f"This model also needs your features for {stream}.")
        frames, width = self.tables[stream].frames, self.widths[stream]
        read = partial(feature_rows, stream=stream, width=width, frames=frames)
        return list(each_row(read, features[stream]))

    def needed_frontends(self, *, cluster_speakers: bool) -> dict[str, FrontEnd]:
        """Give the front ends whose frames `predict_frames` needs, under the keys that it uses."""
        needed = dict(self.frontends)
        if cluster_speakers and self.by_speaker:
            needed[VOICEPRINT] = self.by_speaker.voiceprint
        return needed

    def predict_frames(
        self,
        frames: Mapping[str, Frames],
        pieces: Pieces,
        speakers: Sequence[str] = (),
        profiles: Sequence[str] = (),
        *,
        cluster_speakers: bool = False,
        threads: Executor | None = None,
    ) -> pd.DataFrame:
        """Answer for the utterances of `pieces`, which have these frames."""
        screened, outputs_of = self.screen(frames, pieces), hearing(self.task, frames, threads)
        if cluster_speakers and self.by_speaker:
            speakers = self.by_speaker.find_speakers(frames[VOICEPRINT], screened)
        outputs, groups = self.outputs(outputs_of, screened, speakers, profiles)
        if speakers:
            outputs = self.task.units(speakers).share(outputs)
        return self.answer(outputs, groups, screened.status)

    def screen(self, frames: Mapping[str, Frames], pieces: Pieces) -> Screened:
        if self.screening is None:
            return Screened.of(pieces)
        return Screened.of(pieces, self.screening.status(frames, pieces, self.lengths.shortest))

    def groups(self, speakers: Sequence[str], alone: Array) -> list[Array]:
        """Give the rows of each speaker who is scaled, from their globally scaled outputs."""
        if self.by_speaker is None:
            return []
        answered = ~declined(alone)
        names = [name if answered[row] else "" for row, name in enumerate(speakers)]
        groups = speaker_groups(names, self.by_speaker.min_utterances)
        if self.by_speaker.guarded and self.shifts:
            return [rows for rows in groups if self.shifts.shows_all_moods(alone[rows])]
        return groups

    def outputs(
        self,
        outputs_of: MemberOutputs,
        screened: Screened,
        speakers: Sequence[str] = (),
        profiles: Sequence[str] = (),
    ) -> tuple[Array, list[Array]]:
        """Fuse the members, pool the pieces, and give the `groups`. Tests and serving end here."""
        outputs = screened.pool(self.fusion.predict(outputs_of))
        if any(profiles):
            speakers = ["" if profiles[row] else name for row, name in enumerate(speakers)]
            outputs = self.profiles().apply(outputs, profiles)
        if (groups := self.groups(speakers, outputs)) and self.by_speaker:
            scaled = self.by_speaker.fusion.predict(outputs_of, list(map(screened.passing, groups)))
            outputs = prefer_groups(outputs, screened.pool(scaled), groups)
        return outputs, groups

    def answer(
        self, outputs: Array, groups: Sequence[Array] = (), status: Array | None = None
    ) -> pd.DataFrame:
        """Lay outputs out as the model's table. `groups` are the rows scaled by speaker."""
        columns = self.task.columns(outputs, self.task.finish(outputs))
        if self.by_speaker:
            columns["scaling"] = np.full(len(outputs), "global", dtype=object)
            for rows in groups:
                columns["scaling"][rows] = "speaker"
        if self.screening:
            columns["status"] = np.full(len(outputs), OK, object) if status is None else status
        return pd.DataFrame(columns)


def prefer_groups(fallback: Array, preferred: Array, groups: Sequence[Array]) -> Array:
    """Take the rows of `groups` from `preferred`, and the others from `fallback`."""
    merged = fallback.copy()
    for rows in groups:
        merged[rows] = preferred[rows]
    return merged
