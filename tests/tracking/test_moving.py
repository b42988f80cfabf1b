"""A project's folder works wherever it is put, and whatever it is called."""

import ctypes
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import mlflow
import optuna
import pandas as pd
import pytest
import requests
from mlflow import MlflowClient

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.base.records import digest
from boaw_mlops.poolers import CodebookSet
from boaw_mlops.tracking.connection import connect, download
from tests.support import BIN, BOAW_ONLY, free_port, server, tiny, working_in
from tests.tracking.projects import FACTS, MANIFEST, SMALL, STORED, unpack

ANSWERS = pd.read_csv(STORED / "project.csv", keep_default_na=False)
ODD = "My%20Corpus why? #1 {exp} 100% größe;'"


def train(**options):
    return boaw_mlops.run(MANIFEST, tiny(BOAW_ONLY, SMALL), name="moods", **options)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def recorded(database):
    with closing(sqlite3.connect(database)) as store:
        return "\n".join(store.iterdump())


def assert_stored_answers(answers, version):
    expected = ANSWERS[ANSWERS["version"] == version].set_index("file")
    columns = ["label", "p_calm", "p_excited"]
    found = answers.set_index("file").loc[expected.index, columns]
    pd.testing.assert_frame_equal(found, expected[columns], atol=1e-5)


def test_a_released_project_opens_whole_anywhere_and_takes_a_new_run(project, tmp_path):
    old_home = snapshot(Path("/srv/speech"))
    for version, alias in enumerate(["champion", "challenger"], 1):
        assert_stored_answers(boaw_mlops.predict(f"models:/moods@{alias}", MANIFEST), version)
    assert "/srv/speech" not in recorded("mlflow.db")

    plain = MlflowClient(f"sqlite:///{project}/mlflow.db")
    runs = plain.search_runs(["1"])
    assert len(runs) == 14
    for run in runs:
        assert run.data.tags["boaw.kind"] == "trial" or plain.list_artifacts(run.info.run_id)
    evaluation = plain.get_run(FACTS["evaluation"]["run_id"])
    assert evaluation.data.metrics["eval_uar"] == FACTS["evaluation"]["score"]
    assert CodebookSet.load(download(FACTS["codebooks"], tmp_path)).sizes
    storage = f"sqlite:///{project}/optuna.db"
    champion = plain.get_run(FACTS["champion"]["run_id"])
    study = optuna.load_study(
        study_name=champion.data.tags["boaw.study.global.boaw"], storage=storage
    )
    assert study.best_value == FACTS["champion"]["cv"]
    source = json.loads(champion.inputs.dataset_inputs[0].dataset.source)
    assert source == {"uri": str(project / MANIFEST)}

    assert boaw_mlops.register(FACTS["champion"]["run_id"], "again") == "models:/again/1"
    assert_stored_answers(boaw_mlops.predict("models:/again/1", MANIFEST), 1)
    boaw_mlops.promote("moods")  # It reads the corpus where the challenger's run recorded it.
    assert train().model_uri == "models:/moods/3"
    assert len(boaw_mlops.predict("models:/moods/3", MANIFEST)) == 20
    assert len(list(project.glob("mlruns/1/models/*/artifacts/MLmodel"))) == 4
    assert snapshot(Path("/srv/speech")) == old_home


def test_a_job_is_done_after_a_move_and_is_restored_in_a_copy_without_files(tmp_path):
    """The folders' names hold all that means something in a URL or a template."""
    first, moved, copy = (tmp_path / "all" / f"{ODD}{number}" for number in range(3))
    shutil.copytree(unpack(tmp_path) / "corpus", first / "corpus")
    cache = tmp_path / "cache"
    with working_in(first, cache):
        summary = train()
        codebooks = boaw_mlops.learn_codebooks(MANIFEST, tiny(SMALL), name="moods")
        model = digest(boaw_mlops.load_model(summary.model_uri))
    assert list(first.parent.iterdir()) == [first]
    assert {"mlflow.db", "optuna.db", "mlruns"} <= {path.name for path in first.iterdir()}

    with working_in(first.rename(moved), cache):
        assert train() == summary
        assert digest(boaw_mlops.load_model("models:/moods@champion")) == model
    original = snapshot(moved)

    with working_in(shutil.copytree(moved, copy, ignore=shutil.ignore_patterns("mlruns")), cache):
        for uri in ("models:/moods@champion", f"runs:/{summary.run_id}/ensemble", codebooks):
            with pytest.raises(InputError, match=r"files of .* are missing .* repeat the command"):
                boaw_mlops.load_model(uri)
        with pytest.raises(InputError, match=r"files of the run .* are missing"):
            boaw_mlops.register(summary.run_id, "other")
        assert train() == summary
        assert boaw_mlops.learn_codebooks(MANIFEST, tiny(SMALL), name="moods") == codebooks
        shutil.rmtree("mlruns/1/models")
        assert train() == summary
        assert digest(boaw_mlops.load_model("models:/moods@champion")) == model
    assert {path.relative_to(copy) for path in copy.glob("mlruns/**/*")} == {
        path.relative_to(moved) for path in moved.glob("mlruns/**/*")
    }
    assert snapshot(moved) == original
    assert set(first.parent.iterdir()) == {moved, copy}


