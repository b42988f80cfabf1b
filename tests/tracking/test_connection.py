"""What we ask of MLflow and of the machine, and what the user reads when that is lacking."""

import ast
import socket
import sqlite3
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from typer.testing import CliRunner

import boaw_mlops
from boaw_mlops import BoawError, InputError
from boaw_mlops.cli import app
from boaw_mlops.tracking import connection, ui
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.runs import find_or_create_run


def test_opening_a_store_uses_no_private_name_of_mlflow():
    nodes = list(ast.walk(ast.parse(Path(connection.__file__).read_text())))
    names = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names += [*node.module.split("."), *(alias.name for alias in node.names)]
    assert {name for name in names if name.startswith("_")} <= {"_replace"}  # Of named tuples.


@pytest.mark.usefixtures("project")
def test_a_uri_without_an_alias_or_a_version_is_shown_both():
    for uri in ("models:/moods/Production", "models:/moods/champion", "models:/moods"):
        with pytest.raises(InputError, match="models:/moods@champion or models:/moods/1"):
            boaw_mlops.load_model(uri)


@pytest.mark.usefixtures("project")
def test_an_artifact_store_without_its_library_or_credentials_gets_a_message(monkeypatch):
    """Nothing here could make a connection."""

    def log_a_file():
        with (
            connect() as client,
            find_or_create_run(client, "far", "k", "n", "x").artifacts() as to,
        ):
            (to / "file").touch()

    def refuse(*_, **__):
        raise RuntimeError("Unable to locate credentials")

    for name in ("boto3", "botocore", "botocore.client", "botocore.exceptions"):
        monkeypatch.setitem(sys.modules, name, None)
    with connect() as client:
        client.create_experiment("far", "s3://bucket/far")
    for action in (log_a_file, lambda: boaw_mlops.load_model("s3://bucket/model")):
        with pytest.raises(InputError, match=r"pip install boto3$"):
            action()
    monkeypatch.setitem(sys.modules, "boto3", SimpleNamespace(client=refuse))
    monkeypatch.setitem(sys.modules, "botocore.client", SimpleNamespace(Config=dict))
    with pytest.raises(BoawError, match="Unable to locate credentials"):
        log_a_file()


@pytest.mark.usefixtures("project")
def test_the_copy_of_a_read_only_store_is_closed_before_it_is_deleted(monkeypatch):
    """Windows cannot delete an open file."""
    relocate, left_open = connection.relocate, []

    def read_only(database, copy=None):
        if not copy:
            raise sqlite3.OperationalError
        relocate(database, copy)

    class Watched(connection.TemporaryDirectory):
        def cleanup(self):
            left_open.append([f for f in psutil.Process().open_files() if self.name in f.path])
            super().cleanup()

    monkeypatch.setattr(connection, "relocate", read_only)
    monkeypatch.setattr(connection, "TemporaryDirectory", Watched)
    with connect("read") as client:
        assert client.search_experiments()
        assert client.search_registered_models()
    assert left_open == [[]]


@pytest.mark.usefixtures("workspace")
def test_the_ui_finds_a_port_if_its_usual_one_is_taken(monkeypatch):
    ports = []
    monkeypatch.setattr(ui, "_become_ui", ports.append)
    with ExitStack() as stack:
        with suppress(OSError):  # Another program has it already.
            stack.enter_context(socket.create_server(("127.0.0.1", 5000)))
        assert CliRunner().invoke(app, ["ui"]).exit_code == 0
    assert ports != [5000]
