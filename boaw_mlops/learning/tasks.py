"""All that differs between classification and regression.

*Targets* are labels as numbers. *Scores* are an SVM's raw output and *outputs* are calibrated
scores. Both are (n_utterances, n_classes), or (n_utterances, 1) for regression.
A row that the model declined has outputs of NaN.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from boaw_mlops.base.records import Array, Record
from boaw_mlops.learning import metrics
from boaw_mlops.learning.calibration import Calibration, fit_posteriors, match_moments
from boaw_mlops.learning.linear import Ridge, Svm, class_margins


def declined(outputs: Array) -> Array:
    return np.asarray(np.isnan(outputs[:, 0]))


class Classification(Record):
    kind: Literal["classification"] = "classification"
    classes: tuple[str, ...]

    metric: ClassVar[str] = "uar"
    complexities: ClassVar[tuple[float, ...]] = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        return cls(classes=tuple(sorted(set(labels))))

    def targets(self, labels: Sequence[str]) -> Array:
        index = {name: position for position, name in enumerate(self.classes)}
        return np.array([index[label] for label in labels], dtype=np.int64)

    def fit(
        self, vectors: Array, targets: Array, complexities: Sequence[float], learner: str = "svm"
    ) -> Sequence[Svm]:
        from boaw_mlops.learning import ridge, svm  # A served model needs no solver.

        if learner == "ridge":
            goals = np.eye(len(self.classes))[targets]
            return ridge.fit_ridge(vectors, goals, self.shares(targets), complexities)
        return svm.fit_svc(vectors, targets, complexities)

    def scores(self, svm: Svm, vectors: Array) -> Array:
        values = svm.decide(vectors)
        return values if isinstance(svm, Ridge) else class_margins(values, len(self.classes))

    def calibrate(self, scores: Array, targets: Array, learnt: Array) -> Calibration:
        """Fit to held-out `scores` and their `targets`. `learnt` are those of the final fit."""
        return fit_posteriors(scores, targets, np.bincount(learnt))

    def rescaling(self, outputs: Array) -> Calibration | None:
        """Averaged posteriors are posteriors already."""
        return None

    def answers(self, outputs: Array) -> Array:
        """Give what is compared with the targets. For a declined row, it is no class: -1."""
        return np.where(declined(outputs), -1, outputs.argmax(axis=1))

    def score(self, targets: Array, outputs: Array) -> float:
        return metrics.uar(targets, self.answers(outputs))

    def shares(self, targets: Array) -> Array:
        """Give each utterance's weight in the score."""
        sizes = np.bincount(targets)
        return np.asarray(1 / (sizes[targets] * np.count_nonzero(sizes)))

    def credits(self, targets: Array, outputs: Array) -> Array:
        """Split the score into one term for each utterance."""
        return np.asarray(self.shares(targets) * (self.answers(outputs) == targets))

    def measures(self, targets: Array, outputs: Array) -> dict[str, float]:
        accuracy = float(np.mean(targets == self.answers(outputs)))
        return {"uar": self.score(targets, outputs), "accuracy": accuracy}

    def finish(self, outputs: Array) -> Array:
        return outputs

    def columns(self, outputs: Array) -> dict[str, Array]:
        """Lay finished outputs out as the model's answer."""
        labels = np.array([*self.classes, ""], dtype=object)[self.answers(outputs)]
        posteriors = np.nan_to_num(outputs, nan=1 / len(self.classes)).T
        return {"label": labels} | {
            f"p_{k}": p for k, p in zip(self.classes, posteriors, strict=True)
        }


class Regression(Record):
    kind: Literal["regression"] = "regression"
    mean: float
    deviation: float
    scale: tuple[int, int] | None
    """The lowest and highest label, if predictions are rounded to whole numbers between them."""

    metric: ClassVar[str] = "spearman"
    complexities: ClassVar[tuple[float, ...]] = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)

    @classmethod
    def of(cls, labels: Sequence[str], *, rounded: bool) -> Self:
        values = np.array([float(label) for label in labels])
        whole = rounded and bool(np.all(values == np.round(values)))
        scale = (int(values.min()), int(values.max())) if whole else None
        return cls(mean=values.mean(), deviation=values.std(), scale=scale)

    def targets(self, labels: Sequence[str]) -> Array:
        return np.array([float(label) for label in labels])

    def fit(
        self, vectors: Array, targets: Array, complexities: Sequence[float], learner: str = "svm"
    ) -> Sequence[Svm]:
        from boaw_mlops.learning import ridge, svm  # A served model needs no solver.

        # Standardised labels let one range of C serve every unit of measurement.
        goals = (targets - self.mean) / (self.deviation or 1.0)
        machines = (
            ridge.fit_ridge(vectors, goals[:, None], self.shares(targets), complexities)
            if learner == "ridge"
            else svm.fit_svr(vectors, goals, complexities)
        )
        # At small C, offset and scale change with the training set. Fixing them lets a map that
        # was fitted to the folds' machines serve the final one.
        return [machine.standardised(vectors) for machine in machines]

    def scores(self, svm: Svm, vectors: Array) -> Array:
        return svm.decide(vectors)

    def calibrate(self, scores: Array, targets: Array, learnt: Array) -> Calibration:
        return match_moments(scores, 0.0, self.mean, self.deviation)

    def rescaling(self, outputs: Array) -> Calibration | None:
        """Averaging narrows the predictions, so they are widened to the labels' deviation again."""
        return match_moments(outputs, self.mean, self.mean, self.deviation)

    def answers(self, outputs: Array) -> Array:
        """A declined row counts as the mean label, which says nothing about it."""
        return np.where(declined(outputs), self.mean, outputs[:, 0])

    def score(self, targets: Array, outputs: Array) -> float:
        return metrics.spearman(targets, self.answers(outputs))

    def shares(self, targets: Array) -> Array:
        return np.full(len(targets), 1 / len(targets))

    def credits(self, targets: Array, outputs: Array) -> Array:
        both = targets, self.answers(outputs)
        x, y = (metrics.ranks(each) - (len(each) + 1) / 2 for each in both)
        return np.asarray(x * y / (np.sqrt((x @ x) * (y @ y)) or 1))

    def measures(self, targets: Array, outputs: Array) -> dict[str, float]:
        measures = (metrics.spearman, metrics.pearson, metrics.ccc, metrics.mae)
        return {measure.__name__: measure(targets, self.answers(outputs)) for measure in measures}

    def finish(self, outputs: Array) -> Array:
        """Round and clip, which comes after everything else."""
        return outputs if self.scale is None else np.clip(np.round(outputs), *self.scale) + 0.0

    def columns(self, outputs: Array) -> dict[str, Array]:
        return {"value": outputs[:, 0]}


Task = Annotated[Classification | Regression, Field(discriminator="kind")]
