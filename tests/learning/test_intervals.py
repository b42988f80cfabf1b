import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import recall_score

from boaw_mlops.learning.intervals import difference_interval, resampled_scores, score_interval
from boaw_mlops.learning.tasks import Classification, Regression

CLASSES = Classification(classes=("a", "b", "c"))
VALUES = Regression(mean=0, deviation=1)


def resamples(rng):
    owners = np.r_[np.arange(5), rng.integers(5, size=12)]
    draws = rng.multinomial(5, [0.2] * 5, size=4)
    return owners, draws, [np.repeat(np.arange(len(owners)), draw[owners]) for draw in draws]


def panel(rng, skills, each=30):
    """Speakers who are each recognised with their own probability."""
    targets = np.arange(len(skills) * each) % 3
    right = rng.random(len(targets)) < np.repeat(skills, each)
    speakers = [f"s{row // each}" for row in range(len(targets))]
    return targets, np.eye(3)[np.where(right, targets, (targets + 1) % 3)], speakers


@given(st.integers(0, 10_000))
def test_resampled_uar_equals_scikit_learn_on_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    owners, draws, picks = resamples(rng)
    true, outputs = rng.integers(3, size=17), rng.random((17, 3))
    expected = [
        recall_score(true[p], outputs[p].argmax(1), labels=np.unique(true[p]), average="macro")
        for p in picks
    ]
    np.testing.assert_allclose(resampled_scores(CLASSES, true, outputs, owners, draws), expected)


@pytest.mark.filterwarnings("ignore:An input array is constant")
@given(st.integers(0, 10_000), st.integers(1, 30))
def test_resampled_spearman_equals_scipy_on_repeated_rows(seed, levels):
    rng = np.random.default_rng(seed)
    owners, draws, picks = resamples(rng)
    true, outputs = rng.integers(4, size=17), rng.integers(levels, size=(17, 1))
    expected = np.nan_to_num([stats.spearmanr(true[p], outputs[p, 0])[0] for p in picks])
    scores = resampled_scores(VALUES, true, outputs, owners, draws)
    np.testing.assert_allclose(scores, expected, atol=1e-12)


def test_five_speakers_are_too_few():
    targets, outputs, speakers = panel(np.random.default_rng(0), [0.7] * 5)
    assert score_interval(CLASSES, targets, outputs, speakers) is None
    assert difference_interval(CLASSES, targets, outputs, outputs, speakers) is None


@pytest.mark.parametrize("n_speakers", [6, 15])
def test_intervals_cover_the_true_score_about_95_times_in_100(n_speakers):
    rng = np.random.default_rng(1)
    intervals = [
        score_interval(CLASSES, *panel(rng, rng.normal(0.6, 0.12, n_speakers))) for _ in range(300)
    ]
    assert 0.91 <= np.mean([low <= 0.6 <= high for low, high in intervals]) <= 0.98


def test_pairing_finds_a_steady_gain_among_very_different_speakers():
    targets, worse, speakers = panel(np.random.default_rng(2), np.linspace(0.1, 0.8, 8))
    better = worse.copy()
    for start in range(0, len(targets), 30):
        own = np.arange(start, start + 30)
        mended = own[worse[own].argmax(1) != targets[own]][:2]
        better[mended] = np.eye(3)[targets[mended]]
    gain = difference_interval(CLASSES, targets, better, worse, speakers)
    assert gain == pytest.approx((2 / 30, 2 / 30))
    alone = score_interval(CLASSES, targets, worse, speakers)
    assert alone.high - alone.low > 0.2


def test_the_seed_alone_decides_and_row_order_does_not():
    rng = np.random.default_rng(3)
    targets, outputs, speakers = rng.random(60), rng.random((60, 1)), list("abcdefghij" * 6)
    interval = score_interval(VALUES, targets, outputs, speakers)
    assert interval == score_interval(VALUES, targets[::-1], outputs[::-1], speakers[::-1])
    assert interval != score_interval(VALUES, targets, outputs, speakers, seed=1)


def test_a_perfect_score_on_few_speakers_is_not_certain():
    interval = score_interval(CLASSES, *panel(np.random.default_rng(0), [1] * 6))
    assert interval == pytest.approx(tuple(stats.binomtest(6, 6).proportion_ci(method="wilson")))
