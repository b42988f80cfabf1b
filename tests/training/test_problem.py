from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.learning.span import Span
from boaw_mlops.learning.tasks import Classification, Regression
from boaw_mlops.training.problem import Problem, Rows

TASK = Classification(classes=("a", "b"))
AS_THEY_ARE = Scaler.none(5)
FOLDS = [Fold(np.array([2, 3]), np.array([0, 1])), Fold(np.array([0, 1]), np.array([2, 3]))]


def posteriors(*of_b):
    return np.column_stack([1 - np.array(of_b), of_b])


def test_a_row_goes_where_its_origin_goes():
    rows = replace(Rows.of(list("xxyyyx")), origins=np.array([0, 1, 2, 3, 3, 0]))
    first, second = Problem(TASK, np.array([0, 1, 0, 1, 1, 0]), rows, FOLDS, 0).folds
    assert (first.train.tolist(), first.held_out.tolist()) == ([2, 3, 4], [0, 1, 5])
    assert (second.train.tolist(), second.held_out.tolist()) == ([0, 1, 5], [2, 3, 4])


def test_copies_help_to_choose_but_only_originals_are_scored():
    origins, variants = np.tile(np.arange(4), 3), np.repeat([0, 1, -1], 4)
    rows = replace(Rows.of(list("xxyy") * 3), origins=origins, variants=variants)
    problem = Problem(TASK, origins % 2, rows, FOLDS, 0)

    def verdict(*wrong_versions):
        wrong = np.isin(variants, wrong_versions)[problem.held_out]
        outputs = posteriors(*(problem.targets[problem.held_out] != wrong) * 1.0)
        merit = problem.criterion("best").merit(problem.unit_outputs(outputs))
        return problem.score(outputs), problem.fold_scores(outputs), merit

    assert verdict() == verdict(-1) == (1, [1, 1], 1)
    assert verdict(1) == (1, [1, 1], 0.5)
    assert verdict(0) == (0, [0, 0], 0.5)


def test_exact_copies_are_no_new_evidence():
    vectors, origins = np.random.default_rng(0).normal(size=(20, 5)), np.tile(np.arange(20), 3)
    alone = Problem(TASK, np.arange(20) % 2, Rows.of(["x"] * 20), [], 0)
    rows = replace(Rows.of(["x"] * 60), origins=origins, variants=np.repeat([0, 1, 2], 20))
    copied = Problem(TASK, origins % 2, rows, [], 0)
    for learner in ("svm", "ridge"):
        (first,) = alone.fit(vectors.astype("f"), np.arange(20), [0.05], AS_THEY_ARE, learner)
        (second,) = copied.fit(
            vectors[origins].astype("f"), np.arange(60), [0.05], AS_THEY_ARE, learner
        )
        np.testing.assert_allclose(first.weights, second.weights, atol=0.01)

    outputs, errors = posteriors(*np.linspace(0.1, 0.9, 20) ** 2), []
    for problem in (alone, copied):
        problem = replace(problem, utterance_folds=[Fold(np.array([], int), np.arange(20))])
        streams = [np.tile(x, (len(problem.targets) // 20, 1)) for x in (outputs, outputs[::-1])]
        errors.append(problem.criterion("steady").fusion_merits(streams, [[0.5, 0.5]]))
    assert errors[0] == pytest.approx(errors[1])


@given(st.sampled_from([2, 4, 8]), st.integers(0, 99), st.booleans())
def test_ridge_learns_pairs_as_differences_whose_target_is_zero(n_pairs, seed, pairs_only):
    n, origins = 20 + n_pairs, np.r_[:20, :n_pairs]
    vectors = np.random.default_rng(seed).normal(size=(n, 5)).astype("f")
    rows = replace(Rows.of(["x"] * n), origins=origins, variants=1 * (np.arange(n) >= 20))
    problem = Problem(TASK, origins % 2, rows, [], 0, paired=not pairs_only)
    known = 20 if pairs_only else n
    (machine,) = problem.fit(vectors, np.arange(n), [known / 20], AS_THEY_ARE, "ridge", pairs_only)
    differences = (vectors[20:] - vectors[:n_pairs]) / np.sqrt(n_pairs)
    design = np.vstack([vectors[:known] - vectors[:known].mean(axis=0), differences, np.eye(5)])
    goals = np.r_[origins[:known] % 2 - 0.5, np.zeros(n_pairs + 5)]
    np.testing.assert_allclose(machine.weights[:, 1], np.linalg.lstsq(design, goals)[0], atol=1e-4)


def test_a_piece_of_a_copy_is_paired_with_the_piece_at_its_place():
    shares = np.array([1, 0.3, 0.3, 0.4, 0.55, 0.05, 0.4])
    origins, variants = np.array([0, 1, 1, 1, 1, 1, 1]), np.array([0, 0, 0, 0, 1, 1, 1])
    rows = replace(Rows.of(["x"] * 7), origins=origins, variants=variants, shares=shares)
    assert rows.pairs(np.arange(7)).tolist() == [[4, 1], [6, 3]]
    assert rows.pairs(np.array([0, 4, 5, 6])).tolist() == []


@pytest.mark.parametrize("learner", ["svm", "ridge"])
def test_vectors_in_their_own_span_get_the_same_answers(learner):
    vectors = np.random.default_rng(0).normal(size=(30, 200)).astype("f")[np.r_[:30, 0]]
    problem, span = Problem(TASK, np.arange(31) % 2, Rows.of(["x"] * 31), [], 0), Span.of(vectors)
    (plain,), short = (
        problem.fit(each[:20], np.arange(20), [1e-3], Scaler.none(each.shape[1]), learner)
        for each in (vectors, span.coordinates)
    )
    new = np.random.default_rng(1).normal(size=(10, 200))
    np.testing.assert_allclose(span.absorbed(short)[0].apply(new), plain.apply(new), atol=2e-3)


@pytest.mark.parametrize("task", [TASK, Regression(mean=0.5, deviation=0.5)])
@pytest.mark.parametrize("learner", ["svm", "ridge"])
def test_many_rows_give_a_unit_no_more_weight(task, learner):
    vectors = np.random.default_rng(0).normal(size=(20, 5)).astype("f")
    scaler, values = Scaler.fit(vectors), []
    for units in (np.repeat(np.arange(20), 2), np.r_[np.arange(20), [0] * 20]):
        rows = replace(Rows.of(["x"] * 40), units=units)
        problem = Problem(task, 1 * (units < 7), rows, [], 0)
        (machine,) = problem.fit(vectors[units], np.arange(40), [0.05], scaler, learner)
        values.append(machine.apply(scaler.apply(vectors)))
    np.testing.assert_allclose(*values, atol=0.05)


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


def test_an_utterance_counts_once_however_many_pieces_it_has():
    origins = np.array([0, 1, *[2] * 40, 3])
    shares = np.r_[1, 1, 0.61, [0.01] * 39, 1]
    rows = Rows.of([str(origin // 2) for origin in origins])
    rows = replace(rows, origins=origins, units=origins, shares=shares)
    problem = Problem(TASK, origins % 2, rows, FOLDS, 0)
    outputs = posteriors(0, 1, 0, *[1] * 39, 1)
    assert problem.of_utterances(outputs)[:, 1] == pytest.approx([0, 1, 0.39, 1])
    assert (problem.score(outputs), problem.fold_scores(outputs)) == (1, [1, 1])
    assert np.bincount(origins[problem.thinned(problem.learnt)]).tolist() == [1, 1, 5, 1]
