"""Every kind of stream and task keeps the same contract, from the search to the pyfunc model."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import boaw_mlops
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.tracking.connection import connect, download
from boaw_mlops.tracking.flavor import load_pyfunc
from tests.frontends.whispers import write_whisper
from tests.support import BOAW_ONLY, ROBUST, logged_table, read_rows, rewrite, tiny

AROUSAL = {"tired": 1, "calm": 2, "excited": 3}


def only(**stream):
    return tiny(BOAW_ONLY, {"streams.boaw": False, "streams.it": {"C": [0.01, 0.1], **stream}})


def registered(summary, folder):
    (folder / "registered").mkdir()
    return load_pyfunc(download(summary.model_uri, folder / "registered"))


def request_for(rows, root):
    return pd.DataFrame({"audio": [(root / file).read_bytes() for file in rows["file"]]})


def assert_served_equals_evaluated(summary, root, folder):
    """Also that neither a long neighbour nor the order changes an utterance's answer."""
    model, evaluated = registered(summary, folder), logged_table(summary, "predictions.csv")
    request = request_for(evaluated, root)
    served = model.predict(request)
    pd.testing.assert_frame_equal(served, evaluated[list(served)], atol=1e-5, check_dtype=False)

    samples = decode(request["audio"][0])
    short, long = to_wav(samples[:8000]), to_wav(np.tile(samples, 8))
    batches = [([short], 0), ([short, long], 0), ([long, short], 1)]
    answers = [model.predict(pd.DataFrame({"audio": batch})).iloc[row] for batch, row in batches]
    for answer in answers[1:]:
        pd.testing.assert_series_equal(answer, answers[0], atol=1e-9, check_names=False)
    return served


def test_boaw_with_every_option_searched(manifest, workspace):
    options = {"codebook": "kmeans++", "a": [1, 5], "sigma": 3, "idf": [False, True]}
    settings = only(encoder="boaw", N=[16, 32], members=2, every_size=True, **options)
    summary = boaw_mlops.run(manifest, settings)
    assert set(summary.streams["it"].params) == {"N", "C", "a", "idf"}
    assert_served_equals_evaluated(summary, manifest.parent, workspace)
    with connect() as client:
        members = client.search_runs(["1"], "tags.`boaw.kind` = 'member'")
    assert sorted(run.data.params["N"] for run in members) == ["16", "16", "32", "32"]


def test_fisher_vectors(manifest, workspace):
    summary = boaw_mlops.run(manifest, only(encoder="fisher", N=4, members=2))
    assert_served_equals_evaluated(summary, manifest.parent, workspace)


def test_opensmile_models_carry_its_licence(manifest, workspace):
    pytest.importorskip("opensmile")
    frontend = {"kind": "opensmile", "features": "egemaps"}
    summary = boaw_mlops.run(manifest, only(encoder="summary", frontend=frontend), name="smile")
    assert_served_equals_evaluated(summary, manifest.parent, workspace)
    with connect() as client:
        assert "commercial" in client.get_model_version("smile", "1").tags["boaw.licence"]


def test_xvectors_and_their_reuse_on_another_corpus(manifest, workspace):
    pytest.importorskip("torch")
    settings = only(encoder="xvector", width=16, epochs=2, members=2)
    summary = boaw_mlops.run(manifest, settings)
    assert_served_equals_evaluated(summary, manifest.parent, workspace)
    with connect() as client:
        (member, _) = client.search_runs(["1"], "tags.`boaw.kind` = 'member'")
        assert len(client.get_metric_history(member.info.run_id, "train_loss")) == 2

    other = rewrite(manifest, workspace / "other.csv", lambda rows: rows[9:])
    borrower = boaw_mlops.run(other, settings.model_copy(update={"codebook": summary.model_uri}))
    lent, used = (boaw_mlops.load_model(each.model_uri).members() for each in (summary, borrower))
    assert [digest(m.pooler) for _, m in lent] == [digest(m.pooler) for _, m in used]


def test_a_pretrained_encoder_travels_inside_the_model(manifest, workspace):
    folder = write_whisper(workspace / "whisper")
    frontend = {"kind": "pretrained", "model": str(folder), "precision": "int8", "last_layer": 2}
    summary = boaw_mlops.run(manifest, only(encoder="summary", frontend=frontend))
    shutil.rmtree(workspace / "whisper")
    assert len(summary.streams["it"].member_test) > 1
    assert_served_equals_evaluated(summary, manifest.parent, workspace)


