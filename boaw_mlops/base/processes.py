"""Processes on this machine, for tasks that would keep each other waiting for Python's lock."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, cast

from boaw_mlops.errors import BoawError

_MOST = 8
"""Each needs about 200 MB, and a container may see far more cores than it has memory for."""
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


class Processes(Executor):
    """Starts with its first task. Unlike Python's own pool, it imports no user's script."""

    def __init__(self, size: int) -> None:
        self._size, self._cleanup = min(size, _MOST), ExitStack()
        self._pool: Executor | None = None

    @property
    def started(self) -> bool:
        return self._pool is not None

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._pool = self._pool or self._start()
        return self._pool.submit(fn, *args, **kwargs)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._pool = None
        self._cleanup.close()
        if isinstance(error, BrokenExecutor):
            raise BoawError(
                "A worker process was killed, which usually means that memory ran out. Free some, "
                "or use fewer --jobs. The same command resumes from here."
            ) from error

    def _start(self) -> Executor:
        from joblib.externals.loky import ProcessPoolExecutor

        theirs, _ours = map(self._cleanup.enter_context, multiprocessing.Pipe(duplex=False))
        pool = ProcessPoolExecutor(
            self._size, initializer=_serve, initargs=(theirs,), env=_ONE_THREAD
        )
        self._cleanup.callback(pool.shutdown, kill_workers=True)
        return cast(Executor, pool)


def _serve(parent: Connection) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def end_with_parent() -> None:
        with suppress(EOFError):
            parent.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
