"""Which MLflow store is used, how it is opened, and what its URIs refer to."""

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import urlsplit

import mlflow
from mlflow import MlflowClient
from mlflow.entities import ExperimentTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.models_artifact_repo import ModelsArtifactRepository
from mlflow.store.artifact.utils.models import get_model_name_and_version
from sqlalchemy import Engine

from boaw_mlops.base.sqlite import (
    create_if_missing,
    require_lasting,
    sqlite_file,
    sqlite_url,
    store_lock,
)
from boaw_mlops.errors import InputError
from boaw_mlops.tracking.failures import NOT_FOUND, reporting, reporting_unknown
from boaw_mlops.tracking.loading import CODE, is_folder
from boaw_mlops.tracking.relocation import ARTIFACTS, artifact_root, relocate

if TYPE_CHECKING:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # See the package's __init__.

_TRACKED = {"models", "runs"}
_VARIABLE = "MLFLOW_TRACKING_URI"
_NO_LINKS = "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"
_BARS = "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"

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
        reporting(f" in {file}" if file else ""),
        _sqlite_store(uri, file, access) if file else nullcontext(uri) as usable,
        _as_default(usable),
    ):
        yield MlflowClient()


@contextmanager
def _quietly() -> Iterator[None]:
    """Stop MLflow's links to finished runs and, unless the user asks for them, its bars.

    These variables and that of the tracking URI are restored afterwards.
    """
    with ExitStack() as stack:
        for name in (_VARIABLE, _NO_LINKS, _BARS):
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            stack.callback(os.environ.pop, name, None)
        os.environ[_NO_LINKS] = "true"
        os.environ.setdefault(_BARS, "false")
        yield


@contextmanager
def _as_default(uri: str) -> Iterator[None]:
    inherited = os.environ.get(_VARIABLE)
    chosen = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    with _quietly(), ExitStack() as stack:
        if not inherited == chosen == uri:
            stack.callback(mlflow.set_tracking_uri, None if chosen == inherited else chosen)  # type: ignore[arg-type]
            mlflow.set_tracking_uri(uri)
        yield


@contextmanager
def _sqlite_store(uri: str, file: Path, access: Access) -> Iterator[str]:
    """Give the URI of a store that exists, and that finds its artifacts where they are."""
    if access == "create":
        with store_lock(uri, "opening"):  # Processes that race to fill an empty file crash.
            create_if_missing(uri, _create_tables)
            _tracking_store(uri, file)  # It adds the default experiment.
    elif not file.is_file():
        raise InputError(
            f"There is no MLflow store here: {file} does not exist. Go to the folder in which "
            f"`boaw run` was given, or set {_VARIABLE}."
        )
    with _opened_afresh(uri, file), ExitStack() as stack:
        try:
            relocate(file)
        except sqlite3.OperationalError:
            if access != "read":
                raise
            copy = Path(stack.enter_context(TemporaryDirectory()), file.name)
            relocate(file, copy)
            stack.enter_context(_opened_afresh(uri := sqlite_url(copy), copy))
        yield uri


def _create_tables(uri: str) -> Engine:
    """Leave out the default experiment, whose folder and time of creation are one store's own."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    engine: Engine = SqlAlchemyStore(uri, ARTIFACTS).engine
    with engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM experiments")
    return engine


def _tracking_store(uri: str, file: Path) -> "SqlAlchemyStore":
    """Open a store that, unlike a client's, puts new experiments beside the database."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    return SqlAlchemyStore(uri, artifact_root(file.parent))


@cache
def _engines(uri: str, file: Path) -> tuple[Engine, Engine]:
    """Give the engines of the tracking store and the registry, which MLflow's clients share."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry

    return _tracking_store(uri, file).engine, Registry(uri).engine


@contextmanager
def _opened_afresh(uri: str, file: Path) -> Iterator[None]:
    """Hold no file outside the block, since it may be moved or deleted."""
    with ExitStack() as stack:
        for engine in _engines(uri, file):
            engine.dispose()
            stack.callback(engine.dispose)
        yield


def create_experiment(client: MlflowClient, name: str, tags: Mapping[str, str]) -> None:
    if file := sqlite_file(client.tracking_uri):
        listed = [ExperimentTag(key, value) for key, value in tags.items()]
        _tracking_store(client.tracking_uri, file).create_experiment(name, tags=listed)
    else:
        client.create_experiment(name, tags=dict(tags))


def files_of(uri: str) -> ArtifactRepository:
    """Give the files of ``runs:/ID`` or ``models:/ID``. A client remembers them at old places."""
    return get_artifact_repository(uri)


def looking_up(what: str) -> AbstractContextManager[None]:
    return reporting_unknown(what, sqlite_file(tracking_uri()))


class VersionId(NamedTuple):
    name: str
    number: str
    created: int
    """The time of registration, since a deleted name counts from 1 when it is used again."""

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


def current_version(uri: str) -> VersionId | None:
    """Give the version that a URI means right now, or None if it names no registered model."""
    if not uri.startswith("models:/"):
        return None
    with connect("read") as client, looking_up(repr(uri)):
        name, *number = get_model_name_and_version(client, uri)
        if not number:
            return None
        version = client.get_model_version(name, *number)
    return VersionId(name, str(version.version), version.creation_timestamp)


def download(uri: str, destination: Path) -> Path:
    """Give a local folder with the artifacts at a URI, which may itself be a local folder.

    A registered model's code is left behind. We never run it, and it has hundreds of files.
    """
    if is_folder(uri):
        return Path(uri)
    with (
        connect("read") if urlsplit(uri).scheme in _TRACKED else reporting(),
        _quietly(),
        looking_up(repr(uri)),
    ):
        try:
            folder = _download(uri, destination)
        except MlflowException as error:
            if error.error_code in NOT_FOUND:
                _require_files(uri)
            raise
        if folder.is_dir() and not any(folder.iterdir()):  # As MLflow gives a model without files.
            _require_files(uri)
        return folder


def _download(uri: str, destination: Path) -> Path:
    if not uri.startswith("models:/") or ModelsArtifactRepository.split_models_uri(uri)[1]:
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(destination)))
    files = files_of(uri.rstrip("/"))  # An alias is looked up once, here.
    destination.mkdir(parents=True, exist_ok=True)
    for part in files.list_artifacts(None):
        if part.path != CODE:
            files.download_artifacts(part.path, str(destination))
    return destination.absolute()


def _require_files(uri: str) -> None:
    """Tell a model or a run that has lost its files from a wrong path inside it."""
    if urlsplit(uri).scheme in _TRACKED:
        files = files_of(re.sub(r"^(runs:/+[^/]+).*", r"\1", uri))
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
