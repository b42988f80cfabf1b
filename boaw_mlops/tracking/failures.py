"""How MLflow's failures reach the user."""

import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb

from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from boaw_mlops.errors import InputError, StoreError

NOT_FOUND = {"RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND"}
_BAD_URI = (
    "Failed to download|Not a proper|Could not find a registered artifact repository|"
    "No versions of model"
)
_DRIVERS = {
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-identity azure-storage-blob",
    "psycopg": '"psycopg[binary]"',
}
"""What to install for a module, where that has another name."""


@contextmanager
def reporting(place: str = "") -> Iterator[None]:
    """Keep MLflow quiet, and turn its failures into ours."""
    chatter = logging.getLogger("mlflow")
    level = chatter.level
    chatter.setLevel(logging.WARNING)
    try:
        yield
    except (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        reason = _without_password(error).partition("\n")[0]  # The other lines quote SQL.
        raise StoreError(f"MLflow failed{place}: {reason}") from None
    except Exception as error:
        if isinstance(error, OSError | MemoryError) or not _is_from_a_store(error):
            raise
        if isinstance(error, ImportError) and error.name:
            package = _DRIVERS.get(error.name.partition(".")[0], error.name)
            raise InputError(
                f"MLflow lacks what it needs for this store: {error}. Run: pip install {package}"
            ) from None
        reason = f"{type(error).__name__}: {_without_password(error)}"
        raise StoreError(f"MLflow cannot use its store. {reason}") from None
    finally:
        chatter.setLevel(level)


def _is_from_a_store(error: Exception) -> bool:
    """MLflow passes on whatever the library of a cloud or a database raises."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return any(module.startswith("mlflow.store.") for module in modules)


@contextmanager
def reporting_unknown(what: str, store: Path | None) -> Iterator[None]:
    """Report a name that MLflow does not know as the user's mistake."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in NOT_FOUND and not re.search(_BAD_URI, error.message):
            raise
        reason = _without_password(error).rstrip(".")
        place = f" The store is {store}." if store else ""
        raise InputError(f"Cannot find {what}: {reason}.{place}{_usual_uris(what)}") from None
    except FileNotFoundError as error:
        raise InputError(f"Cannot find {what}.") from error


def _usual_uris(what: str) -> str:
    """Help whoever has named a stage, or the model alone.

    >>> _usual_uris("'models:/m/Production'"), _usual_uris("'models:/m/2'")
    (' Name an alias or a version, as in models:/m@champion or models:/m/1.', '')
    """
    if not (found := re.fullmatch(r"'(models:/[^/@]+)(/\D*)?'", what)):
        return ""
    return f" Name an alias or a version, as in {found[1]}@champion or {found[1]}/1."


def _without_password(error: Exception) -> str:
    """MLflow quotes the whole tracking URI. So do the errors that it chains, which must go too."""
    return re.sub(r"://\S*@", "://", str(error))
