"""The WebSocket `/live`: samples come in as they are recorded, and rows go out as pieces end."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException
from starlette.websockets import WebSocket, WebSocketDisconnect

from boaw_mlops.corpus.audio import full_scale, require_usable_rate, resampling
from boaw_mlops.errors import InputError
from boaw_mlops.model.timeline import Listener, require_audio_only
from boaw_mlops.serving.access import SUBPROTOCOL, close_with, refusing_with, require_known_origin
from boaw_mlops.serving.capacity import WorkQueue
from boaw_mlops.serving.served import Served

END = "end"
_ENCODINGS = {"s16le": "<i2", "f32le": "<f4"}
_FILE_SIGNATURES = b"RIFF", b"OggS", b"fLaC", b"\x1aE\xdf\xa3"
_QUERY = (
    "Give the samples' rate, as in /live?rate=16000. You may add `encoding`, which is "
    f"{' or '.join(_ENCODINGS)}, and `profile`, but nothing else."
)


class LiveStream:
    """One client's audio, whose bytes may be cut anywhere. It holds a few seconds at most."""

    def __init__(self, served: Served, query: Mapping[str, str]) -> None:
        rate, encoding = query.get("rate", ""), query.get("encoding", "s16le")
        unknown = query.keys() - {"rate", "encoding", "profile"}
        if unknown or encoding not in _ENCODINGS or not (rate.isdecimal() and len(rate) < 10):
            raise InputError(_QUERY)
        require_usable_rate(int(rate))
        require_audio_only(served.model)
        self._served, self._offset = served, served.model.read_profiles(query.get("profile"))
        self._type, self._rest, self._begun = np.dtype(_ENCODINGS[encoding]), b"", False
        self.bytes_per_second = int(rate) * self._type.itemsize
        self._listener, self._stack = Listener(served.model, "a live stream"), ExitStack()
        self._resample = self._stack.enter_context(resampling(int(rate)))

    def feed(self, content: bytes) -> list[dict[str, Any]]:
        content = self._rest + content
        if not self._begun and content.startswith(_FILE_SIGNATURES):
            raise InputError("This is a file. Send bare samples here, or the file to /invocations.")
        whole = len(content) - len(content) % self._type.itemsize
        self._rest, self._begun = content[whole:], True
        if not whole:
            return []
        blocks = self._resample(full_scale(np.frombuffer(content[:whole], self._type)))
        pieces = [piece for block in blocks for piece in self._listener.feed(block)]
        return self._served.answer_live(pieces, self._offset) if pieces else []

    def finish(self) -> list[dict[str, Any]]:
        pieces = [piece for block in self._resample(None) for piece in self._listener.feed(block)]
        return self._served.answer_live(pieces + self._listener.finish(), self._offset)

    def close(self) -> None:
        self._stack.close()


class LiveStreams:
    """Streams take turns on threads of their own. Nothing is read from one that waits its turn."""

    def __init__(self, *, threads: int, most: int, timeout: float) -> None:
        self.queue, self.open = WorkQueue(threads, most, tidies=False), 0
        self._most, self._timeout = most, timeout

    async def answer(self, socket: WebSocket, served: Served, origins: Sequence[str]) -> None:
        """Refuse only after accepting, since a browser shows no reason for a failed handshake."""
        offered = SUBPROTOCOL in socket.scope["subprotocols"]
        headers = [
            (name.lower().encode(), value.encode()) for name, value in served.headers.items()
        ]
        with suppress(WebSocketDisconnect):
            await socket.accept(SUBPROTOCOL if offered else None, headers)
            try:
                require_known_origin(socket.headers, origins)
                await self._admit(socket, served)
            except HTTPException as error:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._timeout):
                        await close_with(socket.send, error.status_code, error.detail)

    async def _admit(self, socket: WebSocket, served: Served) -> None:
        if self.open >= self._most:
            raise HTTPException(503, f"The server takes {self._most} streams. Try again shortly.")
        self.open += 1
        try:
            with refusing_with(400), closing(LiveStream(served, socket.query_params)) as stream:
                await self._listen(socket, stream)
        except TimeoutError:
            idle = f"The stream has sent or read nothing for {self._timeout:g} seconds."
            raise HTTPException(504, idle) from None
        finally:
            self.open -= 1

    async def _listen(self, socket: WebSocket, stream: LiveStream) -> None:
        size = stream.bytes_per_second  # A turn is short, however much a client sends at once.
        while (content := await self._receive(socket)) is not None:
            for at in range(0, len(content), size):
                work = partial(stream.feed, content[at : at + size])
                await self._send(socket, await self.queue.run(work))
        await self._send(socket, await self.queue.run(stream.finish))
        async with asyncio.timeout(self._timeout):
            await socket.close()

    async def _receive(self, socket: WebSocket) -> bytes | None:
        """Give the next samples, or None at their end."""
        async with asyncio.timeout(self._timeout):
            message = await socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        if message.get("text") not in (None, END):
            raise InputError(f"Send samples as binary messages, and then the text `{END}`.")
        return message.get("bytes")

    async def _send(self, socket: WebSocket, rows: list[dict[str, Any]] | None) -> None:
        async with asyncio.timeout(self._timeout):
            for row in rows or ():
                await socket.send_json(row)
