"""New SQLite stores, written whole.

MLflow and Optuna create their tables one statement at a time. Cut short, that leaves a store that
MLflow can never open, and one in which Optuna's study names are no longer unique.
"""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Engine, make_url

from boaw_mlops.cache import atomic_write

_IN_MEMORY = "sqlite://"


def create_if_missing(url: str, create_tables: Callable[[str], Engine]) -> None:
    """If `url` names an SQLite file that does not exist, build it in memory and then save it."""
    parts = make_url(url)
    if parts.get_backend_name() != "sqlite" or "uri" in parts.query:
        return
    if parts.database in (None, "", ":memory:") or (path := Path(str(parts.database))).exists():
        return
    engine = create_tables(_IN_MEMORY)
    with engine.connect() as connection, atomic_write(path) as file:
        file.write(connection.connection.serialize())
    engine.dispose()
