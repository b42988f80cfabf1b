"""Which MLflow store is used, and how its failures reach the user."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy import Engine, create_engine
from sqlalchemy.exc import SQLAlchemyError

from boaw_mlops.databases import create_if_missing
from boaw_mlops.errors import InputError, StoreError
from boaw_mlops.locks import exclusive

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # See the package's __init__.

_NOT_FOUND = {"RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND"}
_BAD_URI = "Failed to download|Not a proper|Could not find a registered artifact repository"


def tracking_uri() -> str:
    """Give the user's choice, or ``mlflow.db`` in the working directory."""
    if mlflow.is_tracking_uri_set():
        return mlflow.get_tracking_uri()
    return f"sqlite:///{Path('mlflow.db').absolute()}"


@contextmanager
def connect() -> Iterator[MlflowClient]:
    """Open the store. Parts of MLflow ignore the client, so it is also the default meanwhile."""
    ours = not mlflow.is_tracking_uri_set()
    uri = tracking_uri()
    chatter = logging.getLogger("mlflow")
    level = chatter.level
    chatter.setLevel(logging.WARNING)
    try:
        if ours:
            mlflow.set_tracking_uri(uri)
        if uri.startswith("sqlite"):
            with exclusive("stores"):  # Processes that race to create the tables crash.
                create_if_missing(uri, _create_tables)
                MlflowClient()
        yield MlflowClient()
    except (MlflowException, RequestException, SQLAlchemyError) as error:
        reason = _without_password(error).partition("\n")[0]  # The other lines quote SQL.
        raise StoreError(f"MLflow failed: {reason}") from None
    finally:
        chatter.setLevel(level)
        if ours:
            mlflow.set_tracking_uri(None)  # type: ignore[arg-type]
            os.environ.pop("MLFLOW_TRACKING_URI", None)


def _create_tables(url: str) -> Engine:
    from mlflow.store.db.utils import _initialize_tables

    engine = create_engine(url)
    _initialize_tables(engine)
    return engine


@contextmanager
def looking_up(what: str) -> Iterator[None]:
    """Report a name that MLflow does not know as the user's mistake."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in _NOT_FOUND and not re.search(_BAD_URI, error.message):
            raise
        raise InputError(f"Cannot find {what}: {_without_password(error)}") from None
    except FileNotFoundError as error:
        raise InputError(f"Cannot find {what}.") from error


def _without_password(error: Exception) -> str:
    """MLflow quotes the whole tracking URI. So do the errors that it chains, which must go too."""
    return re.sub(r"://\S*@", "://", str(error))


def download(uri: str, destination: Path) -> Path:
    """Give a local folder with the artifacts at a URI, which may itself be a local folder."""
    if Path(uri).exists():
        return Path(uri)
    if not urlsplit(uri).scheme:
        raise InputError(f"{uri!r} is neither a folder nor a URI such as models:/NAME@champion.")
    with connect(), looking_up(repr(uri)):
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(destination)))


def server_address() -> str | None:
    """Give the tracking server's address without credentials, or None if there is no server."""
    parts = urlsplit(tracking_uri())
    if parts.scheme not in {"http", "https"}:
        return None
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
