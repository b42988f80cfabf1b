from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC, NuSVR

from boaw_mlops.learning import svm
from boaw_mlops.learning.solvers.descent import Descent
from boaw_mlops.learning.svm import fit_svc, fit_svr

pytestmark = pytest.mark.filterwarnings("error")

COMPLEXITIES = (1e-5, 1e-3, 1e-2, 1e-1, 1.0)
SEEDS = st.integers(0, 1000)
WIDTHS = st.sampled_from([1, 3, 12, 40, 200])


def classes(seed, sizes, n_features):
    rng = np.random.default_rng(seed)
    targets = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = 0.5 * rng.normal(size=(len(sizes), n_features))
    return (centres[targets] + rng.normal(size=(len(targets), n_features))).astype("f4"), targets


def ratings(seed, n, n_features):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(n, n_features)).astype("f4")
    return vectors, 0.7 * (vectors[:, 0] + rng.normal(size=n))


def descend_only(monkeypatch):
    monkeypatch.setattr(Descent, "visit_cost", lambda _: 1)
    monkeypatch.setattr(svm, "Interior", None)


def assert_same_but_for_bias(found, expected):
    """At small C the values hardly vary, so the tolerance shrinks with their range."""
    tolerance = min(0.05, 0.1 * np.ptp(expected) + 1e-3)
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=tolerance)


def hinge_loss(values, signs):
    return sum(np.maximum(0, 1 - sign * values[signs == sign]).mean() for sign in (1, -1)) / 2


def tube_loss(values, targets):
    """The nu-SVR's loss with the best tube, which ends at one of the errors or at 0."""
    errors = np.abs(targets - values)
    return min(0.5 * tube + np.maximum(0, errors - tube).mean() for tube in [0, *errors])


def assert_svc_matches(vectors, targets, complexities=COMPLEXITIES):
    """The weights are unique. The bias need not be, so it is judged by its loss."""
    sizes = np.bincount(targets)
    for C, machine in zip(complexities, fit_svc(vectors, targets, complexities), strict=True):
        oracle = SVC(kernel="linear", C=C, tol=1e-5, decision_function_shape="ovo")
        oracle.fit(vectors, targets, (sizes.max() / sizes)[targets])
        duels = oracle.decision_function(vectors).T
        for (first, second), found, expected in zip(
            combinations(range(len(sizes)), 2),
            machine.apply(vectors).T,
            duels if len(sizes) > 2 else [-duels],
            strict=True,
        ):
            signs = 1 * (targets == first) - (targets == second)
            assert_same_but_for_bias(found[signs != 0], expected[signs != 0])
            assert hinge_loss(found, signs) == pytest.approx(hinge_loss(expected, signs), abs=3e-3)


def assert_svr_matches(vectors, targets, complexities=COMPLEXITIES):
    for C, machine in zip(complexities, fit_svr(vectors, targets, complexities), strict=True):
        expected = NuSVR(kernel="linear", C=C, tol=1e-5).fit(vectors, targets).predict(vectors)
        found = machine.apply(vectors)[:, 0]
        assert_same_but_for_bias(found, expected)
        assert tube_loss(found, targets) == pytest.approx(tube_loss(expected, targets), abs=3e-3)


@given(SEEDS, st.lists(st.integers(1, 30), min_size=2, max_size=4), WIDTHS)
def test_classifier_matches_libsvm(seed, sizes, n_features):
    assert_svc_matches(*classes(seed, sizes, n_features))


@given(SEEDS, st.integers(2, 70), WIDTHS)
def test_regressor_matches_libsvm(seed, n, n_features):
    assert_svr_matches(*ratings(seed, n, n_features))


@pytest.mark.parametrize("n_features", [4, 35, 200])
@pytest.mark.parametrize("method", ["descent", "interior"])
def test_each_method_alone_matches_libsvm(monkeypatch, method, n_features):
    if method == "descent":
        descend_only(monkeypatch)
    else:
        monkeypatch.setattr(Descent, "solve", lambda *_: False)
    assert_svc_matches(*classes(0, [31, 20, 9], n_features), (1e-2, 1e-1, 3.0))
    assert_svr_matches(*ratings(0, 51, n_features), (1e-2, 1e-1, 3.0))