def test_a_copy_that_is_named_by_its_uri_leaves_the_original_alone(project, tmp_path, monkeypatch):
    boaw_mlops.load_model("models:/moods/1")
    copy = shutil.copytree(project, tmp_path / "copy")
    original = snapshot(project)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///../copy/mlflow.db")
    boaw_mlops.register(FACTS["champion"]["run_id"], "again")
    boaw_mlops.learn_codebooks(MANIFEST, tiny(SMALL), name="new")
    assert snapshot(project) == original
    assert len(list(copy.glob("mlruns/2/*/artifacts/codebooks"))) == 1
    assert os.environ["MLFLOW_TRACKING_URI"] == "sqlite:///../copy/mlflow.db"

    shutil.rmtree(project / "mlruns")
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow adds the model's code to it.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{copy}/mlflow.db")
    assert mlflow.pyfunc.load_model("models:/again@champion").get_raw_model().head.task.classes


def test_artifacts_that_lie_apart_from_their_store_are_followed(project, tmp_path, monkeypatch):
    """Left to itself, MLflow puts them in the working directory, wherever the database is."""
    (tmp_path / "stores").mkdir()
    database = (project / "mlflow.db").rename(tmp_path / "stores/mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    model = digest(boaw_mlops.load_model("models:/moods/1"))
    sqlite3.connect(project / "mlflow.db").close()  # Another store, which has no claim to them.
    monkeypatch.chdir(database.parent)
    assert digest(boaw_mlops.load_model("models:/moods/1")) == model


@pytest.mark.parametrize(
    "action",
    [
        lambda: boaw_mlops.load_model("models:/moods@champion"),
        lambda: boaw_mlops.load_model(FACTS["codebooks"]),
        lambda: boaw_mlops.register(FACTS["champion"]["run_id"], "moods"),
        lambda: boaw_mlops.promote("moods"),
    ],
    ids=["model", "run", "register", "promote"],
)
def test_the_wrong_folder_is_named_and_stays_empty(workspace, action):
    with pytest.raises(InputError, match=r"no MLflow store here: .*mlflow.db.* Go to the folder"):
        action()
    assert not list(workspace.iterdir())


def test_a_new_project_in_the_place_of_a_moved_one_is_separate(project, tmp_path):
    with connect() as client:
        assert client.search_registered_models()
    moved = project.rename(tmp_path / "moved")
    before = recorded(moved / "mlflow.db")
    with working_in(project, tmp_path / "cache"):
        boaw_mlops.learn_codebooks(moved / MANIFEST, tiny(SMALL), name="new")
        with connect() as client:
            assert not client.search_registered_models()
    assert recorded(moved / "mlflow.db") == before


def obey_permissions():
    """Root would write anywhere. This child gives that up, as CAP_DAC_OVERRIDE."""
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(24, 1, 0, 0, 0):
        raise PermissionError


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="uses prctl")
def test_a_moved_project_that_is_read_only_predicts_and_shows_its_runs(project, tmp_path):
    before, port = snapshot(project), free_port()
    subprocess.run(["chmod", "-R", "a-w", project], check=True)
    command = [BIN / "boaw", "predict", "models:/moods@champion", MANIFEST]
    output = subprocess.check_output(command, preexec_fn=obey_permissions)
    assert_stored_answers(pd.read_csv(io.BytesIO(output)), 1)

    command, address = [BIN / "boaw", "ui", "--port", port], f"http://127.0.0.1:{port}"
    options = {"health": "/health", "preexec_fn": obey_permissions}
    with server(command, port, tmp_path / "ui.log", **options) as process:
        query = {"run_id": FACTS["champion"]["run_id"], "path": "summary.json"}
        summary = requests.get(f"{address}/get-artifact", query).json()
        assert summary["cv"] == FACTS["champion"]["cv"]
        assert "MLflow" in requests.get(address).text
        assert "#/experiments/1/runs" in requests.get(f"{address}/jobs").text
        assert requests.get(address, headers={"Host": "other.invalid"}).status_code == 403
        assert not process.children()  # Nothing can be left behind.
        process.terminate()
        assert process.wait(60) == 0
    assert snapshot(project) == before
    subprocess.run(["chmod", "-R", "u+w", project], check=True)
