from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.cli import app
from boaw_mlops.corpus.audio import to_wav
from boaw_mlops.serving.requests import AudioModel
from boaw_mlops.tracking.connection import connect
from tests.serving.client import assert_same
from tests.support import rewrite, working_in

STORED = Path(__file__).parents[1] / "model/format-1"
LABELS = ["calm"] * 3 + ["excited"] * 3 + ["tired"] * 3


@pytest.fixture(scope="module")
def model(finished):
    return boaw_mlops.load_model(finished.model)


@pytest.fixture(scope="module")
def profile(model, evaluated):
    return model.enrol(evaluated.paths[:9], LABELS)


def test_every_interface_makes_and_uses_the_same_profile(
    finished, model, evaluated, profile, manifest, workspace
):
    def boaw(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    own = rewrite(
        manifest, workspace / "m.csv", lambda rows: [r for r in rows if "s6" in r["file"]]
    )
    printed = boaw("enrol", finished.model, own)
    assert printed == f"{profile}\n"
    silence = [to_wav(np.zeros(8000, np.float32))]
    request = pd.DataFrame({"audio": evaluated.audio[:9] + silence, "label": [*LABELS, None]})
    assert AudioModel(model).enrol(request) == profile != model.enrol(evaluated.paths[:9])

    Path("s6.txt").write_text(printed, encoding="utf-16")  # As Windows PowerShell saves it.
    Path("out.csv").write_text(boaw("predict", finished.model, own, "--profile", "s6.txt"))
    answers = pd.read_csv("out.csv").drop(columns="file")
    assert_same(answers, model.predict(evaluated.paths[:9], profile=profile))
    assert_same(boaw_mlops.predict(model, own, profile="s6.txt").drop(columns="file"), answers)
    assert_same(model.predict(evaluated.paths[:1], profile=None), evaluated.answers[:1])
    with pytest.raises(InputError, match="one speaker, but these clips are of 8"):
        boaw_mlops.enrol(finished.model, manifest)


@pytest.mark.parametrize("route", ["dataframe_records", "csv"])
def test_servers_apply_each_rows_profile(client, model, evaluated, profile, route):
    answers = client.predict(evaluated.audio[:2], route, profile=[profile, None])
    assert_same(answers[:1], model.predict(evaluated.paths[0], profile=profile))
    assert_same(answers[1:], evaluated.answers[1:2])
    assert abs(answers["p_calm"][0] - evaluated.answers["p_calm"][0]) > 1e-3
    assert "damaged" in client.refusal(evaluated.audio[:1], route, profile=[profile[:-9]])


def test_a_profile_takes_out_what_its_labels_do_not_explain(model, evaluated):
    calm = evaluated.paths[:3]
    misled = model.enrol(calm * 10, ["tired"] * 30)
    assert set(model.predict(calm, profile=misled)["label"]) == {"tired"}


def test_what_cannot_work_is_refused_with_its_cause(finished, model, evaluated, profile, manifest):
    clip = evaluated.paths[0]
    with working_in(finished.folder), connect() as client:
        member = client.search_runs(["1"], "params.member = '2'")[0].info.run_id
        other = boaw_mlops.load_model(f"runs:/{member}/model")
    assert other.predict(clip, profile=other.enrol(clip))["status"][0] == "ok"
    old, regression = (boaw_mlops.load_model(STORED / n) for n in ("classifier", "regression"))
    refusals = {
        "another model": lambda: other.predict(clip, profile=profile),
        "damaged": lambda: model.predict(clip, profile=profile.replace(".", "1.", 1)),
        "1 recordings, but 2 profiles": lambda: model.predict(clip, profile=[profile] * 2),
        "does not know the label 'cross'": lambda: model.enrol(clip, "cross"),
        "1 recordings, but 9 labels": lambda: model.enrol(clip, LABELS),
        "declines every clip": lambda: model.enrol(np.zeros(8000), sample_rate=8000),
        "but these clips are of 8": lambda: boaw_mlops.predict(model, manifest, profile=profile),
        "Train it again": lambda: old.predict(clip, profile=profile),
        "predicts a number": lambda: regression.enrol(clip),
    }
    for message, attempt in refusals.items():
        with pytest.raises(InputError, match=message):
            attempt()
