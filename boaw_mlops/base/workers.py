"""Parallel work behind one `Executor`, by default this machine's threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from threadpoolctl import ThreadpoolController

from boaw_mlops.base.processes import Processes
from boaw_mlops.base.progress import counting

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Calls a function on many items, and shows the progress. A cluster needs both picklable."""

    executor: Executor
    size: int = 1
    """How many calls `stream` keeps running."""
    remote: bool = False
    """Whether calls run on a cluster, which gets large inputs through the cache."""
    processes: Processes | None = None

    def in_processes(self, *, worth_starting: bool = False) -> Self:
        """Give the workers for a function that holds Python's lock much of the time."""
        if self.processes and (worth_starting or self.processes.started):
            return replace(self, executor=self.processes)
        return self

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        label: str,
        unit: str = "",
        size: Callable[[Item], float] = lambda _: 1,
    ) -> list[Result]:
        """Apply a function to every item, and give the results in the items' order.

        The progress is counted in a `unit`, and `size` says how many an item is.
        """
        all_at_once = replace(self, size=len(items))
        return list(all_at_once.stream(function, items, label, unit, size))

    def stream(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        label: str,
        unit: str = "",
        size: Callable[[Item], float] = lambda _: 1,
    ) -> Iterator[Result]:
        """Like `map`, but lazily, for items or results that do not fit in memory together."""
        pending: deque[tuple[Future[Result], float]] = deque()

        def submitted() -> Iterator[tuple[Future[Result], float]]:
            for item in items:
                pending.append((self.executor.submit(function, item), size(item)))
                if len(pending) >= 2 * self.size:  # Or one slow call would leave the rest idle.
                    yield pending.popleft()
            while pending:
                yield pending.popleft()

        total = sum(map(size, items)) if isinstance(items, Sequence) else None
        try:
            with counting(label, total, unit) as advance:
                for future, amount in submitted():
                    result = future.result()
                    advance(amount)
                    yield result
        finally:
            for future, _ in pending:
                future.cancel()


class _OneBlasThread:
    """Leaves the cores to the workers, and makes sums independent of how many cores there are.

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


def cores() -> int:
    """Count the cores that this process may use, also within a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def local_workers(threads: int | None = None) -> Iterator[Workers]:
    """Use so many threads, by default one per core, or as many processes if those are faster."""
    size = threads or cores()
    executor = ThreadPoolExecutor(size)
    with one_blas_thread, Processes(size) as processes:
        try:
            yield Workers(executor, size, processes=processes if size > 1 else None)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
