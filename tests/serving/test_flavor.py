"""What a model folder holds, and where it loads."""

import csv
import io
import json
import os
import shutil
import subprocess

import mlflow
import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.synthetic import STYLES, Style, write_corpus
from boaw_mlops.tracking.connection import connect, download
from tests.serving.client import ROUTES, serving
from tests.support import (
    BIN,
    download_with_code,
    logged_table,
    read_rows,
    rewrite,
    tiny,
    with_classes,
    working_in,
)

pytestmark = pytest.mark.xdist_group("serving")

LABELS = ["01", "50%", "None", "a/b", "größe"]

NOT_INSTALLED = """
import os, sys
from importlib.machinery import PathFinder

class OnlyFromTheModel:
    def find_spec(name, path=None, target=None):
        if name in ("torch", "transformers", "optuna", "opensmile", "typer", "tqdm"):
            raise ModuleNotFoundError(name)
        if name == "boaw_mlops":
            spec = PathFinder.find_spec(name)
            if not (spec and spec.origin.startswith(os.environ["MODEL_FOLDER"])):
                raise ModuleNotFoundError(name)

sys.meta_path.insert(0, OnlyFromTheModel)
"""


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_served_folder_holds_only_text_and_plain_arrays(finished, mlflow_server):
    """The server has loaded the folder by now, and has compiled the kernel from its code."""
    files = {path.as_posix(): content for path, content in contents(finished.model).items()}
    with np.load(io.BytesIO(files.pop("data/arrays.npz")), allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} <= set("fiub")
    assert {"MLmodel", "requirements.txt", "input_example.json"} <= set(files)
    for content in files.values():
        content.decode("utf-8")  # A pickle starts with 0x80, which UTF-8 forbids.


def test_the_folders_serving_example_gets_an_answer(finished, client):
    example = (finished.model / "serving_input_example.json").read_bytes()
    (answer,) = client.post(example, "application/json").json()["predictions"]
    assert answer.keys() == {"label", "status", *(f"p_{name}" for name in STYLES)}


def test_saving_and_logging_give_the_same_model_back(finished, workspace):
    model = boaw_mlops.load_model(finished.model)
    boaw_mlops.save_model(model, workspace / "saved")
    with connect("create"), mlflow.start_run(experiment_id="0"):
        logged = boaw_mlops.log_model(model, registered_model_name="again")
    for source in (workspace / "saved", logged.model_uri, "models:/again/1"):
        assert digest(boaw_mlops.load_model(source)) == digest(model)
    fetched = {file.name for file in download("models:/again/1", workspace / "fetched").iterdir()}
    assert {file.name for file in (workspace / "saved").iterdir()} - fetched == {"code"}
    with pytest.raises(InputError, match="not empty"):
        boaw_mlops.save_model(model, workspace / "saved")


def test_a_newer_format_and_a_damaged_folder_are_named(finished, tmp_path):
    folder = shutil.copytree(finished.model, tmp_path / "model")
    arrays = folder / "data/arrays.npz"
    arrays.write_bytes(arrays.read_bytes()[:1000])
    with pytest.raises(InputError, match="damaged or incomplete"):
        boaw_mlops.load_model(folder)
    (folder / "data/model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade boaw-mlops"):
        boaw_mlops.load_model(folder)
    with pytest.raises(InputError, match="not a model"):
        boaw_mlops.load_model(tmp_path)


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "cp1252"}])
@pytest.mark.slow
def test_predict_writes_utf8_under_any_locale(finished, evaluated, workspace, locale):
    model = boaw_mlops.load_model(finished.model)
    classes = "größe", "01", "怒り"
    boaw_mlops.save_model(with_classes(model, classes), "model", standalone=False)
    environment = os.environ | {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"} | locale
    command = [BIN / "boaw", "predict", "model", *evaluated.paths]
    output = subprocess.check_output(command, env=environment).decode("utf-8")
    rows = list(csv.DictReader(io.StringIO(output)))
    names = dict(zip(model.head.task.classes, classes, strict=True))
    assert list(rows[0]) == ["file", "label", "p_größe", "p_01", "p_怒り", "status"]
    assert [row["label"] for row in rows] == [names[each] for each in evaluated.answers["label"]]


@pytest.mark.slow
def test_a_copied_model_serves_without_this_package_its_corpus_or_its_caches(tmp_path):
    """Its labels are odd, and it scales by speaker, so that text and parameters are sent too."""
    styles = [*STYLES.values(), Style(1.7, 0.5, 8.0), Style(0.6, 2.5, 2.0)]
    with working_in(tmp_path / "home") as home:
        numbered = {str(number): style for number, style in enumerate(styles)}
        source = write_corpus(home, speakers=7, clips=2, styles=numbered)
        data = rewrite(
            source,
            home / "odd.csv",
            lambda rows: [row | {"label": LABELS[int(row["label"])]} for row in rows],
        )
        summary = boaw_mlops.run(data, tiny(speaker_scaling=True))
        evaluated = logged_table(summary, "predictions.csv")
        model = download_with_code(summary.model_uri, tmp_path / "model")
        test = [row for row in read_rows(data) if row["split"] == "test"]
        audio = [(home / row["file"]).read_bytes() for row in test]
    shutil.rmtree(home)

    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(NOT_INSTALLED)
    environment = {
        "PYTHONPATH": str(tmp_path / "site"),
        "MODEL_FOLDER": str(model),
        "XDG_CACHE_HOME": str(tmp_path / "empty"),
    }
    before, columns = contents(model), [f"p_{label}" for label in LABELS]
    speakers = [{"s5": "01", "s6": "1"}[row["speaker"]] for row in test]
    with serving("mlflow", model, tmp_path, **environment) as client:
        for route in ROUTES:
            answers = client.predict(audio, route, speaker=speakers)
            assert list(answers) == ["label", *columns, "scaling", "status"]
            assert list(answers["label"]) == list(evaluated["label"])
            assert (set(answers["label"]), set(answers["scaling"])) == (set(LABELS), {"speaker"})
            pd.testing.assert_frame_equal(answers[columns], evaluated[columns], atol=1e-5)
        assert set(client.predict(audio)["scaling"]) == {"global"}
        clustered = client.predict(audio, params={"cluster_speakers": True})
        assert "speaker" in set(clustered["scaling"])
    assert contents(model) == before

    with serving("boaw", model, tmp_path) as client:
        unusual = [{"01": "NA", "1": "null"}[speaker] for speaker in speakers]
        for route in ROUTES:
            pd.testing.assert_frame_equal(client.predict(audio, route, speaker=unusual), answers)
        answers = client.predict(audio, params={"cluster_speakers": True})
        pd.testing.assert_frame_equal(answers, clustered)
        assert "true or false" in client.refusal(audio, params={"cluster_speakers": "no"})
