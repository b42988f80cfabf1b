import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import boaw_mlops
from boaw_mlops import InputError, estimators
from boaw_mlops.corpus.audio import decode
from boaw_mlops.estimators import BoawClassifier, BoawRegressor, BoawTransformer
from boaw_mlops.frontends import Mfcc
from boaw_mlops.poolers.boaw import BoawStream
from tests.support import BOAW_ONLY, tiny

SMALL = {"N": 16, "a": 2, "members": 2, "folds": 3, "C": 0.1}
LEVELS, SPEAKERS = np.tile([0, 1, 2], 12), np.repeat(np.arange(6), 6)
LABELS = np.array([10, 2, 1])[LEVELS]
_rng = np.random.default_rng(0)
X = [_rng.normal(level, 1, (_rng.integers(30, 60), 4)) for level in LEVELS]


def test_the_classifier_is_the_ensemble_that_a_run_trains(manifest, workspace):
    settings = tiny(BOAW_ONLY, audio={"trim": False, "level": False}, pieces=False)
    corpus, summary = boaw_mlops.check(manifest, settings), boaw_mlops.run(manifest, settings)
    train, test = corpus.only("train"), corpus.only("test")
    frames = {u.path: Mfcc().extract(decode(u.path)) for u in corpus.utterances}
    stream = summary.streams["boaw"]

    classifier = BoawClassifier(**stream.params, members=4, folds=4, n_jobs=2)
    classifier.fit([frames[u.path] for u in train.utterances], train.labels, train.speakers)

    unseen = [frames[u.path] for u in test.utterances]
    recall = balanced_accuracy_score(test.labels, classifier.predict(unseen))
    assert recall == pytest.approx(stream.test)
    model = boaw_mlops.load_model(summary.model_uri)
    expected = model.predict([u.path for u in test.utterances]).filter(like="p_")
    np.testing.assert_allclose(classifier.predict_proba(unseen), expected, atol=1e-4)


@given(st.integers(0, 2**31), st.integers(1, 3))
def test_the_transformer_counts_nearest_words(seed, a):
    options = {"frame_scaling": "raw", "weighting": "none", "deltas": False}
    transformer = BoawTransformer(N=8, a=a, random_state=seed, **options)
    bags = transformer.fit_transform(X[:3])
    (words,) = transformer.pooler_.codebooks
    for frames, bag in zip(X[:3], bags, strict=True):
        nearest = cdist(frames, words).argsort(axis=1)[:, :a]
        np.testing.assert_allclose(bag, np.bincount(nearest.ravel(), minlength=8) / len(frames))
    np.testing.assert_array_equal(transformer.transform(X[:3]), bags)


def test_a_pipeline_is_cross_validated_by_speaker():
    pipeline = make_pipeline(BoawTransformer(N=16, a=2), StandardScaler(), SVC(kernel="linear"))
    assert cross_val_score(pipeline, X, LABELS, groups=SPEAKERS, cv=GroupKFold(3)).min() > 0.9
    table = pipeline[:1].set_output(transform="pandas").fit_transform(X)
    assert table.shape == (36, 16)


def test_a_grid_search_with_routing_keeps_inner_folds_speaker_wise(monkeypatch):
    seen, group_folds = [], estimators.group_folds

    def watched(rows, *options):
        seen.append(len({row.group for row in rows}))
        return group_folds(rows, *options)

    monkeypatch.setattr(estimators, "group_folds", watched)
    grid = {"N": np.array([8, 16])}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(BoawClassifier(**SMALL), grid, cv=GroupKFold(2), error_score="raise")
        search.fit(X, LABELS, groups=SPEAKERS)
    assert seen == [3, 3, 3, 3, 6]
    assert search.best_score_ > 0.9
    assert search.classes_.tolist() == [1, 2, 10]
    posteriors = search.predict_proba(X)
    np.testing.assert_allclose(posteriors.sum(axis=1), 1)
    np.testing.assert_array_equal(search.classes_[posteriors.argmax(axis=1)], search.predict(X))


def test_the_regressor_answers_on_the_labels_scale():
    values = 100 + 10.5 * LEVELS
    regressor = BoawRegressor(**SMALL)
    scores = cross_val_score(
        regressor, X, values, groups=SPEAKERS, cv=GroupKFold(2), params={"groups": SPEAKERS}
    )
    assert scores.min() > 0.8
    assert spearmanr(regressor.fit(X, values).predict(X), values).statistic > 0.9


@pytest.mark.parametrize("kind", [BoawClassifier, BoawRegressor])
def test_clones_and_pickles_agree_and_leave_nothing_behind(kind, workspace, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(workspace))
    first = kind(**SMALL)
    with pytest.raises(NotFittedError):
        first.predict(X)
    assert (is_classifier(first), is_regressor(first)) == (
        kind is BoawClassifier,
        kind is BoawRegressor,
    )
    expected = first.fit(X, LABELS).predict(X)
    np.testing.assert_array_equal(clone(first).fit(X, LABELS).predict(X), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(first)).predict(X), expected)
    assert not list(workspace.iterdir())


def test_defaults_are_those_of_a_run():
    ours, stream = BoawClassifier().get_params(), BoawStream()
    for name, values in stream.space().items():
        assert ours[name] in values
    assert (ours["members"], ours["folds"]) == (stream.members, boaw_mlops.load_settings().folds)


@pytest.mark.parametrize(
    ("changes", "frames", "labels", "message"),
    [
        ({"N": 15}, X, LABELS, "even N"),
        ({"N": [16, 32]}, X, LABELS, r"N = \[16, 32\]"),
        ({"N": 4096}, X, LABELS, "N of at most"),
        ({"weighting": "root"}, X, LABELS, "weighting = 'root'"),
        ({"C": 0}, X, LABELS, "C = 0"),
        ({}, [x[:, :3] for x in X], LABELS, "deltas=False"),
        ({}, np.zeros((36, 4)), LABELS, r"X\[0\] has the shape \(4,\)"),
        ({}, [*X[:-1], X[-1][:, :2]], LABELS, r"X\[35\] has the shape"),
        ({}, [*X[:-1], X[-1] * np.nan], LABELS, r"X\[35\] holds NaN"),
        ({}, X, np.zeros(36), "2 classes"),
        ({}, X, SPEAKERS, "2 training speakers for each class"),
    ],
)
def test_bad_input_is_named(changes, frames, labels, message):
    with pytest.raises(InputError, match=message):
        BoawClassifier(**SMALL | changes).fit(frames, labels, SPEAKERS)


def test_neither_mlflow_nor_optuna_is_imported():
    code = "import sys, boaw_mlops.estimators; print({'mlflow', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
