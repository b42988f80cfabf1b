"""The status line on stderr: what is being done, how much of it, and how long the job still needs.

A terminal has one line that is redrawn. A log file or a notebook gets a new line now and then.
Quick work shows nothing.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from time import monotonic

from boaw_mlops.base.forecast import Forecast, Step, describe_time

log = logging.getLogger(__name__)

_REDRAW = 0.5
_FIRST_LINE, _NEXT_LINE = 10, 30
"""Seconds until a log file gets a status."""


@contextmanager
def doing(label: str) -> Iterator[None]:
    """Name the work in this block, within any that encloses it. An empty label adds nothing."""
    status = _own.status
    with status.labelled(label), status.redrawn():
        yield


@contextmanager
def counting(label: str, total: float | None, unit: str) -> Iterator[Callable[[float], None]]:
    """Give a function to call with each amount that has been done."""
    status, done = _own.status, 0.0
    of_total = "" if total is None else f" of {_number(total)}"

    def advance(amount: float) -> None:
        nonlocal done
        done += amount
        status.count = label, f"{_number(done)}{of_total} {unit}".rstrip()
        if status.forecast and total:
            status.forecast.advance(done / total, monotonic())
        status.show()

    if not status.labels:
        status.postpone()
    if status.forecast:
        status.forecast.begin_count(monotonic())
    try:
        advance(0)
        yield advance
    finally:
        status.count = ()
        if not status.labels:
            _line.wipe()


@contextmanager
def in_steps(steps: Mapping[str, Step]) -> Iterator[Callable[[str], None]]:
    """Give a function that ends the step before, and announces the one with this key."""
    status, forecast = _own.status, Forecast(list(steps.values()))

    def begin(key: str) -> None:
        number, step = list(steps).index(key) + 1, steps[key]
        status.postpone()
        forecast.begin_step(number, monotonic())
        status.labels[depth], status.count = step.title, ()
        text = f"Step {number} of {len(steps)}: {step.title} {step.detail}".rstrip()
        log.info("%s%s", text, status.time_left())

    depth = len(status.labels)
    with doing(""):
        status.forecast = forecast
        try:
            yield begin
        finally:
            status.forecast = None


@contextmanager
def suspended() -> Iterator[None]:
    """Leave the line to another library's progress bar."""
    _line.wipe()
    with _line.lent:
        yield


class _Status:
    """What one thread is doing."""

    def __init__(self) -> None:
        self.labels: list[str] = []
        self.count: tuple[str, ...] = ()
        self.forecast: Forecast | None = None
        self._due = 0.0

    @contextmanager
    def labelled(self, label: str) -> Iterator[None]:
        if not self.labels:
            self.postpone()
        self.labels.append(label)
        try:
            yield
        finally:
            self.labels.pop()
            self.count = ()

    @contextmanager
    def redrawn(self) -> Iterator[None]:
        """Keep the status up to date, also while nothing is counted. The outermost block does."""
        if self.labels[1:]:
            yield
            return
        over = threading.Event()

        def redraw() -> None:
            while not over.wait(_REDRAW / 2):
                self.show()

        (thread := threading.Thread(target=redraw, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            _line.wipe()

    def postpone(self) -> None:
        self._due = monotonic() + (_REDRAW if _columns() else _FIRST_LINE)

    def show(self) -> None:
        if monotonic() >= self._due:
            columns = _columns()
            self._due = monotonic() + (_REDRAW if columns else _NEXT_LINE)
            _line.write(self._text(columns or sys.maxsize), columns)

    def time_left(self) -> str:
        seconds = forecast.seconds_left(monotonic()) if (forecast := self.forecast) else None
        return "" if seconds is None else f" ({describe_time(seconds)} left)"

    def _text(self, columns: int) -> str:
        """In a narrow terminal, the outer labels make way."""
        parts = list(dict.fromkeys(filter(None, [*self.labels, *self.count])))
        forecast, left = self.forecast, self.time_left()
        step = f"  {forecast.number} of {len(forecast.steps)}: " if forecast else ""
        while len(text := f"{step}{', '.join(parts)}{left}") >= columns and parts[1:]:
            del parts[0]
        return text[:1].upper() + text[1:]


class _Own(threading.local):
    def __init__(self) -> None:
        self.status = _Status()


class _Line:
    """The last line of stderr, which all threads share."""

    def __init__(self) -> None:
        self.lent = threading.Lock()
        self._lock, self._length = threading.RLock(), 0

    def write(self, text: str, columns: int) -> None:
        if self.lent.locked():
            return
        with self._lock:
            if columns:
                own = logging.getLogger("boaw_mlops").handlers
                for handler in filter(None, [*own, *logging.root.handlers, logging.lastResort]):
                    handler.addFilter(self._make_way)
                text = text[: columns - 1]
                _print(f"\r{text.ljust(min(self._length, columns - 1))}")
                self._length = len(text)
            else:
                _print(f"{text}\n")

    def wipe(self) -> None:
        with self._lock:
            if self._length:
                _print(f"\r{' ' * self._length}\r")
                self._length = 0

    def _make_way(self, _: logging.LogRecord) -> bool:
        self.wipe()
        return True


def _number(amount: float) -> str:
    return f"{amount:,.1f}".removesuffix(".0")


def _columns() -> int:
    """Give 0 unless stderr is a terminal."""
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80 if sys.stderr.isatty() else 0
    except (AttributeError, OSError, ValueError):
        return 0


def _print(text: str) -> None:
    with suppress(AttributeError, OSError, ValueError):  # No work may fail for want of a status.
        sys.stderr.write(text)
        sys.stderr.flush()


_own, _line = _Own(), _Line()
