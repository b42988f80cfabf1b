from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from boaw_mlops.report.paper import Systems, subset_rows, systems_of
from boaw_mlops.report.scoring import Scoring
from boaw_mlops.training.results import EnsembleResult
from tests.report.synthetic import make_results


def paper_rows(results, stream):
    return [row for each in systems_of(results, stream) for row in each.headline_rows()]


def uar(predictions, outputs):
    return balanced_accuracy_score(predictions.targets, outputs.argmax(axis=1))


def test_each_row_chooses_its_own_size_and_member():
    results = make_results(labels=("a", "b"), speakers=(1, 1), each=10, members=(3,))

    def outputs(*hits):
        right = np.arange(10) < np.array(hits)[:, None]
        return np.eye(2)[np.where(right, np.arange(10) % 2, 1 - np.arange(10) % 2)]

    # A majority of three such members is right as often as the middle one.
    hits = {
        32: ((7, 1, 1), (2, 2, 2)),
        64: ((6, 6, 6), (3, 4, 8)),
        128: ((1, 9, 1), (1, 5, 1)),
        256: ((0, 8, 8), (6, 7, 10)),
        512: ((7, 1, 1), (9, 9, 9)),
    }
    points = [
        EnsembleResult({"N": size, "C": 1.0}, [], outputs(*cv), outputs(*test), range(6, 9))
        for size, (cv, test) in hits.items()
    ]
    stream = replace(results.streams["boaw"], finalists=points, chosen=points[3])
    rows = paper_rows(replace(results, streams={"boaw": stream}), "boaw")
    assert [(r["system"], r["N"], r["member"], r["oracle"]) for r in rows] == [
        ("single", 32, 6, False),
        ("average", 64, None, False),
        ("maximal (CV)", 128, 7, False),
        ("maximal (test)", 256, 8, True),
        ("ensemble", 256, None, False),
    ]
    expected = [(0.7, 0.2), (0.6, 0.5), (0.9, 0.5), (0.8, 1.0), (0.8, 0.7)]
    np.testing.assert_allclose([(row["cv"], row["test"]) for row in rows], expected)


def test_a_fused_member_gets_its_own_weight_from_cv():
    results = make_results()
    own, other = (stream.chosen for stream in results.streams.values())
    single = next(r for r in paper_rows(results, "boaw") if r["fused"] and r["system"] == "single")
    scores = [uar(results.cv, w * own.cv[0] + (1 - w) * other.cv[0]) for w in np.arange(21) / 20]
    assert single["cv"] == pytest.approx(max(scores))
    weight = single["weight"]
    assert scores[round(20 * weight)] == pytest.approx(max(scores))
    fused = weight * own.test[0] + (1 - weight) * other.test[0]
    assert single["test"] == pytest.approx(uar(results.test, fused))


@pytest.mark.parametrize("members", [(3, 1), (2, 2, 1), (2, 1, 1, 1)])
def test_the_fused_ensemble_at_the_chosen_point_is_the_model(members):
    results = make_results(members=members, unlabelled=5)
    row = paper_rows(results, "boaw")[-1]
    assert (row["cv"], row["test"]) == pytest.approx((results.cv.score(), results.test.score()))
    assert row["weight"] == results.streams["boaw"].weight


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_test_labels_move_no_choice_but_the_oracle(seed):
    results = make_results(every_size=True, seed=seed)
    utterances = results.test.utterances
    relabelled = replace(results, test=replace(results.test, utterances=utterances[::-1]))
    before, after = (paper_rows(each, "boaw") for each in (results, relabelled))
    assert [row["test"] for row in before] != [row["test"] for row in after]
    assert [{**row, "test": 0} for row in before if not row["oracle"]] == [
        {**row, "test": 0} for row in after if not row["oracle"]
    ]


def test_without_test_labels_there_is_no_oracle():
    rows = paper_rows(make_results(members=(3,), unlabelled=36), "boaw")
    assert [row["system"] for row in rows] == ["single", "average", "maximal (CV)", "ensemble"]
    assert {row["test"] for row in rows} == {None}


def test_correlations_equal_scipy():
    results = make_results(every_size=True)
    points = results.streams["boaw"].finalists
    cv = np.array([[uar(results.cv, member) for member in point.cv] for point in points])
    test = np.array([[uar(results.test, member) for member in point.test] for point in points])
    residuals = [(each.T - each.mean(axis=1)).ravel() for each in (cv, test)]
    assert Systems(results, "boaw", fused=False).correlations() == pytest.approx(
        {
            "fused": False,
            "raw": stats.pearsonr(cv.ravel(), test.ravel())[0],
            "size_removed": stats.pearsonr(*residuals)[0],
            "size_means": stats.pearsonr(cv.mean(axis=1), test.mean(axis=1))[0],
        }
    )


def test_ensemble_sizes_cover_every_subset_until_there_are_too_many():
    results = make_results(members=(12,))
    point = results.streams["boaw"].chosen
    _, pairs, _, halves = subset_rows(Scoring.of(results), point, [2, 6])
    scores = [uar(results.test, a + b) for a, b in combinations(point.test, 2)]
    assert (pairs["set"], pairs["subsets"], halves["subsets"]) == ("test", 66, 252)
    expected = [np.mean(scores), *np.quantile(scores, [0.05, 0.95])]
    assert [pairs["mean"], pairs["p5"], pairs["p95"]] == pytest.approx(expected)
