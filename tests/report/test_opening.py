from dataclasses import replace

import numpy as np
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.report.opening import opening
from tests.report.synthetic import make_results, with_outputs


def said(results, name="moods"):
    """Give the headline, and the text under each of the four questions."""
    found = opening({"": results}, name)
    texts = (" ".join(f"{a.text} {a.command}" for a in own) for own in found.answers.values())
    return found.headlines[0], *texts


def test_it_gives_the_test_score_the_weakest_class_and_a_way_to_a_surer_score():
    results = make_results()
    true, predicted = results.test.targets, results.test.outputs.argmax(axis=1)
    counts = confusion_matrix(true, predicted)
    headline, _, sure, fails, steps = said(results, "my moods")
    assert headline.score == f"UAR {balanced_accuracy_score(true, predicted):.1%}"
    assert "36 utterances of 3 speakers" in sure
    assert "too few for an interval" in sure
    weakest = counts.diagonal().argmin()
    assert f"“{results.task.classes[weakest]}”, with {counts[weakest, weakest]} of 12" in fails
    assert "--outer-folds 5" in steps
    assert "boaw evaluate 'models:/my moods/VERSION'" in steps
    assert "worst errors" in steps

    perfect = with_outputs(results.test, np.eye(len(counts))[true])
    *_, fails, steps = said(replace(results, test=perfect))
    assert "No answer was wrong." in fails
    assert "Listen to the training clips" in steps

    settings = results.settings.model_copy(update={"leave_corpus_out": True})
    headline, good, *_ = said(replace(results, settings=settings, nested=results.cv))
    assert (headline.source, "Quote the left-out score" in good) == ("Left out score", True)


def test_a_number_has_both_correlations_and_the_labels_with_the_largest_errors():
    results = make_results(labels=("1", "2.5", "4"), regression=True, speakers=(6, 6))
    true = results.test.targets
    values = np.where(true == 4, 2, true)
    headline, _, sure, fails, steps = said(
        replace(results, test=with_outputs(results.test, values[:, None]))
    )
    assert headline.score == f"Spearman {stats.spearmanr(true, values)[0]:.3f}"
    assert headline.pearson == f"Pearson {stats.pearsonr(true, values)[0]:.3f}"
    assert "The 95% interval is" in sure
    assert "labels of 4 (24 answers): off by 2, and on average 2 too low" in fails
    assert "--outer-folds" not in steps


def test_a_dev_score_is_not_one_to_quote_and_cannot_be_nested():
    headline, _, sure, _, steps = said(make_results(dev=True, speakers=(6, 0)))
    assert headline.source == "Dev score, not one to quote"
    assert "optimistic" in sure
    assert "--outer-folds" not in steps


def test_unknown_speakers_are_not_counted():
    results = make_results(speakers=(6, 6))
    rows = [replace(utterance, who=Speaker()) for utterance in results.test.utterances]
    sure = said(replace(results, test=replace(results.test, utterances=rows)))[2]
    assert "It rests on 72 utterances." in sure
    assert "some speakers are unknown" in sure


def test_what_targets_share_is_said_once():
    by_target = {"mood": make_results(), "level": make_results(labels=("1", "2"), regression=True)}
    _, sure, fails, _ = opening(by_target, "x").answers.values()
    assert [answer.target for answer in sure] == ["", ""]
    assert [answer.target for answer in fails] == ["mood", "level"]
