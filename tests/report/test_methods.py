from dataclasses import replace

import pytest

from boaw_mlops.config.settings import load_settings
from boaw_mlops.report.methods import methods
from boaw_mlops.report.references import cited_in
from tests.report.synthetic import make_results, with_decision


@pytest.mark.parametrize(
    ("run", "changes", "said", "unsaid"),
    [
        ({}, {}, "6-fold leave-one-speaker-out", "development"),
        ({"speakers": (14, 0)}, {}, "10-fold speaker-disjoint", "test set had"),
        ({"speakers": (24, 9), "each": 1}, {}, "10-fold file-disjoint", "speaker-disjoint"),
        ({"dev": True}, {}, "fitted on the training and development sets", "cross-validation"),
        ({"unlabelled": 5}, {}, "36 utterances (1.8 minutes) from 3 speakers; 5 had no", "nested"),
        ({"members": (4,)}, {}, "(searched from 64 to 256)", "weighted mean"),
        ({"labels": ("1", "9"), "regression": True}, {}, "whole numbers from 1 to 9", "UAR"),
        ({"labels": ("1", "1.5"), "regression": True}, {}, "nu-SVR", "rounded"),
        (
            {},
            {"streams.boaw.shared_codebook": True},
            "including the held-out folds",
            "anew in each fold",
        ),
        (
            {},
            {"streams.boaw.borrowed": "k", "codebook": "runs:/1"},
            "from runs:/1",
            "anew in each fold",
        ),
        ({}, {"speaker_scaling": True, "search.sampler": "tpe"}, "within each speaker", "grid"),
    ],
)
def test_the_methods_follow_what_ran(run, changes, said, unsaid):
    text = methods(replace(make_results(**run), settings=load_settings(changes=changes)))
    assert said in text
    assert unsaid not in text


def test_only_the_streams_of_the_model_are_described_and_cited():
    results = make_results()
    changes = {"streams.boaw": {"encoder": "fisher", "form": "residual"}}
    results = replace(results, settings=load_settings("classic", changes=changes))

    def text(*weights):
        weighted = zip(results.streams.items(), weights, strict=True)
        streams = {name: replace(stream, weight=weight) for (name, stream), weight in weighted}
        return methods(replace(results, streams=streams))

    assert "residual bags" in text(1, 0)
    assert "functionals" not in text(1, 0)
    assert [each.split(",")[0] for each in cited_in(text(1, 0))] == ["Jégou"]
    assert cited_in(text(0, 1)) == []
    assert "One (weight 0.7) was a linear SVM on 1,836 functionals" in text(0.3, 0.7)


def test_recordings_that_share_a_decision_are_not_called_unscored_or_judged_alone():
    results = with_decision(make_results(unlabelled=12), per_speaker=True)
    assert "from 3 speakers; 12 had no label" in methods(results)
    assert "Each speaker got one decision" in methods(results)
