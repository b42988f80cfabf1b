from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, precision_recall_fscore_support

from boaw_mlops.model.tables import output_columns
from boaw_mlops.report import breakdowns
from boaw_mlops.report.groups import column_rows
from boaw_mlops.report.scoring import Scoring
from tests.report.synthetic import make_results, with_outputs


def test_recall_precision_and_f1_equal_scikit_learn_on_the_labelled_rows():
    results = make_results(unlabelled=7)
    rows = breakdowns.class_rows(Scoring.of(results).sets, results.task.classes)
    true = [utterance.label for utterance in results.test.utterances[:-7]]
    predicted = output_columns(results.task, results.test.outputs, results.test.finished)["label"][
        :-7
    ]
    precision, recall, f1, counts = precision_recall_fscore_support(true, predicted)
    keys = "precision", "recall", "f1", "utterances"
    found = [[row[f"test_{key}"] for row in rows] for key in keys]
    np.testing.assert_allclose(found, [precision, recall, f1, counts])


def test_reliability_weighs_classes_equally():
    results = make_results(labels=("a", "b"), speakers=(1, 0), each=3, members=(1,))
    # The labels are a, b, a, so the one b weighs as much as both a's.
    outputs = np.array([[0.62, 0.38], [0.68, 0.32], [1.0, 0.0]])
    scored = Scoring.of(replace(results, cv=with_outputs(results.cv, outputs))).cv
    bins = breakdowns.reliability_rows(scored)
    found = [[row[key] for key in ("share", "confidence", "accuracy")] for row in bins]
    np.testing.assert_allclose(found, [[0.75, 0.66, 1 / 3], [0.25, 1, 1]])
    assert breakdowns.calibration_error(bins) == pytest.approx(0.75 * (0.66 - 1 / 3))


def test_only_columns_that_form_groups_are_broken_down():
    def extras(row):
        return {"id": str(row), "gender": "fm"[row % 2], "language": "de", "note": "x" * (row == 0)}

    results = make_results(extras=extras)
    sets = Scoring.of(results).sets
    assert [name for name, found in results.test.breakdowns.items() if found] == ["gender"]
    men = column_rows(sets)[-1]
    expected = balanced_accuracy_score(
        results.test.targets[1::2], results.test.outputs[1::2].argmax(axis=1)
    )
    assert (men["set"], men["value"], men["utterances"]) == ("test", "m", 18)
    assert men["uar"] == pytest.approx(expected)


def test_a_speaker_with_one_value_has_an_error_but_no_correlation():
    results = make_results(labels=("1", "2", "4"), regression=True, each=1)
    first = breakdowns.speaker_rows(Scoring.of(results).sets)[0]
    assert first["spearman"] is None
    assert first["mae"] == pytest.approx(abs(results.cv.outputs[0, 0].round().clip(1, 4) - 1))
