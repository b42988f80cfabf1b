from dataclasses import replace

import numpy as np
import pytest

from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.training.problem import Problem, Rows

TASK = Classification(classes=("a", "b"))
FOLDS = [Fold(np.array([2, 3]), np.array([0, 1])), Fold(np.array([0, 1]), np.array([2, 3]))]


def posteriors(*of_b):
    return np.column_stack([1 - np.array(of_b), of_b])


def test_a_row_goes_where_its_origin_goes():
    rows = replace(Rows.of(list("xxyyyx")), origins=np.array([0, 1, 2, 3, 3, 0]))
    first, second = Problem(TASK, np.array([0, 1, 0, 1, 1, 0]), rows, FOLDS, 0).folds
    assert (first.train.tolist(), first.held_out.tolist()) == ([2, 3, 4], [0, 1, 5])
    assert (second.train.tolist(), second.held_out.tolist()) == ([0, 1, 5], [2, 3, 4])


def test_a_unit_gets_one_decision_from_the_mean_of_its_rows():
    alone = Problem(TASK, np.array([0, 0, 1, 1]), Rows.of(list("xxyy")), FOLDS, 0)
    pooled = replace(alone, rows=replace(alone.rows, units=np.array([7, 7, 3, 3])))
    outputs = posteriors(0.1, 0.6, 0.6, 0.1)
    assert (alone.fold_scores(outputs), pooled.fold_scores(outputs)) == ([0.5, 0.5], [1, 0])
    assert pooled.score(posteriors(0.1, 0.6, 0.9, 0.4)) == 1
    assert alone.key != pooled.key


@pytest.mark.parametrize(
    ("change", "message"),
    [({"groups": list("xyyz")}, "group y"), ({"units": np.array([0, 1, 2, 0])}, "unit 0")],
)
def test_no_fold_divides_a_group_or_a_unit(change, message):
    rows = replace(Rows.of(list("xxyy")), **change)
    with pytest.raises(ValueError, match=message):
        Problem(TASK, np.array([0, 1, 0, 1]), rows, FOLDS, 0).score(posteriors(0, 1, 0, 1))
