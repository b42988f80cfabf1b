"""The promises that make a score worth believing."""

import mlflow
import numpy as np
import optuna
import pytest

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.synthetic import STYLES, write_corpus
from boaw_mlops.poolers import CodebookSet
from boaw_mlops.tracking.connection import connect, download
from tests.support import BOAW_ONLY, ROBUST, logged_table, read_rows, rewrite, tiny


def model_digest(summary):
    return digest(boaw_mlops.load_model(summary.model_uri))


def study_names():
    return set(optuna.get_all_study_names("sqlite:///optuna.db"))


def test_jobs_row_order_and_test_labels_change_nothing_in_the_model(finished, manifest, workspace):
    wrong = {"calm": "tired", "tired": "excited", "excited": "calm"}

    def scramble(rows):
        return [r | {"label": wrong[r["label"]]} if r["split"] == "test" else r for r in rows[::-1]]

    summary = boaw_mlops.run(rewrite(manifest, workspace / "m.csv", scramble), tiny(ROBUST), jobs=1)
    assert model_digest(summary) == digest(boaw_mlops.load_model(finished.model))
    assert summary.cv == finished.summary.cv
    assert summary.test < 0.4 < 0.6 < finished.summary.test


def test_other_data_or_another_space_gets_a_new_study(manifest, workspace):
    def relabel(rows):
        return [rows[0] | {"label": "tired"}, *rows[1:]]

    boaw_mlops.run(manifest, tiny(BOAW_ONLY), name="same")
    boaw_mlops.run(rewrite(manifest, workspace / "m.csv", relabel), tiny(BOAW_ONLY), name="same")
    summary = boaw_mlops.run(
        manifest, tiny(BOAW_ONLY, {"streams.boaw.N": [12, 2**20]}), name="same"
    )
    assert len(study_names()) == 3
    assert summary.streams["boaw"].params["N"] == 12
    assert any("leaves out N = 1048576" in warning for warning in summary.warnings)


def test_voices_with_arbitrary_labels_score_near_chance(workspace):
    source = write_corpus(workspace / "voices", speakers=20, clips=5, styles={"x": STYLES["calm"]})
    labels = np.random.default_rng(0).permutation(["a", "b"] * 10)

    def by_voice(rows):
        return [r | {"label": labels[int(r["speaker"][1:])], "split": "train"} for r in rows]

    data = rewrite(source, workspace / "m.csv", by_voice)
    assert boaw_mlops.run(data, tiny(folds=10)).cv < 0.7
    with pytest.raises(InputError, match=r"100% .* single label"):
        boaw_mlops.run(data, tiny(speaker_scaling=True))


def test_odd_labels_stay_text_and_unlabelled_rows_get_answers(manifest, workspace):
    odd = {"calm": "größe/50%", "tired": "None", "excited": "=1+1"}

    def change(rows):
        return [r | {"label": odd[r["label"]] if r["split"] == "train" else "?"} for r in rows]

    data = rewrite(manifest, workspace / "m.csv", change)
    summary = boaw_mlops.run(data, tiny(BOAW_ONLY, {"search.sampler": "tpe", "search.trials": 3}))
    answers = boaw_mlops.predict(summary.model_uri, data)
    assert summary.test is None
    assert list(answers) == ["file", "label", "p_=1+1", "p_None", "p_größe/50%", "status"]
    assert set(answers["label"]) == set(odd.values())


def test_a_call_from_inside_the_users_run_leaves_it_open(manifest, workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace}/theirs.db")
    with mlflow.start_run(experiment_id=mlflow.create_experiment("mine")) as theirs:
        summary = boaw_mlops.run(manifest, tiny(BOAW_ONLY), name="mine")
        assert mlflow.get_run(mlflow.active_run().info.run_id).info.status == "RUNNING"
    runs = mlflow.search_runs([theirs.info.experiment_id])
    parents = runs.groupby("tags.boaw.kind")["tags.mlflow.parentRunId"].agg(set).to_dict()
    ours = {summary.run_id}
    assert parents == {"ensemble": {theirs.info.run_id}, "trial": ours, "member": ours}


def test_nested_cv_scores_every_speaker_and_then_fits_on_all(manifest, workspace):
    def unsplit(rows):
        return [{key: value for key, value in r.items() if key != "split"} for r in rows]

    data = rewrite(manifest, workspace / "m.csv", unsplit)
    summary = boaw_mlops.run(data, tiny(BOAW_ONLY, outer_folds=2))
    nested, cv = (logged_table(summary, f"predictions_{name}.csv") for name in ("nested", "cv"))
    assert summary.test is None
    assert len(study_names()) == 1
    assert (
        sorted(nested["file"]) == sorted(cv["file"]) == sorted(r["file"] for r in read_rows(data))
    )
    assert summary.nested == pytest.approx((nested["true"] == nested["label"]).mean())
    assert not np.allclose(nested["p_calm"], cv["p_calm"], atol=0.01)


def test_borrowed_codebooks_are_used_and_recorded(manifest, workspace):
    lender = write_corpus(workspace / "lender", speakers=2, styles={"x": STYLES["tired"]}).parent
    (lender / "manifest.csv").unlink()
    uri = boaw_mlops.learn_codebooks(lender, tiny(), hours=3 / 3600)
    summary = boaw_mlops.run(manifest, tiny(BOAW_ONLY, codebook=uri))
    with connect() as client:
        assert client.get_run(summary.run_id).data.tags["boaw.borrowed_from"] == uri
        assert 2.9 < client.get_run(uri.split("/")[1]).data.metrics["seconds"] < 4.1
    lent = CodebookSet.load(download(uri, workspace))
    for (_, member), (vocabulary,) in zip(
        boaw_mlops.load_model(summary.model_uri).members(), lent.seeds, strict=True
    ):
        words = member.pooler.codebooks[0]
        np.testing.assert_array_equal(words, vocabulary.codebooks[0][: len(words)])
    leaky = boaw_mlops.learn_codebooks(manifest.parent / "audio", tiny())
    with pytest.raises(InputError, match="learnt from 18 test utterances"):
        boaw_mlops.run(manifest, tiny(codebook=leaky))
    with pytest.raises(InputError, match="front end"):
        boaw_mlops.run(manifest, tiny({"streams.boaw.frontend.coefficients": 8}, codebook=uri))
