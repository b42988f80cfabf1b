from types import SimpleNamespace

import pytest

from tests.serving.client import serving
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
    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{finished.folder / 'mlflow.db'}"}
    with serving(
        "boaw", "models:/tiny@champion", tmp_path_factory.mktemp("boaw"), **store
    ) as client:
        yield client


@pytest.fixture(params=["mlflow_server", "boaw_server"])
def client(request):
    return request.getfixturevalue(request.param)
