"""Work in another thread that can be called off. Python cannot end a thread, so loops check."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from threading import Event
from typing import Self, TypeVar

_T = TypeVar("_T")
_STOP: ContextVar[Event | None] = ContextVar("stop", default=None)


class _Interrupted(BaseException):
    """Not an `Exception`, so that no handler on the way takes it for a fault of the input."""


def interruptible(steps: Iterable[_T]) -> Iterator[_T]:
    """Mark a loop at whose steps `run_until` may end the work. Elsewhere this changes nothing."""
    for step in steps:
        if (stop := _STOP.get()) and stop.is_set():
            raise _Interrupted
        yield step


def run_until(stop: Event, work: Callable[[], _T]) -> _T | None:
    """Give the work's result, or None if it reached an `interruptible` step after `stop`.

    >>> stop = Event()
    >>> run_until(stop, lambda: sum(interruptible(range(4))))
    6
    >>> run_until(stop, lambda: [stop.set() for _ in interruptible(range(4))]) is None
    True
    """
    token = _STOP.set(stop)
    try:
        return work()
    except _Interrupted:
        return None
    finally:
        _STOP.reset(token)


class Backlog:
    """Steps that one thread does in order. None is done after one has failed.

    A `with` block ends when all are done. One that fails waits only for the step under way, or
    for that step's next `interruptible` point.
    """

    def __init__(self) -> None:
        self._thread, self._stopped = ThreadPoolExecutor(1), Event()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self.wait()
        finally:
            self._stopped.set()
            self._thread.shutdown()

    def add(self, step: Callable[[], object]) -> None:
        """Add a step, or raise the error of an earlier one."""
        self._raise_failure()
        self._thread.submit(self._attempt, step)

    def wait(self) -> None:
        """Wait for the steps so far, and raise the error of any."""
        self._thread.submit(lambda: None).result()
        self._raise_failure()

    def _attempt(self, step: Callable[[], object]) -> None:
        try:
            if not self._stopped.is_set():
                run_until(self._stopped, step)
        except BaseException as error:
            self._failure = error
            self._stopped.set()

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure
