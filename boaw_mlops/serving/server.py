"""The routes of `boaw serve`, and the way of a request from its socket to the model."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from prometheus_client import generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from boaw_mlops.base.provenance import library_versions
from boaw_mlops.errors import InputError
from boaw_mlops.serving.access import RequireToken, refusal, refuse, refusing_with
from boaw_mlops.serving.bodies import Upload, reader_for
from boaw_mlops.serving.capacity import SHORT_BYTES, SHORT_PLACES, SHORT_SECONDS, Bodies, WorkQueue
from boaw_mlops.serving.live import LiveStreams
from boaw_mlops.serving.metrics import Traffic
from boaw_mlops.serving.middleware import DrainBody, Logging
from boaw_mlops.serving.pages import constant, page_routes
from boaw_mlops.serving.payloads import lasts_over
from boaw_mlops.serving.served import Served, Service

_ServiceOf = Callable[[Served], Service]
_PAGE_FILES = "index.html", "page.css", "page.js", "microphone.js", "tap.js"


class Server:
    """Short requests, long ones and streams have separate threads, so no kind delays another."""

    def __init__(
        self, served: Served, *, threads: int, queue: int, streams: int, timeout: float | None
    ) -> None:
        self.served = served
        """May be replaced at any time. A request keeps the one with which its work began."""
        self._timeout = timeout or float(
            os.environ.get("MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT", 60)
        )
        self._short, self._long = WorkQueue(threads, SHORT_PLACES), WorkQueue(threads, queue)
        self._bodies = Bodies()
        self._live = live = LiveStreams(threads=threads, most=streams, timeout=self._timeout)
        lanes = {"short": self._short, "long": self._long, "live": live.queue}
        self._traffic = Traffic(lanes, self._bodies, lambda: live.open)

    def app(self, token: str | None, origins: Sequence[str] = ()) -> Starlette:
        public = [
            *page_routes(__package__, *_PAGE_FILES),
            *(constant(path, "\n", "application/json") for path in ("/ping", "/health")),
        ]
        routes: list[Route | WebSocketRoute] = [
            *public,
            constant("/version", library_versions("mlflow").get("mlflow", ""), "application/json"),
            Route("/model", self._model),
            Route("/metrics", self._metrics),
            Route("/invocations", partial(self._respond, Served.prediction), methods=["POST"]),
            Route("/enrol", partial(self._respond, Served.enrolment), methods=["POST"]),
            WebSocketRoute("/live", partial(self._listen, origins)),
        ]
        middleware = [
            Middleware(DrainBody),
            Middleware(Logging, traffic=self._traffic, routes=_paths(routes)),
        ]
        if origins:  # Before the token, since a browser asks for permission without one.
            middleware.append(
                Middleware(
                    CORSMiddleware,
                    allow_origins=origins,
                    allow_methods=["GET", "POST"],
                    allow_headers=["Authorization"],
                    expose_headers=[*self.served.headers, "Retry-After"],
                )
            )
        if token:
            middleware.append(Middleware(RequireToken, token=token, public=_paths(public)))
        return Starlette(
            routes=routes, middleware=middleware, exception_handlers={HTTPException: refuse}
        )

    async def _model(self, request: Request) -> Response:
        served = self.served
        return JSONResponse(served.describe(), headers=served.headers)

    async def _metrics(self, request: Request) -> Response:
        registries = self._traffic.registry, self.served.metrics.registry
        text = b"".join(map(generate_latest, registries))
        return Response(text, media_type="text/plain; version=0.0.4")

    async def _listen(self, origins: Sequence[str], socket: WebSocket) -> None:
        await self._live.answer(socket, self.served, origins)

    async def _respond(self, service_of: _ServiceOf, request: Request) -> Response:
        content_type = request.headers.get("content-type", "")
        with refusing_with(415):
            reader_for(content_type)
        if request.headers.get("content-encoding", "").lower() not in ("", "identity"):
            advice = "The body is compressed. Send it as it is, without Content-Encoding."
            return refusal(415, advice, {"Accept-Encoding": "identity"})
        try:
            async with asyncio.timeout(self._timeout), self._bodies.holding(request) as body:
                upload = Upload(content_type, request.query_params.multi_items(), body)
                return await _while_connected(request, self._queue(service_of, upload))
        except ClientDisconnect:
            return refusal(499, "The client has gone.")  # For the log, as in nginx.
        except TimeoutError:
            advice = "Send less audio at once, or raise the server's --timeout."
            return refusal(504, f"There was no answer within {self._timeout:g} seconds. {advice}")

    async def _queue(self, service_of: _ServiceOf, upload: Upload) -> Response:
        response = None
        if upload.body.tell() <= SHORT_BYTES:
            response = await self._short.run(partial(self._work, service_of, upload, if_short=True))
        response = response or await self._long.run(partial(self._work, service_of, upload))
        assert response, "Only work that nobody awaits is interrupted."
        return response

    def _work(
        self, service_of: _ServiceOf, upload: Upload, *, if_short: bool = False
    ) -> Response | None:
        served = self.served
        service = service_of(served)
        try:
            parsed = upload.read(service.names)
            if if_short and lasts_over(parsed.table, SHORT_SECONDS):
                return None
            return JSONResponse(service.answer(parsed), headers=served.headers)
        except InputError as error:
            return refusal(400, str(error), served.headers)


async def _while_connected(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """Cancel the work if the client hangs up. Its body must have been read."""

    async def hanging_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, listening = asyncio.create_task(work), asyncio.create_task(hanging_up())
    try:
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        listening.cancel()


def _paths(routes: Sequence[Route | WebSocketRoute]) -> frozenset[str]:
    return frozenset(route.path for route in routes)
