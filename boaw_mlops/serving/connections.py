"""Connections that a slow or vanished client cannot keep. Uvicorn waits for a header for ever."""

import asyncio
import os
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 10
MAX_MESSAGE_BYTES = 2**20
_BACKLOG = 2048
_FILES = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 1024
"""How many files and sockets this process may hold."""


class HttpServer(uvicorn.Server):
    """Accepts few connections at a time, so that it closes stalled ones before files run out."""

    def __init__(self, app: ASGIApp, host: str, port: int, *, websockets: bool = False) -> None:
        config = uvicorn.Config(
            app,
            host,
            port,
            http=_Connection,
            backlog=min(_FILES // 16, _BACKLOG),
            log_level="warning",
            lifespan="off",
            ws="websockets-sansio" if websockets else "none",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=None,  # The answer could wait behind minutes of a fast client's audio.
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Asyncio takes `backlog` both for those that it accepts at a time and those that wait."""
        await super().startup(sockets)
        for listener in (each for server in self.servers for each in server.sockets):
            with listener.dup() as same:
                same.listen(_BACKLOG)


class _Connection(H11Protocol):
    """Ends if no request comes in time, or if it has stalled and a new one needs its place."""

    _deadline: asyncio.TimerHandle
    _last_active: float

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) >= _FILES // 2:
            self._make_room()
        super().connection_made(transport)
        self._await_request()

    def data_received(self, data: bytes) -> None:
        self._last_active = self.loop.time()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._await_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    @property
    def _has_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _await_request(self) -> None:
        self._last_active = self.loop.time()
        self._deadline = self.loop.call_later(HEADER_SECONDS, self._close_if_unused)

    def _close_if_unused(self) -> None:
        if self in self.connections and not self._has_request:
            self.transport.close()

    def _make_room(self) -> None:
        """Drop the client that has been silent for longest, of those whom the server waits for."""
        awaited = [
            other
            for other in self.connections
            if isinstance(other, _Connection) and (not other._has_request or other.cycle.more_body)
        ]
        if awaited:
            stalled = min(awaited, key=lambda other: other._last_active)
            self.connections.discard(stalled)
            stalled.transport.abort()
