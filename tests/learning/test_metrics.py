import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as oracle

from boaw_mlops.learning import metrics

pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2).map(np.transpose)


@given(pairs)
def test_uar_is_the_mean_recall_of_the_classes_present(pair):
    true, predicted = pair
    expected = oracle.recall_score(true, predicted, labels=np.unique(true), average="macro")
    assert metrics.uar(true, predicted) == pytest.approx(expected)


@given(pairs)
def test_confusion_matrix_has_true_classes_as_rows(pair):
    expected = oracle.confusion_matrix(*pair, labels=range(5))
    np.testing.assert_array_equal(metrics.confusion_matrix(*pair, 5), expected)


@given(pairs.filter(lambda pair: np.ptp(pair, axis=1).all()))
def test_correlations_match_scipy_with_ties(pair):
    assert metrics.spearman(*pair) == pytest.approx(stats.spearmanr(*pair).statistic)
    assert metrics.pearson(*pair) == pytest.approx(stats.pearsonr(*pair).statistic)
    assert metrics.mae(*pair) == pytest.approx(oracle.mean_absolute_error(*pair))


def test_ccc_punishes_an_offset_that_pearson_ignores():
    true = np.array([-1.0, 1.0])
    assert metrics.ccc(true, true + 1) == pytest.approx(2 / 3)


def test_constant_predictions_score_zero():
    assert metrics.spearman(np.arange(3.0), np.ones(3)) == 0
