"""All that differs between classification and regression.

*Targets* are labels as numbers. *Margins* are an SVM's raw values, and *outputs* are calibrated
margins: posteriors, or a number. Both are (n_rows, n_classes), or (n_rows, 1) for regression.
A row whose outputs are NaN got no answer, and is scored as a miss.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from boaw_mlops.base.records import Array, Record
from boaw_mlops.learning import metrics
from boaw_mlops.learning.calibration import Calibration, fit_posteriors, match_moments
from boaw_mlops.learning.linear import Ridge, Svm, class_margins

EQUAL_PRIORS = (
    "Posteriors assume that all classes are equally common. Where a class is rarer than that, its "
    "posterior overstates its probability."
)
"""What to tell whoever reads a posterior."""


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
        self,
        vectors: Array,
        targets: Array,
        complexities: Sequence[float],
        learner: str = "svm",
        weights: Array | float = 1.0,
    ) -> Sequence[Svm]:
        from boaw_mlops.learning import svm  # A served model needs no solver.

        if learner == "ridge":
            goals = np.eye(len(self.classes))[targets]
            return svm.fit_ridge(vectors, goals, self.shares(targets, weights), complexities)
        return svm.fit_svc(vectors, targets, complexities, weights)

    def margins(self, svm: Svm, vectors: Array) -> Array:
        values = svm.apply(vectors)
        return values if isinstance(svm, Ridge) else class_margins(values, len(self.classes))

    def calibrate(self, margins: Array, targets: Array, learnt: Array) -> Calibration:
        """Fit to held-out `margins` and their `targets`. `learnt` are the final fit's targets."""
        return fit_posteriors(margins, targets, np.bincount(learnt))

    def rescaling(self, outputs: Array) -> Calibration | None:
        """Averaged posteriors are posteriors already."""
        return None

    def predicted(self, outputs: Array) -> Array:
        """Give the number of the likeliest class, or -1 for a declined row."""
        return np.where(declined(outputs), -1, outputs.argmax(axis=1))

    def score(self, targets: Array, outputs: Array) -> float:
        return metrics.uar(targets, self.predicted(outputs))

    def shares(self, targets: Array, weights: Array | float = 1.0) -> Array:
        """Give each utterance's weight in the score."""
        sizes = np.bincount(targets, weights * np.ones(len(targets)))
        return np.asarray(weights / (sizes[targets] * np.count_nonzero(sizes)))

    def credits(self, targets: Array, outputs: Array) -> Array:
        """Split the score into a sum, with one term for each utterance."""
        return np.asarray(self.shares(targets) * (self.predicted(outputs) == targets))

    def measures(self, targets: Array, outputs: Array) -> dict[str, float]:
        predicted = self.predicted(outputs)
        accuracy, f1 = float(np.mean(targets == predicted)), metrics.f1(targets, predicted)
        return {"uar": metrics.uar(targets, predicted), "accuracy": accuracy, "f1": f1}

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def chance(self) -> float:
        """The score of guessing."""
        return 1 / len(self.classes)


class Regression(Record):
    kind: Literal["regression"] = "regression"
    mean: float
    deviation: float

    metric: ClassVar[str] = "spearman"
    chance: ClassVar[float] = 0.0
    n_outputs: ClassVar[int] = 1
    complexities: ClassVar[tuple[float, ...]] = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        values = np.array([float(label) for label in labels])
        return cls(mean=values.mean(), deviation=values.std())

    def targets(self, labels: Sequence[str]) -> Array:
        return np.array([float(label) for label in labels])

    def fit(
        self,
        vectors: Array,
        targets: Array,
        complexities: Sequence[float],
        learner: str = "svm",
        weights: Array | float = 1.0,
    ) -> Sequence[Svm]:
        from boaw_mlops.learning import svm  # A served model needs no solver.

        # Standardised labels let one range of C serve every unit of measurement.
        shares = self.shares(targets, weights)
        centred = targets - shares @ targets
        goals = centred / (np.sqrt(shares @ centred**2) if np.ptp(targets) else 1.0)
        machines = (
            svm.fit_ridge(vectors, goals[:, None], shares, complexities)
            if learner == "ridge"
            else svm.fit_svr(vectors, goals, complexities, weights)
        )
        # At small C, offset and scale change with the training set. Fixing them lets a map that
        # was fitted to the folds' machines serve the final one.
        return [machine.standardised(vectors, shares) for machine in machines]

    def margins(self, svm: Svm, vectors: Array) -> Array:
        return svm.apply(vectors)

    def calibrate(self, margins: Array, targets: Array, learnt: Array) -> Calibration:
        return match_moments(margins, 0.0, self.mean, self.deviation)

    def rescaling(self, outputs: Array) -> Calibration | None:
        """Averaging narrows the predictions, so they are widened to the labels' deviation again."""
        return match_moments(outputs, self.mean, self.mean, self.deviation)

    def predicted(self, outputs: Array) -> Array:
        """A declined row counts as the mean label, which says nothing about it."""
        return np.where(declined(outputs), self.mean, outputs[:, 0])

    def score(self, targets: Array, outputs: Array) -> float:
        return metrics.spearman(targets, self.predicted(outputs))

    def shares(self, targets: Array, weights: Array | float = 1.0) -> Array:
        return np.asarray(weights * np.full(len(targets), 1 / len(targets)))

    def credits(self, targets: Array, outputs: Array) -> Array:
        both = targets, self.predicted(outputs)
        x, y = (metrics.ranks(each) - (len(each) + 1) / 2 for each in both)
        return np.asarray(x * y / (np.sqrt((x @ x) * (y @ y)) or 1))

    def measures(self, targets: Array, outputs: Array) -> dict[str, float]:
        measures = (metrics.spearman, metrics.pearson, metrics.ccc, metrics.mae)
        return {measure.__name__: measure(targets, self.predicted(outputs)) for measure in measures}


Task = Annotated[Classification | Regression, Field(discriminator="kind")]
