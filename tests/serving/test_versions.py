"""Which model `boaw serve` answers with, and what it says of its answers."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import mlflow
import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops.corpus.audio import to_wav
from boaw_mlops.model.screening import Screening
from boaw_mlops.serving.requests import AudioModel
from boaw_mlops.serving.served import Served
from boaw_mlops.tracking.connection import connect
from boaw_mlops.workflow import serving
from tests.serving.client import STORED, WAV, serving_in_thread
from tests.support import wait_until, working_in

pytestmark = pytest.mark.xdist_group("serving")


def test_the_model_describes_itself(boaw_server):
    model = boaw_server.call("GET", "/model").json()
    assert (model["name"], model["version"], model["inputs"]) == ("tiny", "1", ["audio"])
    task = {"kind": "classification", "classes": ["calm", "excited", "tired"]}
    assert model["task"] == task | {"per_speaker": False, "detector": None}
    assert {"start", "end"} <= set(model["optional_inputs"])
    assert boaw_server.call("GET", "/version").text == mlflow.__version__


def test_a_moved_alias_is_followed_and_no_request_is_lost(boaw_server, evaluated, tmp_path):
    clip, done, seen = evaluated.audio[0], Event(), []
    expected = {
        "1": evaluated.answers.iloc[0].to_dict(),
        "3": boaw_mlops.load_model(STORED / "regression").predict(clip).iloc[0].to_dict(),
    }

    def keep_asking():
        while not done.wait(0.02):
            response = boaw_server.post(clip, WAV)
            seen.append(version := response.headers["X-Model-Version"])
            assert response.json()["predictions"] == [pytest.approx(expected[version], abs=1e-5)]

    def move_to(number):
        with connect() as store:
            store.set_registered_model_alias("tiny", "champion", number)

    with working_in(boaw_server.folder), ThreadPoolExecutor() as pool:
        (tmp_path / "MLmodel").touch()
        with connect() as store:
            for source in (tmp_path, STORED / "regression"):
                store.create_model_version("tiny", source.as_uri())
        clients = [pool.submit(keep_asking) for _ in range(3)]
        try:
            move_to(2)
            wait_until(lambda: "Still serving tiny version 1" in boaw_server.log())
            move_to(3)
            wait_until(lambda: "3" in seen or any(client.done() for client in clients))
            assert boaw_server.metric("boaw_model_info", name="tiny", version="3") == 1
            assert boaw_server.metric("boaw_answers_total", version="1") == 0
        finally:
            move_to(1)
            wait_until(lambda: boaw_server.call("GET", "/model").json()["version"] == "1")
            done.set()
        for client in clients:
            client.result()
    assert set(seen) == {"1", "3"}


def test_a_folder_is_known_by_its_name_and_content(tmp_path):
    copy = shutil.copytree(STORED / "regression", tmp_path / "größe")
    folders = [copy, STORED / "regression", STORED / "classifier"]
    first, same, other = (serving._load(str(folder), None) for folder in folders)
    assert first.headers["X-Model-Name"] == "gr%C3%B6%C3%9Fe"
    assert first.version == same.version != other.version


def test_metrics_count_requests_and_labels(boaw_server, evaluated):
    def counts():
        return np.array(
            [
                boaw_server.metric("boaw_requests_total", route="/invocations", code="200"),
                boaw_server.metric("boaw_request_seconds_count", route="/invocations"),
                boaw_server.metric("boaw_labels_total", label="calm"),
                boaw_server.metric("boaw_confidence_sum"),
            ]
        )

    before, answers = counts(), evaluated.answers[:8]
    boaw_server.predict(evaluated.audio[:8])
    boaw_server.refusal([b"not audio"])
    confidence = answers.filter(like="p_").max(axis=1).sum()
    assert counts() - before == pytest.approx(
        [1, 2, sum(answers["label"] == "calm"), confidence], abs=1e-4
    )


def test_a_declined_row_has_no_posteriors_and_spoils_no_profile(client, evaluated, finished):
    audio = [to_wav(np.zeros(8000)), evaluated.audio[0]]
    declined, answered = client.send(audio).json()["predictions"]
    nulls = dict.fromkeys(["p_calm", "p_excited", "p_tired"])
    assert declined == {"label": "", **nulls, "status": "silent"}
    assert answered["p_calm"] == pytest.approx(evaluated.answers["p_calm"][0], abs=1e-4)
    served = AudioModel(model := boaw_mlops.load_model(finished.model))
    assert served.enrol(pd.DataFrame({"audio": audio})) == model.enrol(audio[1:])


def test_clients_are_told_that_posteriors_assume_equal_classes(boaw_server, finished):
    stored = mlflow.models.Model.load(finished.model).metadata
    for facts in (boaw_server.call("GET", "/model").json(), stored):
        assert facts["priors"] == dict.fromkeys(["calm", "excited", "tired"], 1 / 3)
        assert "equally common" in facts["posterior_note"]


def test_declined_rows_are_null_and_are_counted_apart(evaluated):
    model = boaw_mlops.load_model(STORED / "regression").model_copy(
        update={"screening": Screening()}
    )
    with serving_in_thread(Served(model, "regression", "1")) as client:
        response = client.send([evaluated.audio[0], to_wav(np.zeros(8000))])
        assert response.json()["predictions"][1] == {"value": None, "status": "silent"}
        assert [client.metric("boaw_answers_total", status=s) for s in ("ok", "silent")] == [1, 1]
        assert client.metric("boaw_value_count") == 1
