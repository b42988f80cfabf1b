"""All that differs between classification and regression.

*Targets* are labels as numbers. *Scores* are an SVM's raw output and *outputs* are calibrated
scores. Both are (n_utterances, n_classes), or (n_utterances, 1) for regression.
A row that the model declined has outputs of NaN. *Finished* outputs have been rounded, or put to
a threshold.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from boaw_mlops.base.records import Array, Record
from boaw_mlops.learning import metrics
from boaw_mlops.learning.calibration import Calibration, fit_posteriors, match_moments
from boaw_mlops.learning.detection import Detector
from boaw_mlops.learning.linear import Ridge, Svm, class_margins
from boaw_mlops.learning.units import Units

EQUAL_PRIORS = (
    "Posteriors assume that all classes are equally common. Where a class is rarer than that, its "
    "posterior overstates its probability."
)
"""What to tell whoever reads a posterior."""


def declined(outputs: Array) -> Array:
    return np.asarray(np.isnan(outputs[:, 0]))


class _Task(Record):
    per_speaker: bool = False
    """Whether a speaker gets one decision, from the mean of their utterances' outputs."""

    @property
    def unit(self) -> str:
        return "speaker" if self.per_speaker else "utterance"

    def without_threshold(self) -> Self:
        return self.model_copy(update={"detector": None} if "detector" in vars(self) else {})

    def units(self, speakers: Sequence[str]) -> Units:
        return Units.of(speakers if self.per_speaker else [""] * len(speakers))


class Classification(_Task):
    kind: Literal["classification"] = "classification"
    classes: tuple[str, ...]
    detector: Detector | None = None
    """Without one, the highest posterior decides."""

    metric: ClassVar[str] = "uar"
    complexities: ClassVar[tuple[float, ...]] = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)

    @classmethod
    def of(cls, labels: Sequence[str], *, per_speaker: bool = False) -> Self:
        return cls(classes=tuple(sorted(set(labels))), per_speaker=per_speaker)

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
        from boaw_mlops.learning import ridge, svm  # A served model needs no solver.

        if learner == "ridge":
            goals = np.eye(len(self.classes))[targets]
            return ridge.fit_ridge(vectors, goals, self.shares(targets, weights), complexities)
        return svm.fit_svc(vectors, targets, complexities, weights)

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

    def shares(self, targets: Array, weights: Array | float = 1.0) -> Array:
        """Give each utterance's weight in the score."""
        sizes = np.bincount(targets, weights * np.ones(len(targets)))
        return np.asarray(weights / (sizes[targets] * np.count_nonzero(sizes)))

    def credits(self, targets: Array, outputs: Array) -> Array:
        """Split the score into one term for each utterance."""
        return np.asarray(self.shares(targets) * (self.answers(outputs) == targets))

    def measures(self, targets: Array, outputs: Array) -> dict[str, float]:
        answers = self.answers(outputs)
        accuracy, f1 = float(np.mean(targets == answers)), metrics.f1(targets, answers)
        return {"uar": metrics.uar(targets, answers), "accuracy": accuracy, "f1": f1}

    @property
    def chance(self) -> float:
        """The score of guessing."""
        return 1 / len(self.classes)

    def finish(self, outputs: Array) -> Array:
        """Give all of the posterior to the class that the threshold chooses."""
        if self.detector is None:
            return outputs
        is_positive = np.array(self.classes) == self.detector.positive
        detected = outputs[:, is_positive] >= self.detector.threshold
        return np.where(np.isnan(outputs), np.nan, detected == is_positive)

    def columns(self, outputs: Array, finished: Array) -> dict[str, Array]:
        """Lay outputs out as the model's answer."""
        labels = np.array([*self.classes, ""], dtype=object)[self.answers(finished)]
        posteriors = zip(self.classes, outputs.T, strict=True)
        return {"label": labels} | {f"p_{name}": column for name, column in posteriors}


class Regression(_Task):
    kind: Literal["regression"] = "regression"
    mean: float
    deviation: float
    scale: tuple[int, int] | None
    """The lowest and highest label, if predictions are rounded to whole numbers between them."""

    metric: ClassVar[str] = "spearman"
    chance: ClassVar[float] = 0.0
    complexities: ClassVar[tuple[float, ...]] = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)

    @classmethod
    def of(cls, labels: Sequence[str], *, rounded: bool, per_speaker: bool = False) -> Self:
        """`labels` has one for each decision."""
        values = np.array([float(label) for label in labels])
        whole = rounded and bool(np.all(values == np.round(values)))
        scale = (int(values.min()), int(values.max())) if whole else None
        return cls(mean=values.mean(), deviation=values.std(), scale=scale, per_speaker=per_speaker)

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
        from boaw_mlops.learning import ridge, svm  # A served model needs no solver.

        # Standardised labels let one range of C serve every unit of measurement.
        shares = self.shares(targets, weights)
        centred = targets - shares @ targets
        goals = centred / (np.sqrt(shares @ centred**2) if np.ptp(targets) else 1.0)
        machines = (
            ridge.fit_ridge(vectors, goals[:, None], shares, complexities)
            if learner == "ridge"
            else svm.fit_svr(vectors, goals, complexities, weights)
        )
        # At small C, offset and scale change with the training set. Fixing them lets a map that
        # was fitted to the folds' machines serve the final one.
        return [machine.standardised(vectors, shares) for machine in machines]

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

    def shares(self, targets: Array, weights: Array | float = 1.0) -> Array:
        return np.asarray(weights * np.full(len(targets), 1 / len(targets)))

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

    def columns(self, outputs: Array, finished: Array) -> dict[str, Array]:
        return {"value": finished[:, 0]}


Task = Annotated[Classification | Regression, Field(discriminator="kind")]


def posterior_facts(task: Task) -> dict[str, object]:
    """Give what a client needs in order to read the posteriors, if there are any."""
    if task.kind != "classification":
        return {}
    priors = dict.fromkeys(task.classes, 1 / len(task.classes))
    return {"priors": priors, "posterior_note": EQUAL_PRIORS}
