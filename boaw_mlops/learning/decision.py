"""From the members' outputs to a label or a number: who gets one, and by what rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.errors import InputError
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.detection import Detector, choose_threshold
from boaw_mlops.learning.tasks import Classification, Task

OK, SILENT, SHORT, UNFAMILIAR = "ok", "silent", "short", "unfamiliar"
DECLINED = (SILENT, SHORT, UNFAMILIAR)


@dataclass(frozen=True)
class Answers:
    """One head's outputs and status for some rows, which are pieces or utterances.

    >>> pieces = Answers(np.c_[[0.0, 4, 7, 7]], np.array([OK, OK, UNFAMILIAR, SILENT]))
    >>> utterances = pieces.averaged(Units.of([0, 0, 0, 1], np.array([3, 1, 9, 2])))
    >>> utterances.outputs.tolist(), utterances.status.tolist()
    ([[1.0], [nan]], ['ok', 'silent'])
    """

    values: Array
    """(n_rows, n_outputs). Those of a declined row mean nothing."""
    status: Array | None = None
    """It alone says which rows are declined. None if the rows were not screened."""
    speaker_scaled: Array | None = None
    """Which rows were scaled by their speaker. None without speaker scaling."""

    @property
    def answered(self) -> Array:
        return np.ones(len(self.values), bool) if self.status is None else self.status == OK

    @cached_property
    def outputs(self) -> Array:
        """The values as scores and tables take them, with NaN for a declined row."""
        return np.where(self.answered[:, None], self.values, np.nan)

    def averaged(self, units: Units) -> Self:
        """Give a row for each unit. If all its rows are declined, the largest gives the reason."""
        status = None if self.status is None else self.status[units.largest(self.answered)]
        return type(self)(units.average(self.outputs), status)

    def take(self, rows: Array) -> Self:
        fields = self.status, self.speaker_scaled
        return type(self)(self.values[rows], *(x if x is None else x[rows] for x in fields))


class Decision(Record):
    """How a head turns its outputs for utterances into what the user gets."""

    task: Task
    per_speaker: bool = False
    """Whether a speaker's utterances are averaged, and so all get the same label or number."""
    detector: Detector | None = None
    """A threshold for one of two classes. Without it, the highest posterior wins."""
    scale: tuple[int, int] | None = None
    """The lowest and highest label, if numbers are rounded to whole ones between them."""

    def for_speakers(self) -> Self:
        return self.model_copy(update={"per_speaker": True})

    def with_threshold(
        self, positive: str, targets: Array, posteriors: Array, sensitivity: float | None
    ) -> Self:
        """Choose the threshold for the class `positive`, from the held-out units' posteriors."""
        assert isinstance(self.task, Classification)
        column = self.task.classes.index(positive)
        threshold = choose_threshold(targets == column, posteriors[:, column], sensitivity)
        detector = Detector(positive=positive, threshold=threshold)
        return self.model_copy(update={"detector": detector})

    @property
    def unit(self) -> str:
        """The name of what gets one decision, for messages."""
        return "speaker" if self.per_speaker else "utterance"

    def units(self, speakers: Sequence[str]) -> Units:
        """Say which utterances get one decision together, given each one's speaker."""
        return Units.of(speakers if self.per_speaker else [""] * len(speakers))

    def outputs(self, answers: Answers, speakers: Sequence[str]) -> Array:
        """Give each answered utterance the mean outputs of its unit."""
        units = self.units(speakers or [""] * len(answers.values))
        return Answers(units.average(answers.outputs)[units.owners], answers.status).outputs

    def labelled_units(self, speakers: Sequence[str], targets: Array) -> Units:
        """As `units`, but refuse rows that do not give each unit one label."""
        units = self.units(speakers)
        if self.per_speaker and not all(speakers):
            raise InputError("This model decides about speakers. Give each row a `speaker`.")
        if (odd := targets != targets[units.first_rows][units.owners]).any():
            name = speakers[odd.argmax()]
            raise InputError(f"This model decides about speakers, but {name!r} has two labels.")
        return units

    def finish(self, outputs: Array) -> Array:
        """Round numbers, or give all of the posterior to the class that the threshold chooses."""
        if self.scale:
            return np.asarray(np.clip(np.round(outputs), *self.scale) + 0.0)
        if not (self.detector and isinstance(self.task, Classification)):
            return outputs
        is_positive = np.array(self.task.classes) == self.detector.positive
        detected = outputs[:, is_positive] >= self.detector.threshold
        return np.where(np.isnan(outputs), np.nan, detected == is_positive)
