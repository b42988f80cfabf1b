import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr

from boaw_mlops.learning.breakdown import Breakdown
from boaw_mlops.learning.tasks import Classification, Regression

TWO = Classification.of("ab")


def simulated(rng, skills, n_speakers=12, each=10):
    """Each speaker has a recall of their own, whose mean is the skill of their group."""
    groups = np.repeat(list(skills), n_speakers)
    own = np.array([rng.beta(10 * skills[g], 10 * (1 - skills[g])) for g in groups]).repeat(each)
    targets = np.arange(len(own)) % 2
    outputs = np.eye(2)[np.where(rng.random(len(own)) < own, targets, 1 - targets)]
    speakers = [f"s{row // each}" for row in range(len(own))]
    return Breakdown.of(groups.repeat(each).tolist(), TWO, targets, outputs, speakers)


def test_intervals_cover_the_truth_and_equal_groups_rarely_show_a_gap():
    rng = np.random.default_rng(0)
    found = [simulated(rng, {"f": 0.75, "m": 0.75}) for _ in range(200)]
    covered = [own.low <= 0.75 <= own.high for each in found for own in each.scores.values()]
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean([each.gap is not None for each in found]) <= 0.07


def test_a_real_gap_is_found_but_not_among_too_few_speakers():
    skills = {"f": 0.9, "m": 0.88, "x": 0.55}
    gap = simulated(np.random.default_rng(0), skills).gap
    assert gap.lower == "x"
    few = simulated(np.random.default_rng(0), skills, n_speakers=5)
    assert (few.gap, few.scores["x"].low, few.scores["x"].speakers) == (None, None, 5)


def test_ages_are_binned_in_order_with_both_correlations():
    rng = np.random.default_rng(0)
    ages = np.arange(6, 30).repeat(5)
    targets = rng.normal(size=len(ages))
    outputs = targets + rng.normal(size=len(ages))
    cells = list(map(str, ages))
    found = Breakdown.of(cells, Regression(mean=0, deviation=1), targets, outputs[:, None], cells)
    assert list(found.scores) == ["6 to 13", "14 to 21", "22 to 29"]
    young, own = found.scores["6 to 13"], (targets[ages < 14], outputs[ages < 14])
    assert young.speakers == 8
    assert (young.score, young.pearson) == pytest.approx((spearmanr(*own)[0], pearsonr(*own)[0]))


@pytest.mark.parametrize(("spread", "error", "is_gap"), [(1, 5, True), (0.1, 0.5, False)])
def test_a_correlation_that_falls_only_with_the_labels_spread_is_no_gap(spread, error, is_gap):
    rng, second = np.random.default_rng(0), np.arange(400) >= 200
    targets = rng.normal(size=400) * np.where(second, spread, 1)
    outputs = targets + rng.normal(size=400) * np.where(second, error, 0.5)
    rows = targets, outputs[:, None], [str(row // 10) for row in range(400)]
    found = Breakdown.of(list(map(str, second)), Regression(mean=0, deviation=1), *rows)
    assert found.scores["False"].score - found.scores["True"].score > 0.5
    assert (found.gap is not None) == is_gap
