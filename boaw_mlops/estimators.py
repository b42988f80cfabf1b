"""The BoAW stream as scikit-learn estimators. ``X`` is a list of (n_frames, n_dims) arrays."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from pydantic import ValidationError
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array, R, Record
from boaw_mlops.base.workers import Item, Result, Workers, local_workers
from boaw_mlops.corpus.splits.folds import group_folds
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import Mfcc
from boaw_mlops.frontends.frames import FrameFile, Frames
from boaw_mlops.learning.tasks import Classification, Regression, Task
from boaw_mlops.model.ensemble import Ensemble, Fusion, member_outputs
from boaw_mlops.poolers.bag import Weighting
from boaw_mlops.poolers.base import Fitting
from boaw_mlops.poolers.boaw import BoawStream
from boaw_mlops.poolers.codebook import Method, Scaling
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.members import member_seed
from boaw_mlops.training.problem import Problem, Rows

__all__ = ["BoawClassifier", "BoawRegressor", "BoawTransformer"]

_STREAM = "boaw"


@dataclass(kw_only=True, eq=False, repr=False)
class _BagsOfWords(BaseEstimator):  # type: ignore[misc]
    """The settings of `BoawStream`, each with one value."""

    N: int = 1024
    a: int = 5
    codebook: Method = "random"
    frame_scaling: Scaling = "standard"
    sigma: float = 0.0
    weighting: Weighting = "sqrt"
    idf: bool = False
    deltas: bool = True
    """Whether the second half of each frame holds deltas, which get half of the words."""
    random_state: int | np.random.RandomState | None = 0

    def _stream(self, **settings: object) -> BoawStream:
        fixed = {name: [getattr(self, name)] for name in BoawStream().space()}
        try:
            frontend = Mfcc(deltas=self.deltas)  # Only says how many codebooks there are.
            return BoawStream.model_validate({"frontend": frontend, **fixed, **settings})
        except ValidationError as error:
            fault = error.errors()[0]
            place = f"{fault['loc'][0]} = {fault['input']!r}: " if fault["loc"] else ""
            raise InputError(f"{type(self).__name__}: {place}{fault['msg']}.") from None

    def _seed(self) -> int:
        rng = check_random_state(self.random_state)
        given = self.random_state
        return int(given if isinstance(given, Integral) else rng.randint(2**31))

    def _training_frames(self, X: Iterable[ArrayLike]) -> Frames:
        frames = _frames(X)
        self.n_features_in_ = frames.values.shape[1]
        if self.deltas and self.n_features_in_ % 2:
            raise InputError(
                f"Frames of {self.n_features_in_} values have no half that holds deltas. "
                "Set deltas=False."
            )
        return frames


class BoawTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _BagsOfWords):  # type: ignore[misc]
    """Learns one codebook, and turns each utterance into its (N,) bag of words.

    >>> utterances = list(np.random.default_rng(0).normal(size=(3, 50, 4)))
    >>> BoawTransformer(N=16).fit_transform(utterances).shape
    (3, 16)
    """

    def fit(self, X: Iterable[ArrayLike], y: object = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Iterable[ArrayLike], y: object = None) -> Array:
        stream, frames = self._stream(), self._training_frames(X)
        fitting = Fitting(
            frames=frames,
            frames_key="",
            rows=np.arange(len(frames)),
            speakers=(),
            member=0,
            seed=member_seed(self._seed(), 0),
            options={name: values[0] for name, values in stream.space().items() if name != "N"},
            sizes=stream.N,
            cache=_NO_CACHE,
        )
        self._n_features_out, self.pooler_, vectors = next(stream.fit(fitting))
        return vectors

    def transform(self, X: Iterable[ArrayLike]) -> Array:
        check_is_fitted(self, "pooler_")
        return self.pooler_.pool(_frames(X))


@dataclass(kw_only=True, eq=False, repr=False)
class _Ensemble(_BagsOfWords):
    C: float = 1e-3
    members: int = 10
    folds: int = 10
    """At most this many inner folds give the held-out scores that calibrate each member."""
    n_jobs: int | None = None
    """Threads. None is one, and -1 is one per core."""

    # With metadata routing on, a search passes its groups here without being asked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def _fit(
        self, X: Iterable[ArrayLike], task: Task, labels: Sequence[str], groups: ArrayLike | None
    ) -> Self:
        stream = self._stream(C=[self.C], members=self.members, max_rows=0)
        frames = self._training_frames(X)
        check_consistent_length(frames.lengths, labels, groups)
        speakers = range(len(labels)) if groups is None else column_or_1d(groups)
        rows, seed = Rows.of([str(speaker) for speaker in speakers]), self._seed()
        labelled = list(map(_Labelled, rows.groups, labels))
        folds = group_folds(labelled, task.kind == "classification", seed, self.folds)
        problem = Problem(task, task.targets(labels), rows, folds, seed)
        with local_workers(effective_n_jobs(self.n_jobs)) as workers:
            file, quiet = FrameFile("", frames=frames), _QuietWorkers(workers.executor)
            evaluator = StreamEvaluator(_STREAM, stream, file, problem, _NO_CACHE, quiet)
            points = [{"N": stream.N[0], "C": evaluator.complexities[0]}]
            held_out = evaluator.held_out(points, stream.members)
            (members,) = evaluator.refit(points, held_out)
        outputs = np.mean([member.outputs for member in held_out[0]], axis=0)
        self.task_ = task
        self.model_ = Fusion(
            streams={_STREAM: Ensemble(weight=1, members=tuple(members))},
            rescaling=task.rescaling(outputs),
        )
        return self

    def _outputs(self, X: Iterable[ArrayLike]) -> Array:
        check_is_fitted(self, "model_")
        with ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as threads:
            return self.model_.predict(member_outputs(self.task_, {_STREAM: _frames(X)}, threads))


class BoawClassifier(ClassifierMixin, _Ensemble):  # type: ignore[misc]
    """The mean of `members` class-balanced, calibrated SVMs, each with a codebook of its own."""

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit all members. With `groups` (speakers), each inner fold holds out whole groups."""
        labels = column_or_1d(y)
        check_classification_targets(labels)
        self.classes_, targets = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"Classification needs 2 classes, but y has {self.classes_.tolist()}.")
        task = Classification(classes=tuple(map(str, self.classes_)))
        return self._fit(X, task, [task.classes[target] for target in targets], groups)

    def predict_proba(self, X: Iterable[ArrayLike]) -> Array:
        """Give (n_utterances, n_classes) posteriors, as if all classes were equally frequent."""
        return self._outputs(X)

    def predict(self, X: Iterable[ArrayLike]) -> Array:
        best = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class BoawRegressor(RegressorMixin, _Ensemble):  # type: ignore[misc]
    """The mean of `members` SVRs, brought to the labels' mean and deviation. It never rounds."""

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit all members. With `groups` (speakers), each inner fold holds out whole groups."""
        values = column_or_1d(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"))
        labels = [repr(value) for value in values.tolist()]
        return self._fit(X, Regression.of(labels), labels, groups)

    def predict(self, X: Iterable[ArrayLike]) -> Array:
        return self._outputs(X)[:, 0]


def _frames(X: Iterable[Any]) -> Frames:
    utterances = [np.asarray(utterance, np.float32) for utterance in X]
    if not utterances:
        raise InputError("X is empty. Give one (n_frames, n_dims) array for each utterance.")
    for row, frames in enumerate(utterances):
        if frames.ndim != 2 or not frames.size or frames.shape[1] != utterances[0].shape[1]:
            raise InputError(
                f"X[{row}] has the shape {frames.shape}. Each utterance is (n_frames, n_dims), "
                "with at least one frame, and the same n_dims throughout."
            )
        if not np.isfinite(frames).all():
            raise InputError(f"X[{row}] holds NaN or infinity. Replace or remove those frames.")
    return Frames.of(utterances)


class _QuietWorkers(Workers):
    """A search fits hundreds of estimators, so none shows its progress."""

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], *_: Any, **__: Any
    ) -> list[Result]:
        return list(self.executor.map(function, items))


class _Labelled(NamedTuple):
    group: str
    label: str


class _NoCache(Cache):
    """An estimator does each piece of work once, and leaves no files."""

    def get(self, section: str, key: str, kind: type[R]) -> None:
        return None

    def put(self, section: str, key: str, record: Record) -> None:
        pass


_NO_CACHE = _NoCache(Path())
