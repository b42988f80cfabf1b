"""The model that guides labelling, on plain arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as Reference
from sklearn.utils.class_weight import compute_sample_weight

from boaw_mlops.labelling.learner import Candidates, Ridge, Score, for_scoring


@pytest.mark.parametrize("n_dims", [5, 40])
def test_left_out_outputs_are_those_of_a_model_without_the_row(n_dims):
    rng = np.random.default_rng(0)
    vectors, targets = rng.normal(size=(14, n_dims)), np.arange(14) % 5 % 3
    ridge, weights = Ridge.fit(vectors, targets, 3), compute_sample_weight("balanced", targets)

    def reference(rows):
        fitted = Reference(alpha=0.2, fit_intercept=False)
        return fitted.fit(vectors[rows], np.eye(3)[targets[rows]], weights[rows])

    np.testing.assert_allclose(ridge.weights, reference(slice(None)).coef_.T, atol=1e-6)
    for row in range(14):
        expected = reference(np.arange(14) != row).predict(vectors[[row]])[0]
        np.testing.assert_allclose(ridge.left_out[row], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("counts", "turn", "expected"),
    [([9, 9, 3], 0, 1), ([9, 9, 3], 1, 2), ([9, 9, 0], 0, 3), ([30, 30, 0], 50, 1)],
    ids=["the smallest margin", "the rarest class's border", "a new class", "not only a new class"],
)
def test_the_model_asks_for(counts, turn, expected):
    outputs = np.array([[0.9, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.4], [0.2, -0.2, -0.3]])
    clips = Candidates(np.ones(4, bool), np.arange(4) / 4, np.zeros(4, bool), outputs)
    picked = np.where(np.arange(sum(counts)) < turn, "model", "")
    assert clips.pick(np.repeat(range(3), counts), picked) == (expected, "model")


@given(st.integers(0, 1000))
def test_the_draws_do_not_depend_on_the_model_and_every_clip_comes_once(seed):
    rng = np.random.default_rng(seed)
    lots, reserved = rng.random(40), rng.permutation(40) < 6
    clips = Candidates(np.ones(40, bool), lots, reserved, rng.random((40, 2)))
    numbers, picked = np.zeros(0, int), np.zeros(0, str)
    while pick := clips.pick(np.arange(len(picked)) % 2, picked):
        clips.available[pick[0]] = False
        numbers, picked = np.append(numbers, pick[0]), np.append(picked, pick[1])
    assert sorted(numbers) == list(range(40))
    assert list(numbers[picked == "random"]) == sorted(np.flatnonzero(reserved), key=lots.take)
    assert np.flatnonzero(picked == "random").tolist() == [0, 12, 17, 22, 27, 32]


def test_the_choosing_model_gets_a_label_of_each_class_and_any_spare_draws():
    targets = np.where(np.arange(25) == 17, 2, np.arange(25) % 2)
    assert np.flatnonzero(for_scoring(targets, np.full(25, "random"))).tolist() == [12, 18, 22]


def test_only_draws_are_scored_and_the_interval_covers_the_true_recalls():
    rng, recalls, covered = np.random.default_rng(0), np.array([0.95, 0.8, 0.5]), []
    for _ in range(400):
        targets, drawn = rng.choice(3, 100, p=[0.6, 0.3, 0.1]), np.arange(100) < 30
        right = (rng.random(100) < recalls[targets]) & drawn  # The chosen clips are all wrong.
        outputs = np.eye(3)[(targets + ~right) % 3]
        score = Score.of(Ridge(None, outputs), targets, drawn)
        covered.append(score.low <= recalls.mean() <= score.high)
    assert 0.93 < np.mean(covered) < 0.99
