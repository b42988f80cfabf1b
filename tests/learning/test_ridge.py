import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeClassifier

from boaw_mlops.learning.tasks import Classification, Regression

TASK = Classification(classes=("a", "b", "c"))
TARGETS = np.tile([0, 0, 0, 1, 2, 2], 5)


def vectors(seed, width):
    noise = np.random.default_rng(seed).normal(size=(len(TARGETS), width))
    return (noise + TARGETS[:, None]).astype(np.float32)


@given(st.integers(0, 1000), st.sampled_from([4, 30, 100]))
def test_it_equals_scikit_learns_balanced_classifier(seed, width):
    train, new, complexities = vectors(seed, width), vectors(seed + 1, width), [1e-3, 0.1]
    for C, ours in zip(complexities, TASK.fit(train, TARGETS, complexities, "ridge"), strict=True):
        theirs = RidgeClassifier(1 / C, class_weight="balanced").fit(train.astype(float), TARGETS)
        # Their goals are -1 and 1, and ours 0 and 1.
        np.testing.assert_allclose(
            2 * TASK.margins(ours, new) - 1, theirs.decision_function(new), atol=1e-5
        )


@pytest.mark.parametrize("width", [4, 100])
def test_repeated_rows_and_a_huge_c_still_give_a_fit(width):
    task, twice = Regression(mean=1, deviation=1), np.tile(vectors(0, width), (2, 2))
    (machine,) = task.fit(twice, np.tile(TARGETS, 2).astype(float), [1e30], "ridge")
    assert task.score(TARGETS, task.margins(machine, twice[:30])) > 0.8
