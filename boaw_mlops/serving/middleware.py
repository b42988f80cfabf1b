"""What happens around every request, whatever its route."""

import asyncio
import logging
import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPMethod

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from boaw_mlops.serving.access import CLOSE_CODES, close_with, refusal
from boaw_mlops.serving.metrics import Traffic
from boaw_mlops.serving.served import VERSION_HEADER

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10


class Logging:
    """Logs and counts each request once, with nothing that its client has written."""

    def __init__(self, app: ASGIApp, traffic: Traffic, routes: frozenset[str]) -> None:
        self._app, self._traffic, self._routes = app, traffic, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, size, status, version = time.monotonic(), 0, 500, "-"
        is_open = False  # Of a WebSocket.

        async def measured() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body") or message.get("bytes") or b"")
            return message

        async def noted(message: Message) -> None:
            nonlocal status, version, is_open
            version = Headers(raw=message.get("headers") or []).get(VERSION_HEADER, version)
            if message["type"] == "websocket.accept":
                status, is_open = 499, True  # It stays if the client hangs up.
            elif message["type"] == "websocket.close":
                code = message.get("code", 0)
                status = code - CLOSE_CODES if code > CLOSE_CODES else 200 if is_open else 403
            else:
                status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, measured, noted)
        except Exception as error:
            # Without the error's message, which may quote the request.
            stack = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s%s", stack, type(error).__name__)
            failure = 500, "The server has failed. Its log says where."
            await (
                close_with(noted, *failure) if is_open else refusal(*failure)(scope, receive, noted)
            )
        seconds = time.monotonic() - began
        route = scope["path"] if scope["path"] in self._routes else "other"
        method = scope.get("method", "GET")
        method = method if method in HTTPMethod.__members__ else "other"
        self._traffic.count(route, status, seconds)
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = "%s method=%s route=%s status=%d seconds=%.3f bytes=%d version=%s"
        log.info(line, now, method, route, status, seconds, size, version)


class DrainBody:
    """Discards the rest of a refused body before the connection is closed.

    A client that is still sending would otherwise see a broken pipe, and never the refusal.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread = "close" in Headers(scope=scope).get("connection", "").lower()
        unread |= scope["http_version"] == "1.0"

        async def receive_and_note() -> Message:
            nonlocal unread
            message = await receive()
            unread &= message.get("more_body", False)
            return message

        async def send_once_drained(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        while unread:
                            await receive_and_note()
                message = {**message, "body": b""}
            await send(message)

        await self._app(scope, receive_and_note, send_once_drained)
