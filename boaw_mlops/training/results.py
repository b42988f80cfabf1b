"""Everything that a job found out, for the report and for tracking.

Outputs are (n_utterances, n_outputs): posteriors in the order of `task.classes`, or one column
of values on the labels' scale. Only `finished` outputs are rounded, or put to a threshold.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.learning.adaptation import SpeakerShifts
from boaw_mlops.learning.agreement import Agreement
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.breakdown import Breakdown, Gap, GroupScore
from boaw_mlops.learning.decision import Answers, Decision
from boaw_mlops.learning.scorecard import Scorecard
from boaw_mlops.learning.tasks import Task, declined
from boaw_mlops.model.ensemble import Member
from boaw_mlops.model.model import Model
from boaw_mlops.poolers.base import Value
from boaw_mlops.training.members import Params


class Trial(Record):
    """One point of a search, and how it did in cross-validation."""

    params: dict[str, Value]
    score: float
    """The ensemble's, on the held-out predictions of all folds together."""
    merit: float
    """What the search maximises: see `Criterion`."""
    member_scores: tuple[float, ...] = ()
    fold_scores: tuple[float, ...] = ()


def best(trials: Sequence[Trial]) -> Trial:
    """Give the first of the best, taking merits that differ by rounding error as tied."""
    return max(trials, key=lambda trial: round(trial.merit, 12))


TrialLog = Callable[[str, str, Trial], str]
"""Records a trial, given its study's name and what was searched, and returns the record's ID."""


@dataclass(frozen=True)
class Predictions:
    """A head's answers beside the utterances that they are for, so that they can be scored.

    Scores count the decision's units, and leave out those without a label. So `labelled`,
    `targets`, `speakers` and `of_labelled` have one entry for each labelled unit.
    """

    decision: Decision
    utterances: Sequence[Utterance]
    answers: Answers
    already_finished: Array | None = field(default=None, kw_only=True)
    """Stands in for `finished`, if the answers are from models with different thresholds."""

    @classmethod
    def joined(cls, decision: Decision, parts: Sequence["Predictions"]) -> Self:
        values, status = (
            np.concatenate([getattr(part.answers, name) for part in parts])
            for name in ("values", "status")
        )
        utterances = [utterance for part in parts for utterance in part.utterances]
        finished = np.concatenate([part.finished for part in parts])
        return cls(decision, utterances, Answers(values, status), already_finished=finished)

    @property
    def task(self) -> Task:
        return self.decision.task

    @cached_property
    def outputs(self) -> Array:
        """What is served for each utterance, before any rounding or threshold."""
        return self.decision.outputs(self.answers, [u.speaker for u in self.utterances])

    @cached_property
    def finished(self) -> Array:
        """The `outputs` after rounding or the threshold."""
        if self.already_finished is None:
            return self.decision.finish(self.outputs)
        return self.already_finished

    @cached_property
    def units(self) -> Units:
        return self.decision.units([utterance.speaker for utterance in self.utterances])

    @cached_property
    def labelled(self) -> Array:
        """The first row with a label of each unit that has one."""
        rows = np.flatnonzero([bool(utterance.label) for utterance in self.utterances])
        return rows[np.unique(self.units.owners[rows], return_index=True)[1]]

    @cached_property
    def targets(self) -> Array:
        return self.task.targets([self.utterances[row].label for row in self.labelled])

    @cached_property
    def speakers(self) -> list[str]:
        return [self.utterances[row].speaker for row in self.labelled]

    def of_labelled(self, outputs: Array | None = None) -> Array:
        """Give each labelled unit's outputs: the head's, or these of a stream or a member."""
        means = self.units.average(self.answers.outputs if outputs is None else outputs)
        return np.asarray(means[self.units.owners[self.labelled]])

    def score(self, outputs: Array | None = None) -> float | None:
        return self.task.score(self.targets, self.of_labelled(outputs)) if self.speakers else None

    def pearson(self, outputs: Array | None = None) -> float | None:
        return self.measures(outputs).get("pearson") if self.task.kind == "regression" else None

    def measures(self, outputs: Array | None = None) -> dict[str, float]:
        return self.task.measures(self.targets, self.of_labelled(outputs)) if self.speakers else {}

    @cached_property
    def scorecard(self) -> Scorecard:
        """The scores of what the served model gives. There must be labelled rows."""
        outputs = self.of_labelled()
        return Scorecard.of(
            self.decision, self.targets, self.finished_units, self.speakers, outputs
        )

    @cached_property
    def breakdowns(self) -> dict[str, Breakdown | None]:
        """By the manifest's other columns. None for one that makes no few large sets."""
        columns = dict.fromkeys(name for u in self.utterances for name in u.extras)
        scored = self.task, self.targets, self.finished_units, self.speakers
        return {name: Breakdown.of(self._cells(name), *scored) for name in columns}

    @property
    def groups(self) -> dict[str, dict[str, GroupScore]]:
        return {name: found.scores for name, found in self.breakdowns.items() if found}

    @property
    def gaps(self) -> dict[str, Gap]:
        return {name: found.gap for name, found in self.breakdowns.items() if found and found.gap}

    def _cells(self, column: str) -> list[str]:
        """A unit has a value only if all its utterances share it."""
        cells = np.array([utterance.extras.get(column, "") for utterance in self.utterances])
        owners = self.units.owners
        mixed = np.isin(owners, owners[cells != cells[self.units.first_rows][owners]])
        return list(map(str, np.where(mixed, "", cells)[self.labelled]))

    def agreement(self, rated: Sequence[Utterance]) -> Agreement | None:
        """Score the votes for these utterances, and take alpha from those for all `rated`."""
        return Agreement.of(self.task, self.utterances, self.finished, rated)

    def by_corpus(self) -> dict[str, "Predictions"]:
        names = np.array([utterance.corpus for utterance in self.utterances])
        return {
            name: self._take(np.flatnonzero(names == name)) for name in np.unique(names).tolist()
        }

    def _take(self, rows: Array) -> "Predictions":
        part = [self.utterances[row] for row in rows], self.answers.take(rows)
        return Predictions(self.decision, *part, already_finished=self.finished[rows])

    def speaker_shifts(self, outputs: Array | None = None) -> SpeakerShifts:
        return SpeakerShifts.fit(self.of_labelled(outputs), self.targets, self.speakers)

    @property
    def n_declined(self) -> int:
        return int(np.count_nonzero(declined(self.of_labelled())))

    @property
    def finished_units(self) -> Array:
        """The `finished` outputs of the labelled units."""
        return self.of_labelled(self.finished)


