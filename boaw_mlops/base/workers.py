"""Parallel work behind one `Executor`, by default this machine's threads."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Runs tasks and shows their progress. For a cluster, tasks must be small and picklable."""

    executor: Executor

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], description: str
    ) -> list[Result]:
        """Apply a task to every item, and give the results in the items' order."""
        futures = [self.executor.submit(task, item) for item in items]
        try:
            return [future.result() for future in _with_progress(futures, description)]
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()


def _with_progress(items: Sequence[Item], description: str) -> Iterator[Item]:
    """Show a bar once the work has taken a while. Quick work does not even import it."""
    pause = 0.5 if sys.stderr.isatty() else 10  # A log file keeps every update.
    deadline, done = time.monotonic() + pause, 0
    while done < len(items) and time.monotonic() < deadline:
        yield items[done]
        done += 1
    if rest := items[done:]:
        from tqdm import tqdm

        yield from tqdm(rest, description, len(items), leave=False, initial=done, mininterval=pause)


class _OneBlasThread:
    """Leaves the cores to the tasks, and makes sums independent of how many cores there are.

    The limit is the whole process's, so the last of any overlapping users restores the host's.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        import scipy.linalg  # noqa: F401  Its BLAS must be loaded before it can be limited.

        with self._lock:
            if not self._users:
                blas = ThreadpoolController().select(user_api="blas")
                self._limit.enter_context(blas.limit(limits=1))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


one_blas_thread = _OneBlasThread()


@contextmanager
def local_workers(jobs: int | None = None) -> Iterator[Workers]:
    """Use `jobs` threads, by default one per core. The heavy loops all release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    executor = ThreadPoolExecutor(jobs or cores)
    with one_blas_thread:
        try:
            yield Workers(executor)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
