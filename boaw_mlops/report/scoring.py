"""Scores of any system on a run's held-out and test utterances, and how they are written."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from boaw_mlops.base.records import Array
from boaw_mlops.learning.intervals import Interval, difference_interval, score_interval
from boaw_mlops.report.blocks import Cell, Row
from boaw_mlops.training.results import Predictions, Results


@dataclass(frozen=True)
class Measure:
    title: str
    factor: int = 1
    decimals: int = 3

    def show(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return ""
        return f"{value * self.factor:{sign}z.{self.decimals}f}".replace("-", "−")

    def cell(self, key: str, sign: str = "") -> Cell:
        return lambda row: self.show(row[key], sign)

    def interval_cell(self, key: str, sign: str = "") -> Cell:
        def cell(row: Row) -> str:
            low, high = (self.show(row[f"{key}_{end}"], sign) for end in ("low", "high"))
            return low and f"[{low}, {high}]"

        return cell


MEASURES = {
    "uar": Measure("UAR (%)", 100, 1),
    "accuracy": Measure("Accuracy (%)", 100, 1),
    "spearman": Measure("Spearman"),
    "pearson": Measure("Pearson"),
    "ccc": Measure("CCC"),
    "mae": Measure("MAE"),
}


@dataclass(frozen=True)
class ScoredSet:
    """Some utterances. Outputs passed in cover all of them; only the labelled ones count."""

    key: str
    title: str
    predictions: Predictions
    seed: int

    @cached_property
    def speakers(self) -> list[str]:
        return [self.predictions.utterances[row].speaker for row in self.predictions.labelled]

    @property
    def targets(self) -> Array:
        return self.predictions.targets

    @property
    def outputs(self) -> Array:
        """The model's, for the labelled rows."""
        return self._labelled(self.predictions.outputs)

    def score(self, outputs: Array) -> float | None:
        task = self.predictions.task
        return task.score(self.targets, self._labelled(outputs)) if self.speakers else None

    def estimate(self, outputs: Array) -> Row:
        """Give the score and the ends of its interval, as ``cv``, ``cv_low`` and so on."""
        task, outputs_scored = self.predictions.task, self._labelled(outputs)
        interval = score_interval(task, self.targets, outputs_scored, self.speakers, seed=self.seed)
        return self._row(self.score(outputs), interval)

    def difference(self, first: Array, second: Array) -> Row:
        """Like `estimate`, for the score of `first` minus that of `second`."""
        ahead, behind = self.score(first), self.score(second)
        interval = difference_interval(
            self.predictions.task,
            self.targets,
            self._labelled(first),
            self._labelled(second),
            self.speakers,
            seed=self.seed,
        )
        return self._row(None if ahead is None or behind is None else ahead - behind, interval)

    def _labelled(self, outputs: Array) -> Array:
        return outputs if len(outputs) == len(self.speakers) else outputs[self.predictions.labelled]

    def _row(self, value: float | None, interval: Interval | None) -> Row:
        low, high = interval or (None, None)
        return {self.key: value, f"{self.key}_low": low, f"{self.key}_high": high}


@dataclass(frozen=True)
class Scoring:
    cv: ScoredSet
    test: ScoredSet
    measure: Measure
    """The one that the run selects by."""

    @classmethod
    def of(cls, results: Results) -> Self:
        seed = results.settings.seed
        return cls(
            ScoredSet("cv", "Dev" if results.training.only("dev") else "CV", results.cv, seed),
            ScoredSet("test", "Test", results.test, seed),
            MEASURES[results.task.metric],
        )

    @classmethod
    def least_biased(cls, results: Results) -> Self:
        """Put the nested predictions, if there are any, in place of those that chose settings."""
        scoring = cls.of(results)
        if results.nested is None:
            return scoring
        return replace(
            scoring, cv=ScoredSet("nested", "Nested CV", results.nested, scoring.cv.seed)
        )

    def title(self, key: str) -> str:
        return next(each.title for each in (self.cv, self.test) if each.key == key)

    @property
    def caveat(self) -> str:
        """What to add to a caption that shows `cv`, if that chose the settings."""
        optimistic = f" {self.cv.title} chose the settings, so it is optimistic."
        return optimistic if self.cv.key == "cv" else ""

    @property
    def sets(self) -> list[ScoredSet]:
        """Those that have labels."""
        return [each for each in (self.cv, self.test) if each.speakers]

    def score_cells(self) -> dict[str, Cell]:
        return {each.title: self.measure.cell(each.key) for each in self.sets}

    def estimate_cells(self, sign: str = "") -> dict[str, Cell]:
        return {
            heading: cell
            for each in self.sets
            for heading, cell in (
                (each.title, self.measure.cell(each.key, sign)),
                (f"{each.title}, 95%", self.measure.interval_cell(each.key, sign)),
            )
        }