@pytest.mark.parametrize("C", [2**-14, 2**-3])
def test_equals_libsvm_on_repeated_rows_even_where_the_bias_is_not_unique(C):
    vectors, targets = classes(0, [30, 10], 5)
    rows = np.repeat(np.arange(40), np.where(targets == 1, 3, 1))
    oracle = SVC(kernel="linear", C=C, tol=1e-6).fit(vectors[rows], targets[rows])
    (machine,) = fit_svc(vectors, targets, [C])
    expected = -oracle.decision_function(vectors)
    np.testing.assert_allclose(machine.apply(vectors)[:, 0], expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("n_features", [4, 200])
def test_equal_vectors_with_different_targets(n_features):
    vectors, targets = classes(0, [20, 21], n_features)
    vectors[20:30] = vectors[:10]
    assert_svc_matches(vectors, targets, (1e-2, 10.0))
    assert_svr_matches(vectors, ratings(1, 41, 1)[1], (1e-2, 10.0))


def test_tied_ratings_at_the_smallest_complexity(monkeypatch):
    descend_only(monkeypatch)
    vectors, targets = ratings(0, 301, 30)
    assert_svr_matches(vectors, np.round(targets).clip(-1, 1), (1e-6, 1e-4))


def test_a_large_c_converges_even_where_interior_point_steps_are_costly(monkeypatch):
    monkeypatch.setattr(svm, "step_cost", lambda *_: 1e12)
    monkeypatch.setattr(Descent, "visit_cost", lambda _: 1e12)
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(40, 1)) + 0.03 * rng.normal(size=(40, 12))).astype("f4")
    targets = 20 * (vectors[:, 0] - vectors[:, 1]) + 0.3 * rng.normal(size=40)
    assert_svr_matches(vectors, targets, (0.1, 30.0))


def test_constant_vectors_and_constant_targets():
    for machine in fit_svc(np.zeros((6, 3), "f4"), np.arange(6) % 3, COMPLEXITIES):
        np.testing.assert_allclose(machine.apply(np.ones((1, 3))), 0, atol=1e-9)
    vectors, _ = ratings(0, 20, 3)
    for machine in fit_svr(vectors, np.zeros(20), COMPLEXITIES):
        np.testing.assert_allclose(machine.apply(vectors), 0, atol=1e-9)


def test_threads_give_identical_machines():
    vectors, targets = classes(0, [60, 50, 40], 10)
    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda _: fit_svc(vectors, targets, (0.01, 10.0)), range(6)))
    for path in paths:
        for machine, first in zip(path, paths[0], strict=True):
            np.testing.assert_array_equal(machine.weights, first.weights)
            np.testing.assert_array_equal(machine.bias, first.bias)


@given(SEEDS, WIDTHS)
def test_weighted_machines_match_libsvm(seed, n_features):
    weights = np.random.default_rng(seed).choice([0.2, 1, 5], 30)
    weights /= weights.mean()
    vectors, targets = classes(seed, [10, 20], n_features)
    totals = np.bincount(targets, weights)
    oracle = SVC(kernel="linear", C=0.1, tol=1e-5)
    oracle.fit(vectors, targets, weights * (totals.max() / totals)[targets])
    (machine,) = fit_svc(vectors, targets, [0.1], weights)
    assert_same_but_for_bias(machine.apply(vectors)[:, 0], -oracle.decision_function(vectors))

    vectors, values = ratings(seed, 30, n_features)
    expected = NuSVR(kernel="linear", C=0.1, tol=1e-5).fit(vectors, values, weights)
    (machine,) = fit_svr(vectors, values, [0.1], weights)
    assert_same_but_for_bias(machine.apply(vectors)[:, 0], expected.predict(vectors))
