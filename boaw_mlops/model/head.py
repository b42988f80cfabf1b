"""The part of a model that predicts one label column, from features that all heads share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boaw_mlops.base.records import Array, Record, digest
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.frames import Pieces
from boaw_mlops.learning.adaptation import UNKNOWN, SpeakerShifts
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import Answers, Decision
from boaw_mlops.learning.scaling import rows_by_speaker
from boaw_mlops.learning.tasks import Task
from boaw_mlops.model.ensemble import Fusion, Member, MemberOutputs
from boaw_mlops.model.inputs import as_text, each_row

_PROFILE = re.compile(
    r"(?P<body>boaw1:(?P<model>\w{12})(?P<offset>(?::-?\d{1,3}\.\d{3})+)):(\w{6})"
)


def is_profile(value: object) -> bool:
    """Tell a profile, damaged or not, from the name of a file."""
    return isinstance(value, str) and value.lstrip().startswith("boaw1:")


@dataclass(frozen=True)
class Profiles:
    """Writes and reads profiles: a speaker's offset, as one line of text that names its model."""

    classes: Sequence[str]
    shifts: SpeakerShifts

    def write(self, answers: Answers, labels: Sequence[object] = ()) -> str:
        """Make a profile from the answers for one speaker's clips, each taken by itself."""
        n_clips, answered = len(answers.values), answers.answered
        if len(labels) not in (0, n_clips):
            raise InputError(f"There are {n_clips} recordings, but {len(labels)} labels.")
        classes = np.array(list(each_row(self._class_number, labels)) or [UNKNOWN] * n_clips)
        if not answered.any():
            raise InputError("The model declines every clip. Enrol with clips of the speaker.")
        offset = self.shifts.offset(answers.values[answered], classes[answered])
        body = ":".join(["boaw1", self._model, *(f"{value:.3f}" for value in offset)])
        return f"{body}:{digest(body)[:6]}"

    def read(self, profile: str) -> Array:
        """Give the offset that a profile holds, or NaN for an empty text."""
        if not profile:
            return np.full(len(self.classes), np.nan)
        parts = _PROFILE.fullmatch(profile)
        if not parts or parts[4] != digest(parts["body"])[:6]:
            raise InputError("The profile is damaged. Give the whole line that enrolling printed.")
        offset = np.array(parts["offset"].split(":")[1:], float)
        if parts["model"] != self._model or len(offset) != len(self.classes):
            raise InputError("The profile was made for another model. Enrol the speaker again.")
        return offset

    @cached_property
    def _model(self) -> str:
        return digest(self.classes, self.shifts)[:12]

    def _class_number(self, label: object) -> int:
        if (name := as_text(label)) and name not in self.classes:
            raise InputError(
                f"The model does not know the label {name[:40]!r}. Its classes are "
                f"{', '.join(map(repr, self.classes))}."
            )
        return self.classes.index(name) if name else UNKNOWN


class SpeakerScaling(Record):
    """Members that were trained on vectors scaled speaker by speaker."""

    fusion: Fusion
    min_utterances: int
    guarded: bool = False
    """Whether to leave out a speaker who seems to show few classes, which scaling would erase."""


class Head(Record):
    decision: Decision
    fusion: Fusion
    """Its members are scaled globally, so no utterance's outputs depend on another's."""
    speaker_scaling: SpeakerScaling | None = None
    shifts: SpeakerShifts | None = None
    """How speakers move the outputs of `fusion`. Profiles and the guard of scaling need it."""

    @property
    def task(self) -> Task:
        return self.decision.task

    @property
    def uses_speakers(self) -> bool:
        """Whether what an utterance gets depends on the others of its speaker."""
        return self.speaker_scaling is not None or self.decision.per_speaker

    def members(self) -> list[tuple[str, Member]]:
        """Give every member, with the name of its stream."""
        fusions = [self.fusion, *([self.speaker_scaling.fusion] if self.speaker_scaling else [])]
        return [(n, m) for f in fusions for n, stream in f.streams.items() for m in stream.members]

    def profiles(self) -> Profiles:
        if self.task.kind != "classification":
            raise InputError("Profiles are for classification, but this model predicts a number.")
        if self.decision.per_speaker:
            raise InputError("A profile would remove what this model judges: the speaker's voice.")
        if self.shifts is None:
            raise InputError("This model is from a release without profiles. Train it again.")
        return Profiles(self.task.classes, self.shifts)

    def answer(
        self,
        outputs_of: MemberOutputs,
        pieces: Pieces,
        status: Array | None,
        speakers: Sequence[str] = (),
        offsets: Array | None = None,
    ) -> Answers:
        """Fuse the members for each piece, and average the pieces that have the `status` ok.

        `offsets` come from profiles. An utterance that has one is not scaled by its speaker.
        """
        of_pieces = Answers(self.fusion.predict(outputs_of), status)
        utterances = Units.of_pieces(pieces, of_pieces.answered)
        alone = of_pieces.averaged(utterances)
        if offsets is not None:
            offsets = np.broadcast_to(offsets, alone.values.shape)
            speakers = [s if np.isnan(offsets[row, 0]) else "" for row, s in enumerate(speakers)]
            adapted = self.profiles().shifts.adapted(alone.values, offsets)
            alone = Answers(np.where(np.isnan(offsets), alone.values, adapted), alone.status)
        if self.speaker_scaling is None:
            return alone
        scaled, chosen = alone.values, self.speakers_to_scale(alone, speakers)
        if chosen:
            own = [rows[of_pieces.answered[rows]] for rows in map(utterances.rows_of, chosen)]
            outputs = self.speaker_scaling.fusion.predict(outputs_of, own)
            scaled = Answers(outputs, status).averaged(utterances).values
        return with_scaled(alone, scaled, chosen)

    def speakers_to_scale(self, alone: Answers, speakers: Sequence[str]) -> list[Array]:
        """Choose speakers by their globally scaled answers, and give the utterances of each."""
        if (scaling := self.speaker_scaling) is None:
            return []
        names = [name if ok else "" for name, ok in zip(speakers, alone.answered, strict=False)]
        found = rows_by_speaker(names, scaling.min_utterances)
        if scaling.guarded and self.shifts:
            return [rows for rows in found if self.shifts.shows_all_classes(alone.values[rows])]
        return found


def with_scaled(alone: Answers, scaled: Array, speaker_rows: Sequence[Array]) -> Answers:
    """Give these speakers' utterances their `scaled` outputs, and leave the others `alone`."""
    chosen = np.zeros(len(scaled), bool)
    for rows in speaker_rows:
        chosen[rows] = True
    return Answers(np.where(chosen[:, None], scaled, alone.values), alone.status, chosen)
