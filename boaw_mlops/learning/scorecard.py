"""A finished system's score on some utterances: by class and speaker too, and how sure it is."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array, Record
from boaw_mlops.learning.decision import Decision
from boaw_mlops.learning.detection import auc
from boaw_mlops.learning.intervals import (
    Interval,
    auc_interval,
    interval_ends,
    score_interval,
    share_interval,
)
from boaw_mlops.learning.metrics import confusion_matrix
from boaw_mlops.learning.tasks import Classification, Task, declined


class SpeakerScore(Record):
    speaker: str
    utterances: int
    score: float | None
    """None for a correlation with labels that do not vary."""
    pearson: float | None = None


class Confusion(Record):
    classes: tuple[str, ...]
    counts: list[list[int]]
    """A row for each true class, and a column for each answer."""
    declined: list[int]
    """For each true class, how many more got no answer."""

    @classmethod
    def of(cls, task: Classification, targets: Array, outputs: Array) -> Self:
        n = len(task.classes)
        answers = np.where(declined(outputs), n, task.predicted(outputs))
        counts = confusion_matrix(targets, answers, n + 1)[:n]
        return cls(
            classes=task.classes, counts=counts[:, :n].tolist(), declined=counts[:, n].tolist()
        )

    def table(self) -> pd.DataFrame:
        """Give the counts, with the declined rows as a last column."""
        return pd.DataFrame(
            np.column_stack([self.counts, self.declined]),
            pd.Index(self.classes, name="true"),
            pd.Index([*self.classes, "(declined)"], name="answered"),
        )

    def recall(self) -> dict[str, float | None]:
        tallies = zip(self.classes, np.diagonal(self.counts), self.table().sum(axis=1), strict=True)
        return {name: hits / size if size else None for name, hits, size in tallies}


class Scorecard(Record):
    metric: str
    score: float
    interval: Interval | None
    """None with too few speakers, or if some utterance's speaker is not known."""
    measures: dict[str, float]
    unit: str
    """What gets one decision: ``utterance`` or ``speaker``."""
    utterances: int
    """The number of decisions."""
    declined: int
    """How many of them got no answer, and so count as wrong."""
    recall: dict[str, float | None]
    """By class, with None for a class that no utterance has. Empty for regression."""
    confusion: Confusion | None
    detection: dict[str, float]
    """For a model with a threshold: AUC, sensitivity and specificity, with their intervals."""
    positive: str | None
    """The class that it detects."""
    speakers: list[SpeakerScore]

    @classmethod
    def of(
        cls,
        decision: Decision,
        targets: Array,
        outputs: Array,
        speakers: Sequence[str],
        posteriors: Array | None = None,
    ) -> Self:
        """Score finished (n_decisions, n_outputs) outputs. An unknown speaker is an empty string.

        A decision with a threshold also needs the `posteriors` that were put to it.
        """
        task = decision.task
        by_speaker = [
            SpeakerScore(
                speaker=speaker,
                utterances=len(rows),
                score=measures[task.metric],
                pearson=measures.get("pearson"),
            )
            for speaker, rows, measures in measures_by(speakers, task, targets, outputs)
            if speaker and not decision.per_speaker
        ]
        confusion = Confusion.of(task, targets, outputs) if task.kind == "classification" else None
        return cls(
            metric=task.metric,
            score=task.score(targets, outputs),
            interval=score_interval(task, targets, outputs, speakers) if all(speakers) else None,
            measures=task.measures(targets, outputs),
            unit=decision.unit,
            utterances=len(targets),
            declined=np.count_nonzero(declined(outputs)),
            recall=confusion.recall() if confusion else {},
            confusion=confusion,
            detection=detection_measures(decision, targets, posteriors, outputs, speakers),
            positive=decision.detector.positive if decision.detector else None,
            speakers=by_speaker,
        )

    def metrics(self) -> dict[str, float]:
        interval = interval_ends(self.metric, self.interval)
        return self.measures | interval | self.detection | {"declined": self.declined}

    def speaker_columns(self) -> dict[str, list[object]]:
        pearson: list[object] = [each.pearson for each in self.speakers]
        return {
            "speaker": [each.speaker for each in self.speakers],
            "utterances": [each.utterances for each in self.speakers],
            self.metric: [each.score for each in self.speakers],
            **({"pearson": pearson} if "pearson" in self.measures else {}),
        }


def measures_by(
    values: Sequence[str], task: Task, targets: Array, outputs: Array
) -> Iterator[tuple[str, list[int], dict[str, float | None]]]:
    """Measure the rows of each value, in order. Labels that do not vary have no correlation."""
    members = defaultdict(list)
    for row, value in enumerate(values):
        members[value].append(row)
    for value, rows in sorted(members.items()):
        measures: dict[str, float | None] = dict(task.measures(targets[rows], outputs[rows]))
        if task.kind == "regression" and not np.ptp(targets[rows]):
            measures |= dict.fromkeys(("spearman", "pearson", "ccc"))
        yield value, rows, measures


def detection_measures(
    decision: Decision,
    targets: Array,
    posteriors: Array | None,
    finished: Array,
    speakers: Sequence[str],
) -> dict[str, float]:
    """Give AUC, sensitivity and specificity, with intervals as ``auc_low`` and so on.

    A decision without a threshold has none of them.
    """
    task, detector = decision.task, decision.detector
    if posteriors is None or not (isinstance(task, Classification) and detector):
        return {}
    positive = task.classes.index(detector.positive)
    present, right = targets == positive, task.predicted(finished) == targets
    measures: dict[str, float] = {}

    def n_speakers(rows: Array) -> int:
        return len(set(np.asarray(speakers)[rows]))

    if 0 < present.sum() < len(present):
        area = auc(present, posteriors[:, positive])
        interval = (
            auc_interval(present, posteriors[:, positive], speakers) if all(speakers) else None
        )
        if interval and area in (0, 1):
            # Resampling finds no width. An AUC varies at most as a share of the smaller class does.
            interval = share_interval(area, min(n_speakers(present), n_speakers(~present)))
        measures |= {"auc": area, **interval_ends("auc", interval)}
    for name, rows in (("sensitivity", present), ("specificity", ~present)):
        if rows.any():
            measures[name] = share = float(right[rows].mean())
            measures |= interval_ends(
                name, share_interval(share, n_speakers(rows)) if all(speakers) else None
            )
    return measures | {"threshold": detector.threshold}
