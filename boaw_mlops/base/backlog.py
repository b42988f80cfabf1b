"""Record keeping that goes on beside the work, since it mostly waits for a disk or a server."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Self

from boaw_mlops.base.interruption import run_until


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
