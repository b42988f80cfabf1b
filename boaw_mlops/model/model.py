"""A model cuts, extracts and screens audio once, and then asks each of its heads."""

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
from boaw_mlops.frontends.base import extract_each
from boaw_mlops.frontends.frames import Frames, Pieces
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import OK, Answers
from boaw_mlops.learning.speakers import SpeakerSpace
from boaw_mlops.learning.tasks import EQUAL_PRIORS
from boaw_mlops.model.drift import Observer, Reference
from boaw_mlops.model.ensemble import Member, shared_outputs
from boaw_mlops.model.head import Head, Profiles
from boaw_mlops.model.inputs import (
    Recording,
    as_text,
    each_row,
    feature_rows,
    index_of,
    one_or_each,
    speaker_names,
    waveforms,
)
from boaw_mlops.model.screening import Screening
from boaw_mlops.model.tables import answer_table, column_prefixes
from boaw_mlops.poolers import Summary
from boaw_mlops.waveform.cuts import UNCUT, Lengths
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation

VOICEPRINT = "(voiceprint)"
"""The key of the voiceprints among the streams' frames. No stream can have this name."""
REQUEST_COLUMNS = ("audio", "speaker", "start", "end", "channel", "profile")
DEFAULT_HEAD = "label"
"""The name of a head whose label column the user has not named."""


class Clustering(Record):
    """Finds out which utterances share a speaker, for speaker scaling without names."""

    voiceprint: Voiceprint
    space: SpeakerSpace

    def speakers(self, voiceprints: Frames, pieces: Pieces, status: Array | None) -> list[str]:
        utterances = Units.of_pieces(pieces, status is None or status == OK)
        return [str(n) for n in self.space.cluster(utterances.average(voiceprints.values))]


