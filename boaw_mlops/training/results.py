"""Everything that a run found out, for the report and for tracking.

Outputs are (n_utterances, n_outputs): posteriors in the order of `task.classes`, or one column
of values on the labels' scale. They are never rounded; `task.finish` does that.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.learning.adaptation import SpeakerShifts
from boaw_mlops.learning.scorecard import Scorecard
from boaw_mlops.learning.tasks import Task, declined
from boaw_mlops.learning.units import Units
from boaw_mlops.model.ensemble import Member
from boaw_mlops.model.predictor import Model
from boaw_mlops.training.members import Params
from boaw_mlops.training.trials import Trial


@dataclass(frozen=True)
class Predictions:
    """The whole model's outputs for some utterances, which need not all have labels.

    Scores count the task's units. So with decisions for speakers, `labelled`, `targets`,
    `speakers` and `of_labelled` have one entry for each speaker.
    """

    task: Task
    utterances: Sequence[Utterance]
    outputs: Array
    """Of each utterance by itself."""
    status: Array | None = field(default=None, kw_only=True)
    """Of each utterance, if they were screened. Those that were declined have outputs of NaN."""
    decided: Array | None = field(default=None, kw_only=True)
    """`finished`, if the outputs are from several models with thresholds of their own."""

    @classmethod
    def joined(cls, task: Task, parts: Sequence["Predictions"]) -> Self:
        outputs, status, decided = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("outputs", "status", "finished")
        )
        utterances = [utterance for part in parts for utterance in part.utterances]
        return cls(task, utterances, outputs, status=status, decided=decided)

    @cached_property
    def units(self) -> Units:
        return self.task.units([utterance.speaker for utterance in self.utterances])

    @cached_property
    def labelled(self) -> Array:
        """The first row with a label of each unit that has one."""
        rows = np.flatnonzero([bool(utterance.label) for utterance in self.utterances])
        return rows[np.unique(self.units.owners[rows], return_index=True)[1]]

    @cached_property
    def targets(self) -> Array:
        """Of the `labelled` rows."""
        return self.task.targets([self.utterances[row].label for row in self.labelled])

    @cached_property
    def speakers(self) -> list[str]:
        """Of the `labelled` rows."""
        return [self.utterances[row].speaker for row in self.labelled]

    def of_labelled(self, outputs: Array | None = None) -> Array:
        """Give the labelled units' share of these outputs, or of a stream's or member's."""
        pooled = self.units.pool(self.outputs if outputs is None else outputs)
        return np.asarray(pooled[self.units.owners[self.labelled]])

    def score(self, outputs: Array | None = None) -> float | None:
        return self.task.score(self.targets, self.of_labelled(outputs)) if self.speakers else None

    def measures(self, outputs: Array | None = None) -> dict[str, float]:
        return self.task.measures(self.targets, self.of_labelled(outputs)) if self.speakers else {}

    @cached_property
    def scorecard(self) -> Scorecard:
        """Of the answers that the served model gives. There must be labelled rows."""
        outputs = self.of_labelled()
        return Scorecard.of(self.task, self.targets, self.decisions, self.speakers, outputs)

    def by_corpus(self) -> dict[str, "Predictions"]:
        names = np.array([utterance.corpus for utterance in self.utterances])
        return {
            name: self._take(np.flatnonzero(names == name)) for name in np.unique(names).tolist()
        }

    def _take(self, rows: Array) -> "Predictions":
        utterances = [self.utterances[row] for row in rows]
        return Predictions(self.task, utterances, self.outputs[rows], decided=self.finished[rows])

    def speaker_shifts(self, outputs: Array | None = None) -> SpeakerShifts | None:
        if self.task.per_speaker:
            return None
        return SpeakerShifts.fit(self.of_labelled(outputs), self.targets, self.speakers)

    @property
    def n_declined(self) -> int:
        return int(np.count_nonzero(declined(self.of_labelled())))

    @cached_property
    def finished(self) -> Array:
        """The outputs as the served model decides by them."""
        if self.decided is not None:
            return self.decided
        return self.task.finish(self.units.share(self.outputs))

    @property
    def decisions(self) -> Array:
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
    """The members' positions in the stream, which start later with a range of blocks."""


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
    """Held out: all training utterances, or the dev split."""
    test: Predictions
    """May have no utterances. With speaker scaling, by the manifest's speakers."""
    robustness: Mapping[str, Predictions] = field(default_factory=dict)
    """By condition: one sample of `test` or, if that has no labels, of `cv`. Each clip is alone."""
    speakers: SpeakerResult | None = None
    nested: Predictions | None = None
    """The pooled outer folds of nested cross-validation, or the corpora that were left out."""
    n_outer_folds: int = 0
    warnings: Sequence[str] = ()
    globally_scaled: Mapping[str, StreamResult] = field(default_factory=dict)
    """With speaker scaling, the streams that answer for unknown speakers. They are not tested."""
    studies: Mapping[str, str] = field(default_factory=dict)
    """Their names, by ``<scaling>.<subject>``."""

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def least_biased(self) -> tuple[str, Predictions]:
        """The predictions to quote, and their key: ``test``, ``nested`` or ``cv``."""
        if self.test.speakers:
            return "test", self.test
        return ("nested", self.nested) if self.nested else ("cv", self.cv)
