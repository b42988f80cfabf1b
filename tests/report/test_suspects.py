from dataclasses import replace

from boaw_mlops.learning.detection import Detector
from boaw_mlops.report.suspects import MOST_LISTED, suspects
from tests.report.synthetic import make_results, with_decision


def tables(results):
    return {table.name: table.rows for table in suspects(results).tables}


def test_a_wrong_label_heads_the_lists_with_its_file_and_times():
    results = make_results(speakers=(12, 3))
    for name, key in (("confident_errors", "test"), ("disputed_labels", "cv")):
        scored = getattr(results, key)
        right = scored.outputs[range(len(scored.targets)), scored.targets]
        rows, surest = list(scored.utterances), right.argmax()
        wrong = results.task.classes[scored.outputs[surest].argmin()]
        rows[surest] = replace(rows[surest], label=wrong, start=1.5, end=3.0)
        listed = tables(replace(results, **{key: replace(scored, utterances=rows)}))[name]
        first = [listed[0][column] for column in ("file", "start", "end", "label", "answer")]
        assert first == [rows[surest].file, 1.5, 3, wrong, scored.utterances[surest].label]
        assert all(row["label"] != row["answer"] for row in listed)
        assert len(listed) <= MOST_LISTED


def test_a_low_threshold_makes_errors_but_disputes_no_label():
    results = make_results(labels=("ill", "well"))
    eager = with_decision(results, detector=Detector(positive="ill", threshold=0.01))
    before, after = tables(results), tables(eager)
    assert after["disputed_labels"] == before["disputed_labels"]
    assert len(after["confident_errors"]) > len(before["confident_errors"])


def test_regression_lists_the_largest_errors():
    results = make_results(labels=("1", "2.5", "4"), regression=True)
    errors = results.test.outputs[:, 0] - results.test.targets
    listed = [row["error"] for row in tables(results)["confident_errors"]]
    assert listed[:3] == sorted(errors, key=abs, reverse=True)[:3]
