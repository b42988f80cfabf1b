"""Two-class measures and pooling, against scikit-learn, SciPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import f1_score, recall_score, roc_auc_score, roc_curve

from boaw_mlops.learning import intervals
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import Decision
from boaw_mlops.learning.detection import Detector, auc, certain_positive, choose_threshold, roc
from boaw_mlops.learning.metrics import f1
from boaw_mlops.learning.scorecard import detection_measures
from boaw_mlops.learning.tasks import Classification

SEEDS = st.integers(0, 1000)


def sample(seed, n=40, shift=1.0):
    """The evidence has ties."""
    rng = np.random.default_rng(seed)
    present = rng.permutation(np.arange(n) < rng.integers(n // 4, 3 * n // 4))
    return present, (1 / (1 + np.exp(-rng.normal(shift * present)))).round(2).clip(0.01, 0.99)


@given(SEEDS)
def test_the_curve_and_its_area_are_scikit_learns(seed):
    present, evidence = sample(seed)
    alarms, caught, _ = roc_curve(present, evidence, drop_intermediate=False)
    thresholds, sensitivities, specificities = roc(present, evidence)
    np.testing.assert_allclose([sensitivities, 1 - specificities], [caught, alarms], atol=1e-12)
    assert [np.mean(evidence[present] >= t) for t in thresholds] == pytest.approx(caught)
    assert auc(present, evidence) == pytest.approx(roc_auc_score(present, evidence))


@given(SEEDS, st.sampled_from(["a", "b"]), st.floats(0.2, 0.8))
def test_the_operating_point_is_scikit_learns_for_either_class(seed, positive, threshold):
    is_b, of_b = sample(seed)
    decision = Decision(
        task=Classification(classes=("a", "b")),
        detector=Detector(positive=positive, threshold=threshold),
    )
    outputs, speakers = np.c_[1 - of_b, of_b], list(map(str, range(len(is_b))))
    found = detection_measures(decision, 1 * is_b, outputs, decision.finish(outputs), speakers)
    present, evidence = (is_b, of_b) if positive == "b" else (~is_b, 1 - of_b)
    assert found["auc"] == pytest.approx(roc_auc_score(present, evidence))
    for name, label in (("sensitivity", True), ("specificity", False)):
        expected = recall_score(present, evidence >= threshold, pos_label=label)
        n = int(np.sum(present == label))
        wilson = binomtest(round(expected * n), n).proportion_ci(method="wilson")
        assert [found[name + end] for end in ("", "_low", "_high")] == pytest.approx(
            [expected, *wilson]
        )


def test_a_declined_row_counts_against_every_measure():
    decision = Decision(
        task=Classification(classes=("a", "b")), detector=Detector(positive="b", threshold=0.5)
    )
    of_b = np.array([0.1, np.nan, 0.9, np.nan])
    outputs = np.c_[1 - of_b, of_b]
    targets, speakers = np.array([0, 0, 1, 1]), list("wxyz")
    found = detection_measures(decision, targets, outputs, decision.finish(outputs), speakers)
    assert (found["auc"], found["sensitivity"], found["specificity"]) == (0.25, 0.5, 0.5)


@given(SEEDS, st.sampled_from([0.5, 0.8, 0.9, 1.0]))
def test_the_threshold_catches_what_was_asked_and_no_higher_one_does(seed, wanted):
    present, evidence = sample(seed)
    threshold = choose_threshold(present, evidence, wanted)
    assert np.mean(evidence[present] >= threshold) >= wanted
    assert np.mean(evidence[present] > evidence[evidence >= threshold].min()) < wanted


def test_the_default_threshold_treats_a_rare_class_like_a_common_one():
    present, evidence = np.arange(40) < 4, np.r_[0.2, 0.8, 0.8, 0.8, [0.1] * 27, [0.6] * 9]
    assert choose_threshold(present, evidence, None) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        ("als healthy", "als"),
        ("control pd", "pd"),
        ("0 1", "1"),
        ("cold no_cold", "cold"),
        ("ill well", "ill"),
        ("Healthy_Controls PD", "PD"),
        ("AD CN", None),
        ("IDL NEG", None),
        ("healthy normal", None),
        ("fluent non_fluent", None),
        ("1 2", None),
    ],
)
def test_the_class_to_detect_is_taken_only_from_certain_names(classes, positive):
    assert certain_positive(classes.split()) == positive


def test_the_interval_of_auc_is_that_of_really_resampled_speakers(monkeypatch):
    monkeypatch.setattr(intervals, "N_RESAMPLES", 60)
    present, evidence = sample(0)
    owners = np.arange(40) // 2
    draws = np.random.default_rng(0).multinomial(20, np.full(20, 1 / 20), 60)
    resampled = [np.repeat(np.arange(40), counts[owners]) for counts in draws]
    areas = [roc_auc_score(present[rows], evidence[rows]) for rows in resampled]
    found = intervals.auc_interval(present, evidence, [f"{owner:02}" for owner in owners])
    assert found == pytest.approx(np.quantile(areas, [0.015881, 0.984119]), abs=1e-4)


@given(SEEDS)
def test_macro_f1_is_scikit_learns(seed):
    true, predicted = np.random.default_rng(seed).integers([[0], [-1]], [[4], [5]], (2, 12))
    expected = f1_score(true, predicted, labels=np.unique(true), average="macro", zero_division=0)
    assert f1(true, predicted) == pytest.approx(expected)


@given(SEEDS)
def test_a_unit_has_the_mean_of_each_speakers_answered_rows(seed):
    rng = np.random.default_rng(seed)
    speakers, outputs = rng.choice(list("abcde"), 12), rng.random((12, 2))
    outputs[rng.random(12) < 0.4] = np.nan
    units = Units.of(speakers)
    expected = pd.DataFrame(outputs).groupby(speakers, sort=False).mean()
    np.testing.assert_allclose(units.average(outputs), expected)
    assert np.ptp(np.bincount(units.owners, units.weights)) < 1e-12
    assert units.weights.mean() == pytest.approx(1)


def test_a_perfect_auc_of_few_patients_is_still_uncertain():
    decision = Decision(
        task=Classification(classes=("ill", "well")),
        detector=Detector(positive="ill", threshold=0.5),
    )
    targets = np.repeat([0, 1], [4, 9])
    outputs = np.eye(2)[targets]
    found = detection_measures(decision, targets, outputs, outputs, list("abcdefghijklm"))
    wilson = binomtest(4, 4).proportion_ci(method="wilson")
    assert [found["auc_low"], found["auc"], found["auc_high"]] == pytest.approx([wilson.low, 1, 1])
