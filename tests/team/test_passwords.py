"""A store that cannot be opened is reported without the password in its URL."""

import traceback

import pytest

from boaw_mlops.errors import BoawError
from boaw_mlops.tracking.connection import download
from boaw_mlops.tracking.jobs import runs_link
from boaw_mlops.training.study import open_storage
from tests.support import free_port
from tests.team.stack import need_modules

pytestmark = pytest.mark.slow


def failure(action):
    """Give all that a Python user would see."""
    with pytest.raises(BoawError) as caught:
        action()
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    [
        "http://user:{secret}@127.0.0.1:{port}",
        "http://user:{secret}@{secret}@127.0.0.1:{port}",
        "http://127.0.0.1:{secret}#{secret}@127.0.0.1:{port}",
        "http://127.0.0.1:{secret}/{secret}@127.0.0.1:{port}",
        "htp://user:{secret}@127.0.0.1:{port}",
    ],
)
@pytest.mark.parametrize(
    "action",
    [lambda: runs_link("http://127.0.0.1"), lambda: download("models:/a@champion", ".")],
    ids=["search", "download"],
)
def test_mlflow(url, action, workspace, monkeypatch, caplog, capfd):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url.format(secret="hunter2", port=free_port()))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    assert "hunter2" not in failure(action) + caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://user:{secret}@127.0.0.1:{port}/optuna",
        "postgresql+psycopg://user:{secret}/#{secret}@127.0.0.1:{port}/optuna",
        "postgresql+psycopg://user:{secret}@{secret}@127.0.0.1:{port}/optuna",
        "postgresql+psycopg://user:{secret}/optuna",
        "postgres://user:{secret}@127.0.0.1:{port}/optuna",
        "user:{secret}@127.0.0.1:{port}/optuna",
    ],
)
def test_optuna(url, workspace, monkeypatch, caplog, capfd):
    need_modules("psycopg")
    monkeypatch.setenv("BOAW_OPTUNA_STORAGE", url.format(secret="hunter2", port=free_port()))
    shown = failure(open_storage().__enter__)
    assert "BOAW_OPTUNA_STORAGE" in shown
    assert "hunter2" not in shown + caplog.text + "".join(capfd.readouterr())


@pytest.mark.xdist_group("team")
@pytest.mark.parametrize(
    ("variable", "action"),
    [
        ("MLFLOW_TRACKING_URI", lambda: runs_link("http://127.0.0.1")),
        ("BOAW_OPTUNA_STORAGE", lambda: open_storage().__enter__()),
    ],
    ids=["mlflow", "optuna"],
)
def test_a_mistyped_password(variable, action, users, workspace, monkeypatch):
    monkeypatch.setenv(variable, users[0].environment[variable].replace(":pw", ":hunter2"))
    shown = failure(action)
    assert "authenticat" in shown
    assert "hunter2" not in shown
