"""Parallel work behind one `Executor`, by default this machine's threads."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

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
            pause = 0.5 if sys.stderr.isatty() else 10  # A log file keeps every update.
            progress = tqdm(futures, description, leave=False, delay=pause, mininterval=pause)
            return [future.result() for future in progress]
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()


def use_one_blas_thread() -> None:
    """Leave the cores to the tasks, and make sums independent of how many cores there are."""
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded before it can be limited.

    threadpool_limits(1)


@contextmanager
def local_workers(jobs: int | None = None) -> Iterator[Workers]:
    """Use `jobs` threads, by default one per core. The heavy loops all release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    executor = ThreadPoolExecutor(jobs or cores)
    with threadpool_limits():  # Restores the caller's limits on the way out.
        use_one_blas_thread()
        try:
            yield Workers(executor)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
