"""A higher score does not promote a challenger that loses what the champion was trained for."""

from types import SimpleNamespace

import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops.corpus.synthetic import write_corpus
from boaw_mlops.learning.detection import Detector
from boaw_mlops.tracking.connection import connect
from boaw_mlops.workflow.evaluation import Candidate
from tests.support import tiny, with_decision, working_in


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Two versions of a model that screens for tiredness."""
    with working_in(tmp_path_factory.mktemp("promotion")) as folder:
        rows = pd.read_csv(write_corpus(folder, speakers=8, clips=2)).query("label != 'calm'")
        rows["split"] = ["test" if speaker >= "s3" else "train" for speaker in rows["speaker"]]
        rows.to_csv("two.csv", index=False)
        settings = tiny({"streams.boaw": False}, positive="tired", sensitivity=0.99)
        boaw_mlops.run("two.csv", settings, name="m")
        with connect() as client:
            client.copy_model_version("models:/m/1", "m")
            yield SimpleNamespace(client=client, rows=rows)


@pytest.fixture
def promote(store, monkeypatch):
    """The champion is given a threshold that flags everybody, so that the challenger leads."""
    load = Candidate.load

    def promote(threshold, *, old=(), **options):
        changes = {
            "1": {"detector": Detector(positive="tired", threshold=0), **dict(old)},
            "2": {"detector": threshold and Detector(positive="tired", threshold=threshold)},
        }

        def changed(version):
            return Candidate(version, with_decision(load(version).model, **changes[version.number]))

        monkeypatch.setattr(Candidate, "load", changed)
        store.client.set_registered_model_alias("m", "champion", "1")
        store.client.set_registered_model_alias("m", "challenger", "2")
        return boaw_mlops.promote("m", **options)

    return promote


def test_a_challenger_without_the_threshold_is_not_promoted(promote):
    result = promote(None)
    assert result.evidence.suffices
    assert not result.promoted
    assert "--positive 'tired' --sensitivity 0.99" in result.reason
    recalls = [f"{100 * each.recall['tired']:.1f}" for each in (result.champion, result.challenger)]
    assert ["tired", *recalls] in map(str.split, repr(result).splitlines())


@pytest.mark.slow
def test_a_challenger_with_the_same_aim_must_reach_it(promote, store):
    tired = store.rows.query("split == 'test' and label == 'tired'")
    second = boaw_mlops.predict("models:/m/1", tired)["p_tired"].nsmallest(2).mean()
    result = promote(second)
    assert (result.evidence.suffices, result.promoted) == (True, False)
    assert "would fall from 100.0% to 90.0%" in result.reason
    assert promote(second, force=True).forced
    assert promote(0.2).promoted


@pytest.mark.slow
def test_a_challenger_must_decide_about_speakers_if_the_champion_does(promote, store):
    patients = store.rows.assign(speaker=store.rows["speaker"] + store.rows["label"])
    result = promote(None, old={"per_speaker": True, "detector": None}, corpus=patients)
    assert "Train it with --per-speaker" in result.reason
