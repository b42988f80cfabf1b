"""Long work that another thread can call off. Python cannot end a thread, so loops must check."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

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