class Model(Record):
    heads: dict[str, Head]
    """By the name of the target, the column of labels that each predicts."""
    frontends: dict[str, FrontEnd]
    """By the name of the stream."""
    widths: dict[str, int]
    """The length of each front end's rows."""
    preparation: Preparation = AS_RECORDED
    lengths: Lengths = UNCUT
    screening: Screening | None = None
    """A model without one answers everything, and has no column ``status``."""
    clustering: Clustering | None = None
    """A model has one if its heads have speaker scaling."""
    reference: Reference | None = None
    """A model without one cannot tell drift."""

    def __repr_args__(self) -> list[tuple[str, object]]:
        """Leave out the arrays, which would print megabytes."""
        heads = {
            name: (head.task, {key: round(s.weight, 3) for key, s in head.fusion.streams.items()})
            for name, head in self.heads.items()
        }
        return [("heads", heads), ("members", len(self.members()))]

    @property
    def head(self) -> Head:
        """The only head, for code that deals with one target."""
        (head,) = self.heads.values()
        return head

    @property
    def uses_speakers(self) -> bool:
        return any(head.uses_speakers for head in self.heads.values())

    @property
    def feature_tables(self) -> dict[str, FeatureTable]:
        """The streams whose features come from the user, not from the audio."""
        return {name: f for name, f in self.frontends.items() if isinstance(f, FeatureTable)}

    @property
    def feature_columns(self) -> dict[str, str]:
        """The request column of each of those streams. Different tables never share one."""
        columns, tables = {}, self.feature_tables
        for stream, table in tables.items():
            shared = any(t.name == table.name and t != table for t in tables.values())
            taken = shared or table.name in REQUEST_COLUMNS
            columns[stream] = f"{table.name}_{stream}" if taken else table.name
        return columns

    @property
    def licence_notes(self) -> list[str]:
        return sorted({f.licence_note for f in self.frontends.values() if f.licence_note})

    def members(self) -> list[tuple[str, Member]]:
        return [member for head in self.heads.values() for member in head.members()]

    def with_head(self, **fields: object) -> Self:
        """Give this model with these fields changed in its only head."""
        (name,) = self.heads
        return self.model_copy(update={"heads": {name: self.head.model_copy(update=fields)}})

    def only(self, *targets: str) -> Self:
        """Give this model with these heads alone."""
        return self.model_copy(update={"heads": {name: self.heads[name] for name in targets}})

    def for_speakers(self) -> Self:
        """Give this model with one decision for each speaker, in every head."""
        heads = {
            name: head.model_copy(update={"decision": head.decision.for_speakers()})
            for name, head in self.heads.items()
        }
        return self.model_copy(update={"heads": heads})

    def profiles(self) -> Profiles:
        if len(self.heads) > 1:
            raise InputError("Profiles are for a model with one target, but this one has several.")
        return self.head.profiles()

    def posterior_facts(self) -> dict[str, object]:
        """Give what a client needs in order to read the posteriors, if there are any."""
        priors = {
            prefix + name: 1 / len(task.classes)
            for target, prefix in column_prefixes(self.heads).items()
            if (task := self.heads[target].task).kind == "classification"
            for name in task.classes
        }
        return {"priors": priors, "posterior_note": EQUAL_PRIORS} if priors else {}

    def slimmed(self) -> Self:
        """Give this model with only as much of the front ends as it uses."""
        poolers = [(name, member.pooler) for name, member in self.members()]
        if self.screening and (gate := self.screening.gate):
            poolers.append((gate.stream, gate.pooler))
        if self.reference:
            poolers.append((self.reference.stream, self.reference.pooler))
        used = {name: self.frontends[name] for name, _ in poolers}
        for name, frontend in used.items():
            own = [pooler for stream, pooler in poolers if stream == name]
            if rows := [p.row for p in own if isinstance(p, Summary) and p.row is not None]:
                used[name] = frontend.up_to(max(rows))
        widths = {name: self.widths[name] for name in used}
        return self.model_copy(update={"frontends": used, "widths": widths})

    def bundled(self) -> Self:
        """Give this model with its encoder's weights inside it, so that it needs no download."""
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
        audio file, or its path. `speakers` has a name for each, for a model that uses speakers.
        One with speaker scaling can also `cluster_speakers`.
        `features` holds each recording's rows for the streams in `feature_tables`.
        `profile` is the text from `enrol`, for all recordings or for each.
        """
        names, decoded = (
            speaker_names(one_or_each(speakers, "speakers")),
            waveforms(audio, sample_rate),
        )
        offsets = self.read_profiles(profile)
        answers = self.answer_waveforms(decoded, names, offsets, features, cluster_speakers)
        table = answer_table(self.heads, answers, names)
        return table if (index := index_of(audio)) is None else table.set_axis(index)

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
        (answers,) = self.answer_waveforms(
            waveforms(audio, sample_rate), features=features
        ).values()
        return profiles.write(answers, labels)

    def read_profiles(self, profile: str | Iterable[object] | None) -> Array | None:
        """Give the offset of one profile, or a row for each of several. None if there is none."""
        cells = [profile] if profile is None or isinstance(profile, str) else profile
        if not any(texts := list(map(as_text, cells))):
            return None
        offsets = np.array(list(each_row(self.profiles().read, texts)))
        return offsets[0] if isinstance(profile, str) else offsets

    def answer_waveforms(
        self,
        decoded: Iterable[Array],
        speakers: Sequence[str] = (),
        offsets: Array | None = None,
        features: Mapping[str, Iterable[Any]] = {},
        cluster_speakers: bool = False,
        observe: Observer | None = None,
    ) -> dict[str, Answers]:
        """Cut 16 kHz mono waveforms into pieces, extract their frames, and `answer`."""
        rows = {stream: self._own_rows(stream, features) for stream in self.feature_tables}
        needed = self.needed_frontends(cluster_speakers=cluster_speakers)
        frontends = {name: f for name, f in needed.items() if name not in rows}
        extracted: dict[str, list[Array]] = {name: [] for name in frontends}
        facts = []
        for samples in decoded:
            prepared = self.preparation.pieces(samples, self.lengths)
            facts.append(np.array([piece.facts for piece in prepared]))
            for piece in interruptible(prepared):
                for name, own in extract_each(frontends, piece.samples).items():
                    extracted[name].append(own)
        if not facts:
            raise InputError("There is no audio to predict for.")
        counts = {f"features for {stream!r}": len(each) for stream, each in rows.items()}
        counts["speakers"] = len(speakers or facts)
        counts["profiles"] = len(facts if offsets is None or offsets.ndim == 1 else offsets)
        for what, count in counts.items():
            if count != len(facts):
                raise InputError(f"There are {len(facts)} recordings, but {count} {what}.")
        pieces = Pieces.of(Frames.of(facts))
        extracted |= {name: [each[row] for row in pieces.owners] for name, each in rows.items()}
        frames = {name: Frames.of(each) for name, each in extracted.items()}
        return self.answer(frames, pieces, speakers, offsets, cluster_speakers, observe=observe)

    def _own_rows(self, stream: str, features: Mapping[str, Iterable[Any]]) -> list[Array]:
        if stream not in features:
            raise InputError(f"This model also needs your features for {stream}.")
        frames, width = self.feature_tables[stream].frames, self.widths[stream]
        read = partial(feature_rows, stream=stream, width=width, frames=frames)
        return list(each_row(read, features[stream]))

    def needed_frontends(self, *, cluster_speakers: bool) -> dict[str, FrontEnd]:
        """Give the front ends whose frames `answer` needs, under the keys that it uses."""
        if cluster_speakers and self.clustering:
            return self.frontends | {VOICEPRINT: self.clustering.voiceprint}
        return self.frontends

    def answer(
        self,
        frames: Mapping[str, Frames],
        pieces: Pieces,
        speakers: Sequence[str] = (),
        offsets: Array | None = None,
        cluster_speakers: bool = False,
        threads: Executor | None = None,
        observe: Observer | None = None,
    ) -> dict[str, Answers]:
        """Screen the pieces, which have these frames, and give each head's answers by utterance."""
        status = self.screen(frames, pieces)
        heard = np.flatnonzero(~pieces.silent & (pieces.seconds >= self.lengths.shortest))
        if observe and self.reference and len(heard):
            observe(self.reference.residuals(frames, heard))
        if cluster_speakers and self.clustering:
            speakers = self.clustering.speakers(frames[VOICEPRINT], pieces, status)
        outputs = shared_outputs([(h.task, h.fusion) for h in self.heads.values()], frames, threads)
        return {
            name: head.answer(own, pieces, status, speakers, offsets)
            for (name, head), own in zip(self.heads.items(), outputs, strict=True)
        }

    def screen(self, frames: Mapping[str, Frames], pieces: Pieces) -> Array | None:
        """Give each piece's status."""
        if self.screening is None:
            return None
        return self.screening.status(frames, pieces, self.lengths.shortest)

    def blank_table(self, n_rows: int) -> pd.DataFrame:
        """Give the columns of `predict`, without labels or numbers."""
        status = np.full(n_rows, OK, object) if self.screening else None
        scaled = np.zeros(n_rows, bool) if self.clustering else None
        answers = {
            name: Answers(np.full((n_rows, head.task.n_outputs), np.nan), status, scaled)
            for name, head in self.heads.items()
        }
        return answer_table(self.heads, answers)
