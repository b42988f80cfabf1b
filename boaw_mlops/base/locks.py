"""Locks between processes. The system frees them if a process dies."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)


@contextmanager
def exclusive(path: Path, waiting_message: str | None = None) -> Iterator[None]:
    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        if waiting_message:
            log.info(waiting_message)
        held = lock.acquire()
    with held:
        yield
