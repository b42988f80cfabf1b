"""How much the server takes on: threads that requests queue for, and memory for their bodies."""

import asyncio
import gc
import io
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from boaw_mlops.base.interruption import run_until
from boaw_mlops.serving.access import refusing_with
from boaw_mlops.serving.payloads import MAX_REQUEST_BYTES, check_bytes

SHORT_SECONDS = 30
SHORT_BYTES = 8 * 2**20
"""A request is short if it keeps within both."""
SHORT_PLACES = 256

_T = TypeVar("_T")


def _full() -> HTTPException:
    return HTTPException(503, "The server is busy. Try again shortly.", {"Retry-After": "5"})


class WorkQueue:
    """Threads that take work in its order of arrival, with a limited number of places to wait."""

    def __init__(self, threads: int, places: int, *, tidies: bool = True) -> None:
        self._run = _run_and_tidy if tidies else run_until
        self._executor = ThreadPoolExecutor(threads)
        # The executor's own queue would hold on to work that has been cancelled.
        self._free = asyncio.Semaphore(threads)
        self._places = places
        self.waiting = self.running = 0

    async def run(self, work: Callable[[], _T]) -> _T | None:
        """Cancelling this gives up the place, or stops the work at its next step."""
        if self._free.locked() and self.waiting >= self._places:
            raise _full()
        self.waiting += 1
        try:
            await self._free.acquire()
        finally:
            self.waiting -= 1
        self.running += 1
        stop, loop = threading.Event(), asyncio.get_running_loop()
        future = self._executor.submit(self._run, stop, work)
        future.add_done_callback(lambda _: self._release_in(loop))
        try:
            return await asyncio.wrap_future(future)
        finally:
            stop.set()

    def _release_in(self, loop: asyncio.AbstractEventLoop) -> None:
        def release() -> None:
            self.running -= 1
            self._free.release()

        with suppress(RuntimeError):  # The server has stopped meanwhile.
            loop.call_soon_threadsafe(release)


def _run_and_tidy(stop: threading.Event, work: Callable[[], _T]) -> _T | None:
    """Parsers and tracebacks leave audio in cycles, and the collector counts objects, not bytes."""
    try:
        return run_until(stop, work)
    finally:
        gc.collect()


class Bodies:
    """The memory of all bodies together. Large ones leave a third of it to the short."""

    def __init__(self, room: int = 3 * MAX_REQUEST_BYTES) -> None:
        self._room = room
        self.held = 0

    @asynccontextmanager
    async def holding(self, request: Request) -> AsyncIterator[io.BytesIO]:
        """Refuse a body unread if its length is known. Only what has arrived takes up room."""
        declared, size = int(request.headers.get("content-length", 0)), 0
        self._admit(declared, more=declared)
        try:
            with io.BytesIO() as body:
                async for chunk in request.stream():
                    if chunk:
                        self._admit(max(declared, size + len(chunk)), more=len(chunk))
                        self.held += len(chunk)
                        size += body.write(chunk)
                yield body
        finally:
            self.held -= size

    def _admit(self, size: int, *, more: int) -> None:
        with refusing_with(413):
            check_bytes(size)
        if self.held + more > (self._room if size <= SHORT_BYTES else self._room * 2 // 3):
            raise _full()
