"""Keeps the cache within its size, and takes nothing from a job that is running."""

import math
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from boaw_mlops.base.cache import TALLY, TALLY_UNIT, Cache, units
from boaw_mlops.errors import InputError

DEFAULT_GB = 10
_LEFT_FULL = 0.9
"""Trimming leaves some room, so that the next small job need not trim again."""


def size_limit() -> float:
    """Give the most bytes that the cache may keep."""
    text = os.environ.get("BOAW_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"BOAW_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 50.")


@contextmanager
def using_cache() -> Iterator[None]:
    """Run a job, during which nobody drops what it or its workers use. Then trim the cache.

    A job that fails trims nothing, so that it can resume.
    """
    cache, limit = Cache.default(), size_limit()
    with ExitStack() as stack:
        with suppress(OSError):  # The cache may be read-only, or a colleague's.
            cache.keep_private()
        with suppress(OSError):
            job = _jobs(cache) / uuid.uuid4().hex
            stack.callback(_forget, job)
            stack.enter_context(_lock(job))
            job.touch()
        yield
    # Another process may be trimming already.
    with suppress(OSError), _lock(_jobs(cache) / "trimming"):
        _trim(cache, limit / TALLY_UNIT)


def _trim(cache: Cache, most: float) -> None:
    """Drop what was used longest ago, if the tally says that there are more than `most` units."""
    tally = cache.entries / TALLY
    if tally.exists() and tally.stat().st_size <= most:
        return
    if any(job.with_suffix(".spared").exists() for job in _running(cache)):
        return
    tally.touch()
    counted = tally.stat().st_size
    files = sorted((s.st_mtime_ns, units(s.st_size), str(file)) for file, s in cache.files())
    total = sum(size for _, size, _ in files)
    starts = {job: job.stat().st_mtime_ns for job in _running(cache)}
    first_start = min(starts.values(), default=math.inf)
    for used, size, name in files:
        if total <= _LEFT_FULL * most or used >= first_start:
            break
        with suppress(OSError):
            if (file := Path(name)).stat().st_mtime_ns == used:
                file.unlink()
                total -= size
    os.truncate(tally, total + tally.stat().st_size - counted)
    if total > most and starts:  # Until the oldest job ends, looking again would find no more.
        min(starts, key=starts.__getitem__).with_suffix(".spared").touch()


def _running(cache: Cache) -> Iterator[Path]:
    """Give a file for each job, which dates from its start. A killed job has lost its lock."""
    for job in _jobs(cache).glob("?" * 32):
        try:
            with _lock(job):
                _forget(job)
        except OSError:
            yield job


def _forget(job: Path) -> None:
    for suffix in ("", ".lock", ".spared"):
        with suppress(OSError):
            job.with_suffix(suffix).unlink()


def _jobs(cache: Cache) -> Path:
    return cache.root / "boaw-jobs"


def _lock(name: Path) -> FileLock:
    """Gives an `OSError` at once if it is taken."""
    return FileLock(name.with_suffix(".lock"), blocking=False, mode=0o666)