@dataclass(frozen=True)
class EnsembleResult:
    """A stream's members at one point. The stream's outputs are the mean over the first axis."""

    params: Params
    members: Sequence[Member]
    cv: Array
    """(n_members, n_utterances, n_outputs), for the rows of `Results.cv`."""
    test: Array = field(default_factory=lambda: np.empty(0))
    """The same, for the rows of `Results.test`, once the search is over."""
    numbers: Sequence[int] = ()
    """The members' numbers in the stream. With the blocks 3-8, for example, the first is not 0."""


@dataclass(frozen=True)
class StreamResult:
    weight: float
    trials: Sequence[Trial]
    chosen: EnsembleResult
    finalists: Sequence[EnsembleResult]
    """One for each ``N``, ascending, if the stream has `every_size`. Otherwise only `chosen`."""
    width: int = 0
    """The length of the front end's rows."""
    warnings: Sequence[str] = ()
    hopeless: bool = False
    """Whether it lay so far behind another stream that only a small form of it was searched."""

    def with_each(self, change: Callable[[EnsembleResult], EnsembleResult]) -> Self:
        """Change every finalist, the chosen one among them."""
        finalists = [change(each) for each in self.finalists]
        chosen = next(each for each in finalists if each.params == self.chosen.params)
        return replace(self, chosen=chosen, finalists=finalists)


@dataclass(frozen=True)
class SpeakerResult:
    """The test set under speaker scaling when the speakers are not given."""

    clustered: Predictions
    single: Predictions
    """One utterance at a time, so by the globally scaled members."""
    clustering: Mapping[str, float]
    """How well the clusters match the manifest's speakers."""


@dataclass(frozen=True, kw_only=True)
class Results:
    settings: Settings
    training: Corpus
    """The train and dev utterances, which `folds` index."""
    folds: Sequence[Fold]
    model: Model
    streams: Mapping[str, StreamResult]
    fusion_trials: Sequence[Trial]
    """Their parameters are ``weight.<stream>``. Empty with one stream."""
    cv: Predictions
    """The held-out predictions for all training utterances, or for the dev split."""
    test: Predictions
    """May have no utterances. With speaker scaling, by the manifest's speakers."""
    robustness: Mapping[str, Predictions] = field(default_factory=dict)
    """By condition: one sample of `test` or, if that has no labels, of `cv`. Each clip is alone."""
    speakers: SpeakerResult | None = None
    nested: Predictions | None = None
    """All outer folds of nested cross-validation, or the corpora that were left out."""
    n_outer_folds: int = 0
    warnings: Sequence[str] = ()
    globally_scaled: Mapping[str, StreamResult] = field(default_factory=dict)
    """With speaker scaling, the streams that answer for unknown speakers. They are not tested."""
    studies: Mapping[str, str] = field(default_factory=dict)
    """Their names, by ``<scaling>.<subject>``."""

    @property
    def task(self) -> Task:
        return self.model.head.task

    @property
    def decision(self) -> Decision:
        return self.model.head.decision

    @property
    def same_voices(self) -> bool:
        """Whether the folds were made without knowing the speakers."""
        return self.training.picked and not all(self.training.speakers)

    @cached_property
    def agreement(self) -> Agreement | None:
        return self.least_biased[1].agreement([*self.training.utterances, *self.test.utterances])

    @property
    def least_biased(self) -> tuple[str, Predictions]:
        """The predictions to quote, and their key: ``test``, ``nested`` or ``cv``."""
        if self.test.speakers:
            return "test", self.test
        return ("nested", self.nested) if self.nested else ("cv", self.cv)
