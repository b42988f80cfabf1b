import shutil
from types import SimpleNamespace

import pytest

import boaw_mlops
from boaw_mlops.serving.served import Served
from tests.serving.client import STORED, TOKEN, serving
from tests.support import logged_table, working_in


@pytest.fixture(scope="session")
def evaluated(finished, manifest):
    """The test utterances' files, and the answers that the run logged for them."""
    with working_in(finished.folder):
        table = logged_table(finished.summary, "predictions.csv")
    paths = [manifest.parent / file for file in table["file"]]
    answers = table[["label", "p_calm", "p_excited", "p_tired", "status"]]
    return SimpleNamespace(paths=paths, audio=[p.read_bytes() for p in paths], answers=answers)


@pytest.fixture(scope="package")
def mlflow_server(finished, tmp_path_factory):
    with serving("mlflow", finished.model, tmp_path_factory.mktemp("mlflow")) as client:
        yield client


@pytest.fixture(scope="package")
def boaw_server(finished, tmp_path_factory):
    """It has a token, one long request's worth of threads and places, and a store of its own."""
    folder = shutil.copytree(finished.folder, tmp_path_factory.mktemp("boaw") / "project")
    options = "--jobs=1", "--queue=1", "--refresh=0.5"
    environment = {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db", "BOAW_SERVER_TOKEN": TOKEN}
    with serving("boaw", "models:/tiny@champion", folder, *options, **environment) as client:
        yield client


@pytest.fixture
def regression():
    return Served(boaw_mlops.load_model(STORED / "regression"), "regression", "1")


@pytest.fixture(params=["mlflow_server", "boaw_server"])
def client(request):
    return request.getfixturevalue(request.param)
