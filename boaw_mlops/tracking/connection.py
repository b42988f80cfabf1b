"""Which MLflow store is used, and how its failures reach the user."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from urllib.parse import urlsplit

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from requests import RequestException
from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from boaw_mlops.base.sqlite import (
    create_if_missing,
    require_lasting,
    sqlite_file,
    sqlite_url,
    store_lock,
)
from boaw_mlops.errors import InputError, StoreError
from boaw_mlops.tracking.relocation import ARTIFACTS, artifact_root, relocate

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # See the package's __init__.

_NOT_FOUND = {"RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND"}
_BAD_URI = "Failed to download|Not a proper|Could not find a registered artifact repository"
_TRACKED = {"models", "runs"}
_VARIABLE = "MLFLOW_TRACKING_URI"
_NO_LINKS = "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"

Access = Literal["read", "write", "create"]
"""Reading needs no permission to write. Only "create" makes a store where there is none."""


def tracking_uri() -> str:
    """Give the user's choice, or ``mlflow.db`` in the working directory."""
    uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else "sqlite:///mlflow.db"
    # MLflow keeps its stores by URI, so a relative one would outlast a change of directory.
    return sqlite_url(file, uri) if (file := sqlite_file(uri)) else uri


def project_folder() -> Path:
    """Give the folder of an SQLite store, or else the working directory."""
    return file.parent if (file := sqlite_file(tracking_uri())) else Path.cwd()


def lock(key: str, waiting: str | None = None) -> AbstractContextManager[None]:
    return store_lock(tracking_uri(), key, waiting)


@contextmanager
def connect(access: Access = "write") -> Iterator[MlflowClient]:
    """Open the store. Parts of MLflow ignore the client, so it is also the default meanwhile."""
    require_lasting(uri := tracking_uri())
    file = sqlite_file(uri)
    with (
        _reporting(f" in {file}" if file else ""),
        _sqlite_store(uri, file, access) if file else nullcontext(uri) as usable,
        _as_default(usable),
    ):
        yield MlflowClient()


@contextmanager
def _reporting(place: str = "") -> Iterator[None]:
    """Keep MLflow quiet, and turn its failures into ours."""
    chatter = logging.getLogger("mlflow")
    level = chatter.level
    chatter.setLevel(logging.WARNING)
    try:
        yield
    except (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        reason = _without_password(error).partition("\n")[0]  # The other lines quote SQL.
        raise StoreError(f"MLflow failed{place}: {reason}") from None
    finally:
        chatter.setLevel(level)


@contextmanager
def _as_default(uri: str) -> Iterator[None]:
    """Also stop MLflow's links to finished runs, for --json allows nothing else on stdout."""
    inherited = os.environ.get(_VARIABLE)
    chosen = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    with ExitStack() as stack:
        for name in (_VARIABLE, _NO_LINKS):
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            stack.callback(os.environ.pop, name, None)
        os.environ[_NO_LINKS] = "true"
        if not inherited == chosen == uri:
            stack.callback(mlflow.set_tracking_uri, None if chosen == inherited else chosen)  # type: ignore[arg-type]
            mlflow.set_tracking_uri(uri)
        yield


@contextmanager
def _sqlite_store(uri: str, file: Path, access: Access) -> Iterator[str]:
    """Give the URI of a store that exists, and that finds and keeps its artifacts where it is."""
    root = artifact_root(file.parent)
    if access == "create":
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with store_lock(uri, "opening"):  # Processes that race to fill an empty file crash.
            create_if_missing(uri, _create_tables)
            SqlAlchemyStore(uri, root)  # It adds the default experiment.
    elif not file.is_file():
        raise InputError(
            f"There is no MLflow store here: {file} does not exist. Go to the folder in which "
            f"`boaw run` was given, or set {_VARIABLE}."
        )
    with _rooted_at(uri, root), ExitStack() as stack:
        try:
            relocate(file)
        except sqlite3.OperationalError:
            if access != "read":
                raise
            copy = Path(stack.enter_context(TemporaryDirectory()), file.name)
            relocate(file, copy)
            uri = sqlite_url(copy)
        yield uri


def _create_tables(uri: str) -> Engine:
    """Leave out the default experiment, whose folder and time of creation are one store's own."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    engine: Engine = SqlAlchemyStore(uri, ARTIFACTS).engine
    with engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM experiments")
    return engine


@contextmanager
def _rooted_at(uri: str, root: str) -> Iterator[None]:
    """Put new artifacts in `root`, and hold no file or folder, for a project may move."""
    # Private: a client can neither choose its store's artifact root, nor close what it has opened.
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    store = MlflowClient(uri)._tracking_client.store

    def start_afresh(artifacts: str) -> None:
        store.artifact_root_uri = artifacts
        _artifact_repos_cache.clear()
        for engine in (store.engine, *Registry._engine_map.values()):
            if sqlite_file(engine.url.render_as_string()):
                engine.dispose()

    before = store.artifact_root_uri
    start_afresh(root)
    try:
        yield
    finally:
        start_afresh(before)


@contextmanager
def looking_up(what: str) -> Iterator[None]:
    """Report a name that MLflow does not know as the user's mistake."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in _NOT_FOUND and not re.search(_BAD_URI, error.message):
            raise
        store = f" The store is {file}." if (file := sqlite_file(tracking_uri())) else ""
        raise InputError(
            f"Cannot find {what}: {_without_password(error).rstrip('.')}.{store}"
        ) from None
    except FileNotFoundError as error:
        raise InputError(f"Cannot find {what}.") from error


def _without_password(error: Exception) -> str:
    """MLflow quotes the whole tracking URI. So do the errors that it chains, which must go too."""
    return re.sub(r"://\S*@", "://", str(error))


def download(uri: str, destination: Path) -> Path:
    """Give a local folder with the artifacts at a URI, which may itself be a local folder."""
    if Path(uri).exists():
        return Path(uri)
    if not (scheme := urlsplit(uri).scheme):
        raise InputError(f"{uri!r} is neither a folder nor a URI such as models:/NAME@champion.")
    with connect("read") if scheme in _TRACKED else _reporting(), looking_up(repr(uri)):
        try:
            folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(destination)))
        except MlflowException as error:
            if error.error_code in _NOT_FOUND:
                _require_files(uri)
            raise
        if folder.is_dir() and not any(folder.iterdir()):  # As MLflow gives a model without files.
            _require_files(uri)
        return folder


def _require_files(uri: str) -> None:
    """Tell a model or a run that has lost its files from a wrong path inside it."""
    if urlsplit(uri).scheme in _TRACKED:
        files = get_artifact_repository(re.sub(r"^(runs:/+[^/]+).*", r"\1", uri))
        if not files.list_artifacts(None):
            raise missing_files(uri, getattr(files, "repo", files).artifact_uri) from None


def missing_files(what: str, location: str) -> InputError:
    return InputError(
        f"The files of {what} are missing from {location}. Put the folder {ARTIFACTS} back, or "
        "repeat the command that made them, and use the URI that it prints."
    )


def server_address() -> str | None:
    """Give the tracking server's address without credentials, or None if there is no server."""
    parts = urlsplit(tracking_uri())
    if parts.scheme not in {"http", "https"}:
        return None
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
