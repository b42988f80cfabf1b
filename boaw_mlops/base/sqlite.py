"""What MLflow's and Optuna's stores share: SQLite files, their URLs, and locks."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Engine, make_url

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.records import digest
from boaw_mlops.errors import InputError

log = logging.getLogger(__name__)

_IN_MEMORY = "sqlite://"


def sqlite_file(url: str) -> Path | None:
    """Give the file that a URL names, or None for any other kind of store."""
    if not re.match(r"sqlite(\+\w+)?://(/|$)", url):
        return None
    parts = make_url(url)
    if "uri" in parts.query or parts.database in (None, "", ":memory:"):
        return None
    file = Path(str(parts.database))
    return file.parent.resolve() / file.name


def require_lasting(url: str) -> None:
    """Refuse a store in memory, of which each thread would see its own."""
    if re.fullmatch(r"sqlite(\+\w+)?://(/(:memory:)?)?", url):
        raise InputError(f"The store {url} is in memory. Name a file, as in sqlite:///store.db.")


def sqlite_url(file: Path, like: str = _IN_MEMORY) -> str:
    """Name a file by its absolute path, with the options of the URL `like`."""
    try:
        return make_url(like).set(database=file.as_posix()).render_as_string()
    except UnicodeError:
        raise InputError(f"The path {str(file)!r} is not valid Unicode. Rename it.") from None


@contextmanager
def store_lock(url: str, key: str, waiting: str | None = None) -> Iterator[None]:
    """Lock out all who use the same SQLite file, or the same server and cache.

    The system frees the lock if its process dies.
    """
    if file := sqlite_file(url):
        folder, store = file.resolve().parent / ".boaw-locks", file.resolve().name
    else:
        folder, store = Cache.default().root / "boaw-locks", url.rpartition("@")[2]
    lock = FileLock(folder / digest(store, key))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        if waiting:
            log.info(waiting)
        held = lock.acquire()
    with held:
        yield


def create_if_missing(url: str, create_tables: Callable[[str], Engine]) -> None:
    """If `url` names an SQLite file that does not exist, build it in memory and then save it.

    MLflow and Optuna create their tables one statement at a time. Cut short, that leaves a store
    that MLflow can never open, and one in which Optuna's study names are no longer unique.
    """
    if (file := sqlite_file(url)) is None or file.exists():
        return
    content = _empty_store(create_tables)
    with store_lock(url, "saving"):
        if not file.exists():  # Any other program may have been quicker.
            with atomic_write(file.resolve()) as new:
                new.write(content)


@cache
def _empty_store(create_tables: Callable[[str], Engine]) -> bytes:
    """MLflow takes a second to build one, since it goes through all its migrations."""
    engine = create_tables(_IN_MEMORY)
    with engine.connect() as connection:
        content: bytes = connection.connection.serialize()
    engine.dispose()
    return content
