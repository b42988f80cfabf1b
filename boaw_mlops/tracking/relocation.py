"""SQLite stores that follow their folder, although MLflow records absolute paths in them."""

import json
import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

log = logging.getLogger(__name__)

ARTIFACTS = "mlruns"
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
    ("trace_tags", "value"),
)
_exists = os.path.exists
"""Unlike `Path.exists`, it does not raise on a path through someone else's home."""


def artifact_root(folder: Path) -> str:
    """Spell a folder's ``mlruns`` for MLflow, which decodes even a plain path as a URL."""
    root = folder / ARTIFACTS
    return str(root) if root.as_uri() == f"file://{root}" else root.as_uri()


def relocate(database: Path, copy: Path | None = None) -> None:
    """Point a store at where its artifacts and corpora are now. Write nothing if they stayed.

    With `copy`, the store is left as it is, and the result is saved there.
    """
    with closing(sqlite3.connect(copy or database)) as store:
        if copy:
            with closing(_read_only(database)) as original:
                original.backup(store)
        with store:
            for root, old, new in list(_moves(store, database)):
                _rewrite(store, root, old, new)
                log.info("The project has moved from %s to %s.", old, new)


def _moves(store: sqlite3.Connection, database: Path) -> Iterator[tuple[str, Path, Path]]:
    """Give each recorded ``mlruns`` that has moved, with its old and its new parent folder."""
    query = "SELECT artifact_location FROM experiments WHERE artifact_location IS NOT NULL"
    for root in {location.rpartition("/")[0] for (location,) in store.execute(query)}:
        if not (root.startswith(("/", "file:")) and root.endswith(f"/{ARTIFACTS}")):
            continue
        old = Path(local_file_uri_to_path(root)).parent
        if old != database.parent and (new := _find(store, database, root, old)) != old:
            yield root, old, new


def _find(store: sqlite3.Connection, database: Path, root: str, old: Path) -> Path:
    """Tell which folder holds the runs of `root`. If none does, they belong beside the store.

    MLflow by itself puts artifacts in the working directory, wherever the database is.
    """
    here = database.parent
    uris = (uri for (uri,) in store.execute("SELECT artifact_uri FROM runs"))
    runs = [uri.removeprefix(f"{root}/") for uri in uris if uri.startswith(f"{root}/")]
    folders = [
        folder
        for folder in (*database.parents, old, Path.cwd())
        if _exists(folder / ARTIFACTS) and not _is_copy(database, folder / database.name)
    ]
    holders = (f for f in folders if any(_exists(f / ARTIFACTS / run) for run in runs))
    return next(holders, old if old in folders else here)


def _is_copy(database: Path, other: Path) -> bool:
    """Whether one store was copied from the other, whose artifacts we must then leave alone."""

    def birth(file: Path) -> object:
        with closing(_read_only(file)) as store:
            return store.execute("SELECT min(creation_time) FROM experiments").fetchone()

    with suppress(sqlite3.Error, OSError):
        return not other.samefile(database) and birth(other) == birth(database)
    return False


def _read_only(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)


def _rewrite(store: sqlite3.Connection, root: str, old: Path, new: Path) -> None:
    for table, column in _LOCATIONS:
        store.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE instr({column}, :old) = 1",
            {"old": f"{root}/", "new": f"{artifact_root(new)}/"},
        )
    query = "SELECT DISTINCT dataset_source FROM datasets WHERE dataset_source_type = 'local'"
    for (source,) in store.execute(query).fetchall():
        with suppress(ValueError, KeyError):  # The corpus is not in the project's folder.
            if _exists(corpus := new / Path(json.loads(source)["uri"]).relative_to(old)):
                store.execute(
                    "UPDATE datasets SET dataset_source = ? WHERE dataset_source = ?",
                    (json.dumps({"uri": str(corpus)}), source),
                )
