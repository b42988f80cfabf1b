import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import sem, spearmanr
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from boaw_mlops.learning.selection import Criterion, candidate_weights
from boaw_mlops.learning.tasks import Classification, Regression

TASK = Classification(classes=("a", "b", "c"))
TARGETS = np.tile([0, 0, 1, 2], 60)
SPEAKERS = np.repeat(list("uvwxyz"), 40)
WEIGHTS = candidate_weights(2)


def stream(seed, skill):
    """Calibrated posteriors. `skill` is one number, or one for each speaker."""
    skill = np.repeat(np.broadcast_to(skill, 6), 40)[:, None]
    noise = np.random.default_rng(seed).normal(size=(len(TARGETS), 3))
    return softmax(np.abs(skill) * (skill * np.eye(3)[TARGETS] + noise), axis=1)


def chosen(streams, rule="steady"):
    merits = Criterion(TASK, TARGETS, SPEAKERS, rule).fusion_merits(streams, WEIGHTS)
    return WEIGHTS[merits.argmax()]


@given(st.integers(0, 1000))
def test_the_merit_is_the_balanced_log_likelihood(seed):
    outputs, weights = stream(seed, 1), compute_sample_weight("balanced", TARGETS)
    merit = Criterion(TASK, TARGETS, SPEAKERS, "steady").merit(outputs)
    assert merit == pytest.approx(-log_loss(TARGETS, outputs, sample_weight=weights), abs=1e-5)


def test_the_merit_of_a_regression_is_spearmans_correlation():
    values = TARGETS + np.random.default_rng(0).normal(size=len(TARGETS))
    criterion = Criterion(Regression(mean=0, deviation=1), TARGETS, SPEAKERS, "steady")
    assert criterion.merit(values[:, None]) == pytest.approx(spearmanr(TARGETS, values).statistic)


@given(st.integers(0, 1000))
def test_a_fusions_merit_is_the_speakers_mean_gain_less_half_its_standard_error(seed):
    weak, strong = stream(seed, 0.5), stream(seed + 1, 2)
    weights = compute_sample_weight("balanced", TARGETS[:40])
    losses = [
        [log_loss(TARGETS[:40], part, sample_weight=weights) for part in np.split(outputs, 6)]
        for outputs in (strong, 0.3 * weak + 0.7 * strong)
    ]
    gains = np.subtract(*losses)
    criterion = Criterion(TASK, TARGETS, SPEAKERS, "steady")
    merits = criterion.fusion_merits([weak, strong], [(0.3, 0.7), (0, 1)])
    np.testing.assert_allclose(merits, [gains.mean() - sem(gains) / 2, 0], atol=1e-4)


def test_level_streams_share_the_weight_and_a_weak_one_gets_none():
    first, criterion = stream(0, 1.5), Criterion(TASK, TARGETS, SPEAKERS, "steady")
    alike = 0.9 * first + 0.1 * stream(1, 1.5)
    assert criterion.even_weights([first, stream(2, 0.3), alike]) == (0.5, 0, 0.5)


def test_streams_that_err_apart_are_fused():
    assert 0.3 <= chosen([stream(0, 1.5), stream(1, 1.5)])[0] <= 0.7


def test_a_useless_stream_gets_in_by_luck_far_more_often_under_the_papers_rule():
    pairs = [[stream(seed, 1.2), np.roll(stream(99 + seed, 0.5), 2, 0)] for seed in range(20)]
    assert sum(chosen(pair) == (1, 0) for pair in pairs) >= 17
    assert sum(chosen(pair, "best") == (1, 0) for pair in pairs) <= 10


def test_a_stream_that_suits_one_speaker_alone_stays_out():
    assert chosen([stream(0, [0, 1, 1, 1, 1, 1]), stream(1, [5, 0, 0, 0, 0, 0])])[1] in (0, 1)