@pytest.mark.parametrize("rounded", [True, False])
def test_regression_selects_on_dev_and_refits_with_it(manifest, workspace, rounded):
    def change(rows):
        for row in rows:
            split = "dev" if row["speaker"] in ("s0", "s1") else row["split"]
            yield row | {"label": AROUSAL[row["label"]], "split": split}

    data = rewrite(manifest, workspace / "m.csv", change)
    summary = boaw_mlops.run(data, tiny(task="regression", round=rounded))
    served = assert_served_equals_evaluated(summary, manifest.parent, workspace)
    test, dev = (logged_table(summary, f"predictions{part}.csv") for part in ("", "_cv"))
    assert set(dev["speaker"]) == {"s0", "s1"}
    assert summary.test == pytest.approx(spearmanr(test["true"], served["value"]).statistic)
    assert summary.test > 0.6
    assert (set(served["value"]) <= {1, 2, 3}) == rounded
    if not rounded:
        assert dev["value"].std(ddof=0) == pytest.approx((2 / 3) ** 0.5)


def test_the_map_fitted_on_dev_suits_the_refit_even_at_a_tiny_c(manifest, workspace):
    rng = np.random.default_rng(0)

    def change(rows):
        for row in rows:
            split = "dev" if row["speaker"] in ("s0", "s1") else row["split"]
            yield row | {"label": AROUSAL[row["label"]] ** 2 + rng.normal(0, 0.3), "split": split}

    data = rewrite(manifest, workspace / "m.csv", change)
    summary = boaw_mlops.run(data, tiny(BOAW_ONLY, {"streams.boaw.C": 1e-6}, task="regression"))
    test = logged_table(summary, "predictions.csv")
    assert test["value"].mean() == pytest.approx(test["true"].mean(), rel=0.2)
    assert test["value"].std() == pytest.approx(test["true"].std(), rel=0.3)


def test_the_users_own_features_are_a_stream_and_a_request_column(manifest, workspace):
    rng, files = np.random.default_rng(0), read_rows(manifest)
    features = {
        r["file"]: AROUSAL[r["label"]] * np.array([1, -1]) + rng.normal(0, 0.1, 2) for r in files
    }
    pd.DataFrame(features, index=["x", "y"]).T.rename_axis("file").to_csv(workspace / "own.csv")
    frontend = {"kind": "table", "path": "own.csv"}
    summary = boaw_mlops.run(manifest, only(encoder="summary", frontend=frontend, C=1))
    evaluated, model = logged_table(summary, "predictions.csv"), registered(summary, workspace)
    request = request_for(evaluated, manifest.parent)
    served = model.predict(
        request.assign(features=[features[f].tolist() for f in evaluated["file"]])
    )
    assert summary.test == 1
    np.testing.assert_allclose(served["p_calm"], evaluated["p_calm"], atol=1e-5)
    pd.read_csv(workspace / "own.csv")[["y", "file", "x"]].to_csv(workspace / "new.csv")
    with pytest.raises(boaw_mlops.InputError, match="--features"):
        boaw_mlops.predict(summary.model_uri, manifest)
    answers = boaw_mlops.predict(summary.model_uri, manifest, features="new.csv")
    assert list(answers["label"]) == [row["label"] for row in files]
    with pytest.raises(Exception, match="has 2 features, not 1"):
        model.predict(request.assign(features=[[1.0]] * len(request)))


def test_speaker_scaling_answers_in_three_ways(finished, manifest, workspace):
    summary = boaw_mlops.run(manifest, tiny(ROBUST, speaker_scaling=True))
    model, evaluated = registered(summary, workspace), logged_table(summary, "predictions.csv")
    request = request_for(evaluated, manifest.parent)

    known = model.predict(request.assign(speaker=evaluated["speaker"]))
    assert set(known["scaling"]) == {"speaker"}
    np.testing.assert_allclose(known["p_calm"], evaluated["p_calm"], atol=1e-5)

    single = model.predict(request)
    assert set(single["scaling"]) == {"global"}
    assert summary.test_single == finished.summary.test
    plain = load_pyfunc(finished.model).predict(request)
    pd.testing.assert_frame_equal(single.drop(columns="scaling"), plain)

    clustered = model.predict(request, params={"cluster_speakers": True})
    assert "speaker" in set(clustered["scaling"])
    assert summary.test_clustered == pytest.approx((clustered["label"] == evaluated["true"]).mean())

    few = model.predict(request.assign(speaker=evaluated["speaker"])[:11])
    assert list(few["scaling"]) == ["speaker"] * 9 + ["global"] * 2
    np.testing.assert_allclose(few["p_calm"], [*known["p_calm"][:9], *single["p_calm"][9:11]])

    calm = request[evaluated["true"] == "calm"][:3].sample(9, replace=True, random_state=0)
    one_mood = model.predict(calm.assign(speaker="a"))
    assert set(one_mood["scaling"]) == {"global"}
    np.testing.assert_allclose(one_mood["p_calm"], single["p_calm"][calm.index])
