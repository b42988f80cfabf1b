"""Scores of any system on a job's held-out and test utterances, and how they are written."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from boaw_mlops.base import display
from boaw_mlops.base.records import Array
from boaw_mlops.learning.intervals import Resampling
from boaw_mlops.learning.metrics import pearson
from boaw_mlops.report.blocks import Cell, Row
from boaw_mlops.training.results import Predictions, Results


class Measure(display.Measure):
    """With a true minus sign, and as cells of tables."""

    def show(self, value: float | None, sign: str = "") -> str:
        return super().show(value, sign).replace("-", "−")

    def cell(self, key: str, sign: str = "") -> Cell:
        return lambda row: self.show(row[key], sign)

    def interval_cell(self, key: str, sign: str = "") -> Cell:
        def cell(row: Row) -> str:
            low, high = (self.show(row[f"{key}_{end}"], sign) for end in ("low", "high"))
            return low and f"[{low}, {high}]"

        return cell


MEASURES = {key: Measure(*measure) for key, measure in display.MEASURES.items()}


def describe(metric: str, score: float | None, pearson: float | None = None) -> str:
    """Write a score for a sentence, with Pearson's r beside Spearman's.

    >>> describe("uar", 0.5), describe("spearman", 0.5, -0.25)
    ('UAR 50.0%', 'Spearman 0.500 (Pearson −0.250)')
    """
    name, percent, _ = MEASURES[metric].title.partition(" (%)")
    beside = "" if pearson is None else f" (Pearson {MEASURES['pearson'].show(pearson)})"
    return f"{name} {MEASURES[metric].show(score)}{percent and '%'}{beside}"


def pearson_cell(key: str, sign: str = "") -> Cell:
    """Only rows about a number have one. A column without any is not shown."""
    return lambda row: MEASURES["pearson"].show(row.get(key), sign)


@dataclass(frozen=True)
class ScoredSet(Predictions):
    """Predictions under the names that the report gives them."""

    key: str
    title: str
    seed: int

    @classmethod
    def of(cls, key: str, title: str, predictions: Predictions, seed: int) -> Self:
        scored = predictions.decision, predictions.utterances, predictions.answers
        return cls(*scored, key, title, seed, already_finished=predictions.already_finished)

    def scores(self, outputs: Array) -> dict[str, float | None]:
        """Give a score as ``cv`` and, for a number, Pearson's r as ``cv_pearson``."""
        found = {self.key: self.score(outputs)}
        if self.task.kind == "regression":
            found[f"{self.key}_pearson"] = self.pearson(outputs)
        return found

    def pearson(self, outputs: Array | None = None) -> float | None:
        """Spare the other measures, since this is asked for thousands of times."""
        if self.task.kind != "regression" or not self.speakers:
            return None
        return pearson(self.targets, self.task.predicted(self.of_labelled(outputs)))

    def describe(self, outputs: Array) -> str:
        """Write a score for a sentence."""
        return describe(self.task.metric, *self.scores(outputs).values())

    def estimate(self, outputs: Array, baseline: Array | None = None) -> Row:
        """Give a score, or its lead over a baseline, as ``cv``, ``cv_low`` and ``cv_high``."""
        scores, ours = self.scores(outputs), self.of_labelled(outputs)
        if baseline is not None and self.speakers:
            behind = self.scores(baseline)
            scores = {key: (score or 0) - (behind[key] or 0) for key, score in scores.items()}
        if not all(self.speakers):
            interval = None
        elif baseline is None:
            interval = self._resampling.score(ours)
        else:
            interval = self._resampling.difference(ours, self.of_labelled(baseline))
        low, high = interval or (None, None)
        return {self.key: None, f"{self.key}_low": low, f"{self.key}_high": high} | scores

    @cached_property
    def _resampling(self) -> Resampling:
        return Resampling(self.task, self.targets, self.speakers, self.seed)


@dataclass(frozen=True)
class Scoring:
    cv: ScoredSet
    test: ScoredSet
    measure: Measure
    """The one that the job selects by."""

    @classmethod
    def of(cls, results: Results) -> Self:
        seed = results.settings.seed
        return cls(
            ScoredSet.of("cv", "Dev" if results.training.only("dev") else "CV", results.cv, seed),
            ScoredSet.of("test", "Test", results.test, seed),
            MEASURES[results.task.metric],
        )

    @classmethod
    def least_biased(cls, results: Results) -> Self:
        """Put the nested predictions, if there are any, in place of those that chose settings."""
        scoring = cls.of(results)
        if results.nested is None:
            return scoring
        title = "Left out" if results.settings.leave_corpus_out else "Nested CV"
        return replace(scoring, cv=ScoredSet.of("nested", title, results.nested, scoring.cv.seed))

    def title(self, key: str) -> str:
        return next(each.title for each in (self.cv, self.test) if each.key == key)

    @property
    def optimistic(self) -> bool:
        return self.cv.key == "cv"

    @property
    def caveat(self) -> str:
        """What a table of scores must say where it is read without the page."""
        chose = f" {self.cv.title} chose the settings, so it is optimistic."
        counts = " Scores and counts are of speakers, who each get one decision."
        return chose * self.optimistic + counts * self.cv.decision.per_speaker

    @property
    def r(self) -> str:
        """What to add to the caption of a table that has such a column."""
        return " r is Pearson's." * (self.cv.task.kind == "regression")

    @property
    def hollow(self) -> str:
        """The same for a figure."""
        return " Hollow marks are Pearson's r." * (self.cv.task.kind == "regression")

    @property
    def axis(self) -> str:
        """The name of an axis that has those marks too."""
        return self.measure.title + " and Pearson" * (self.cv.task.kind == "regression")

    @property
    def sets_by_speaker(self) -> list[ScoredSet]:
        """Those in which a speaker can have a score of their own."""
        return [] if self.cv.decision.per_speaker else self.sets

    @property
    def sets(self) -> list[ScoredSet]:
        """Those that have labels."""
        return [each for each in (self.cv, self.test) if each.speakers]

    def score_cells(self) -> dict[str, Cell]:
        cells = self.estimate_cells()
        return {heading: cell for heading, cell in cells.items() if not heading.endswith("95%")}

    def estimate_cells(self, sign: str = "") -> dict[str, Cell]:
        return {
            heading: cell
            for each in self.sets
            for heading, cell in (
                (each.title, self.measure.cell(each.key, sign)),
                (f"{each.title}, 95%", self.measure.interval_cell(each.key, sign)),
                (f"{each.title} r", pearson_cell(f"{each.key}_pearson", sign)),
            )
        }
