from dataclasses import replace

import numpy as np

from boaw_mlops.registry.exporting import Training, model_card
from boaw_mlops.tracking.markdown import describe_scores
from boaw_mlops.training.summary import JobSummary
from tests.report.synthetic import make_results, with_outputs


def left_out(corpus):
    """A run with a test split, whose one left-out corpus had four rows declined."""
    results = make_results(labels=("*a*", "*b*"), members=(1,), sizes=(64,))
    rows = [replace(utterance, corpus=corpus) for utterance in results.cv.utterances]
    outputs = np.where(np.arange(len(rows))[:, None] < 4, np.nan, results.cv.outputs)
    settings = results.settings.model_copy(update={"leave_corpus_out": True})
    nested = with_outputs(replace(results.cv, utterances=rows), outputs)
    return results.model, JobSummary.of(replace(results, settings=settings, nested=nested), "id")


def test_what_was_declined_in_left_out_corpora_is_said_beside_a_test_score():
    _, summary = left_out("north")
    assert (summary.declined, summary.nested_declined) == (0, 4)
    assert "declined 4 of the rows in the left-out corpora" in repr(summary)


def test_the_score_to_quote_is_the_test_score_or_else_the_nested_one_and_never_that_of_cv():
    _, summary = left_out("north")
    facts = {"cv": 0.9, "test": 0.8, "nested": 0.7, "scored_clips": 1200, "scored_speakers": 8}
    summary = summary.model_copy(update=facts | {"interval": (0.5, 0.85)})
    assert summary.verdict().startswith("Quote the rows marked 'left out'.")
    assert summary.model_copy(update={"corpora": None}).verdict() == (
        "The score to quote is a UAR of 80.0% in the test split (1,200 clips of 8 speakers), "
        "with a 95% interval of 50.0 to 85.0."
    )
    untested = summary.model_copy(update={"test": None, "metric": "spearman"})
    assert "rho of 0.700 in the left-out corpora" in untested.verdict()
    assert "no score to quote" in untested.model_copy(update={"nested": None}).verdict()


def test_markdown_escapes_the_names_of_corpora_and_classes_and_nothing_else():
    model, summary = left_out("a|<b>")
    card = model_card(model, "m", Training(summary, "", True), has_record=False)
    for text in (card, describe_scores(summary)):
        assert "on a&#124;&#60;b&#62;, left out" in text
        assert "*a*" not in text
        assert "*b*" not in text
        assert "They count as wrong." in text
