from dataclasses import replace

import pytest

from boaw_mlops.config.settings import load_settings
from boaw_mlops.report.protocol import protocol
from tests.report.synthetic import make_results, with_decision


@pytest.mark.parametrize(
    ("run", "changes", "said", "unsaid"),
    [
        ({}, {}, "6-fold leave-one-speaker-out", "dev"),
        ({"speakers": (14, 0)}, {}, "10-fold speaker-disjoint", "test set had"),
        ({"speakers": (24, 9), "each": 1}, {}, "10-fold file-disjoint", "speaker-disjoint"),
        ({"dev": True}, {}, "fitted on the training and dev sets", "cross-validation"),
        ({"unlabelled": 5}, {}, "36 utterances (1.8 minutes) from 3 speakers; 5 had no", "nested"),
        ({"members": (4,)}, {}, "15 points (N from 64 to 256, C from 1e-05 to 0.1)", "fused"),
        ({"every_size": True}, {}, "those results chose N", "TPE"),
        ({"labels": ("1", "9"), "regression": True}, {}, "whole numbers from 1 to 9", "UAR"),
        ({"labels": ("1", "1.5"), "regression": True}, {}, "nu-SVR", "rounds"),
        (
            {},
            {"streams.boaw.shared_codebook": True},
            "including the utterances held",
            "fitted without",
        ),
        (
            {},
            {"streams.boaw.borrowed": "k", "codebook": "runs:/1"},
            "from runs:/1",
            "fitted without",
        ),
        ({}, {"speaker_scaling": True, "search.sampler": "tpe"}, "within each speaker", "grid"),
    ],
)
def test_the_protocol_follows_what_ran(run, changes, said, unsaid):
    text = protocol(replace(make_results(**run), settings=load_settings(changes=changes)))
    assert said in text
    assert unsaid not in text


def test_recordings_that_share_a_decision_are_not_called_unscored_or_judged_alone():
    results = with_decision(make_results(unlabelled=12), per_speaker=True)
    assert "from 3 speakers; 12 had no label" in protocol(results)
    assert "Each speaker got one decision" in protocol(results)
