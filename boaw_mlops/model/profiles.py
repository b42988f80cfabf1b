"""A speaker's profile: their offset, as one line of text that names its model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array, digest
from boaw_mlops.errors import InputError
from boaw_mlops.learning.adaptation import UNKNOWN, SpeakerShifts
from boaw_mlops.model.inputs import as_text, each_row
from boaw_mlops.model.screening import OK

_TEXT = re.compile(r"(?P<body>boaw1:(?P<model>\w{12})(?P<offset>(?::-?\d{1,3}\.\d{3})+)):(\w{6})")


def is_profile(value: object) -> bool:
    """Tell a profile, damaged or not, from the name of a file."""
    return isinstance(value, str) and value.lstrip().startswith("boaw1:")


@dataclass(frozen=True)
class Profiles:
    """Makes and applies the profiles of one model."""

    classes: Sequence[str]
    shifts: SpeakerShifts

    def write(self, answers: pd.DataFrame, labels: Sequence[object] = ()) -> str:
        """Make a profile from the model's plain answers for one speaker's clips."""
        if len(labels) not in (0, len(answers)):
            raise InputError(f"There are {len(answers)} recordings, but {len(labels)} labels.")
        moods = np.array(list(each_row(self._mood, labels)) or [UNKNOWN] * len(answers))
        if not (heard := (answers["status"] == OK).to_numpy()).any():
            raise InputError("The model declines every clip. Enrol with clips of the speaker.")
        posteriors = answers.loc[heard, [f"p_{name}" for name in self.classes]].to_numpy(float)
        offset = self.shifts.offset(posteriors, moods[heard])
        body = ":".join(["boaw1", self._model, *(f"{value:.3f}" for value in offset)])
        return f"{body}:{digest(body)[:6]}"

    def apply(self, posteriors: Array, profiles: Sequence[str]) -> Array:
        """Adapt each row that has a profile, and leave the others."""
        adapted = posteriors.copy()
        for row, offset in enumerate(each_row(self.read, profiles)):
            if offset is not None:
                adapted[row] = self.shifts.adapted(posteriors[[row]], offset)[0]
        return adapted

    def read(self, profile: str) -> Array | None:
        if not profile:
            return None
        parts = _TEXT.fullmatch(profile)
        if not parts or parts[4] != digest(parts["body"])[:6]:
            raise InputError("The profile is damaged. Give the whole line that enrolling printed.")
        offset = np.array(parts["offset"].split(":")[1:], float)
        if parts["model"] != self._model or len(offset) != len(self.classes):
            raise InputError("The profile was made for another model. Enrol the speaker again.")
        return offset

    @cached_property
    def _model(self) -> str:
        return digest(self.classes, self.shifts)[:12]

    def _mood(self, label: object) -> int:
        if (name := as_text(label)) and name not in self.classes:
            raise InputError(
                f"The model does not know the label {name[:40]!r}. Its classes are "
                f"{', '.join(map(repr, self.classes))}."
            )
        return self.classes.index(name) if name else UNKNOWN
