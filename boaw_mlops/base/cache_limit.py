"""Keeps the cache within its size, and takes nothing from a command that is running."""

import math
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from boaw_mlops.base.cache import TALLY, TALLY_SCALE, Cache, tally_length
from boaw_mlops.errors import InputError

DEFAULT_GB = 10
_LEFT_FULL = 0.9
"""Trimming leaves some room, so that the next small command need not trim again."""


def size_limit() -> float:
    """Give the most bytes that the cache may keep."""
    text = os.environ.get("BOAW_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"BOAW_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 50.")


@contextmanager
def using_cache() -> Iterator[None]:
    """Run a command, during which nobody drops what it or its workers use. Then trim the cache.

    A command that fails trims nothing, so that it can resume. One that ends while an older one
    still runs leaves the trimming to that, since most of what is new could not be dropped yet.
    """
    cache, limit, start = Cache.default(), size_limit(), math.inf
    commands = cache.root / "boaw-commands"
    with ExitStack() as stack:
        with suppress(OSError):  # The cache may be read-only, or a colleague's.
            cache.keep_private()
        with suppress(OSError):
            command = commands / uuid.uuid4().hex
            stack.callback(_forget, command)
            stack.enter_context(_lock(command))
            command.touch()
            start = command.stat().st_mtime_ns
        yield
    # Another process may be trimming already.
    with suppress(OSError), _lock(commands / "trimming"):
        if start <= _first_start(commands):
            _trim(cache, limit / TALLY_SCALE, commands)


def _trim(cache: Cache, longest_tally: float, commands: Path) -> None:
    """If the tally is too long, drop what was used longest ago, and correct the tally."""
    tally = cache.entries / TALLY
    if tally.exists() and tally.stat().st_size <= longest_tally:
        return
    tally.touch()
    counted = tally.stat().st_size
    files = sorted((s.st_mtime_ns, tally_length(s.st_size), str(f)) for f, s in cache.files())
    total, in_use_from = sum(length for _, length, _ in files), _first_start(commands)
    for used, length, name in files:
        if total <= _LEFT_FULL * longest_tally or used >= in_use_from:
            break
        with suppress(OSError):
            if (file := Path(name)).stat().st_mtime_ns == used:
                file.unlink()
                total -= length
    os.truncate(tally, total + tally.stat().st_size - counted)


def _first_start(commands: Path) -> float:
    """Tell when the oldest running command began. Each has a file, and a lock while it lives."""
    starts = [math.inf]
    for command in commands.glob("?" * 32):
        try:
            with _lock(command):
                _forget(command)
        except OSError:
            with suppress(FileNotFoundError):
                starts.append(command.stat().st_mtime_ns)
    return min(starts)


def _forget(command: Path) -> None:
    for file in (command, command.with_suffix(".lock")):
        with suppress(OSError):
            file.unlink()


def _lock(name: Path) -> FileLock:
    """Give a lock that raises `OSError` at once if it is taken."""
    return FileLock(name.with_suffix(".lock"), blocking=False, mode=0o666)
