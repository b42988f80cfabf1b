from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from boaw_mlops.config.settings import load_settings
from boaw_mlops.learning.calibration import fit_posteriors
from boaw_mlops.training.planning import decision_for


def calibrated(margins, targets):
    return fit_posteriors(margins, targets, np.bincount(targets)).apply(margins)


def test_uneven_classes_come_close_to_balanced_logistic_regression():
    rng = np.random.default_rng(0)
    targets = (rng.random(600) < 0.05).astype(int)
    score = targets + rng.normal(0, 0.8, 600) - 1
    margins = np.c_[-score, score]
    oracle = LogisticRegression(C=1e6, class_weight="balanced").fit(score[:, None], targets)
    posteriors = calibrated(margins, targets)
    np.testing.assert_allclose(posteriors, oracle.predict_proba(score[:, None]), atol=0.03)


def test_even_classes_keep_the_svms_decisions():
    margins = np.random.default_rng(0).normal([1, 0, 0], 1, (90, 3)) + np.tile(np.eye(3), (30, 1))
    posteriors = calibrated(margins, np.arange(90) % 3)
    np.testing.assert_array_equal(posteriors.argmax(axis=1), margins.argmax(axis=1))


@given(st.integers(2, 6), st.sampled_from([1e-6, 1.0, 1e4]))
def test_true_posteriors_are_recovered_at_any_scale(n_classes, scale):
    rng = np.random.default_rng(n_classes)
    logits = rng.normal(0, 1.5, (4000, n_classes))
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    posteriors = calibrated(scale * logits, targets)
    assert np.abs(posteriors - softmax(logits, axis=1)).mean() < 0.02


def test_margins_that_are_always_wrong_are_not_turned_into_right_answers():
    targets = np.array([0, 1] * 10)
    margins = 1 - 2 * np.eye(2)[targets]
    assert (calibrated(margins, targets).argmax(axis=1) != targets).all()


def test_a_class_missing_from_the_held_out_rows_can_still_be_predicted():
    targets = np.array([0, 1] * 10)
    calibration = fit_posteriors(2 * np.eye(3)[targets] - 1, targets, np.array([5, 5, 500]))
    assert calibration.apply(np.array([[-0.1, -0.1, 0.1]])).argmax() == 2


def for_numbers(labels, *, rounded):
    settings = load_settings(changes={"task": "regression", "round": rounded})
    return decision_for(SimpleNamespace(labels=labels), settings)


def test_regression_takes_the_labels_moments_and_rounds_last():
    decision = for_numbers(["1", "2", "3", "9"], rounded=True)
    task = decision.task
    scores = np.array([[-0.3], [-0.1], [0.15], [0.25]])
    outputs = task.calibrate(scores, task.targets(["1"] * 4), np.arange(4)).apply(scores)
    assert (outputs.mean(), outputs.std()) == pytest.approx((3.75, np.std([1, 2, 3, 9])))
    assert decision.finish(np.array([[-4.0], [2.6], [12.0]])).ravel().tolist() == [1, 3, 9]


@pytest.mark.parametrize(("labels", "rounded"), [(["1", "2.5"], True), (["1", "2"], False)])
def test_fractional_labels_or_the_users_choice_turn_rounding_off(labels, rounded):
    assert for_numbers(labels, rounded=rounded).finish(np.array([[7.3]])).item() == 7.3
