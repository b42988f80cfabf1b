"""The routes behind the page for labelling."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from boaw_mlops.base.ports import LOOPBACK
from boaw_mlops.base.records import Array, Record
from boaw_mlops.corpus.audio import to_wav
from boaw_mlops.errors import InputError
from boaw_mlops.labelling.sitting import Sitting, StaleError
from boaw_mlops.serving.access import refusal, refuse, refusing_with
from boaw_mlops.serving.pages import page_routes

_PRIVATE = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MOST_BYTES = 4096
_WINDOW, _LEAST_HOP, _MOST_COLUMNS, _BANDS, _DECIBELS = 512, 64, 720, 160, 65


class _Action(Record):
    turn: str = ""
    """From the state that the page shows."""
    name: str = ""
    """Of a class."""


def app(sitting: Sitting) -> Starlette:
    actions: dict[str, Callable[[_Action], None]] = {
        "/label": lambda action: sitting.label(action.turn, action.name),
        "/skip": lambda action: sitting.skip(action.turn),
        "/undo": lambda action: sitting.undo(action.turn),
        "/skipped": lambda action: sitting.offer_skipped(action.turn),
        "/class": lambda action: sitting.add_class(action.name),
    }
    routes = [
        *page_routes(__package__, "index.html", "label.css", "label.js"),
        *page_routes("boaw_mlops.serving", "page.css"),
        Route("/state", partial(_state, sitting)),
        Route("/audio/{clip}", partial(_clip, sitting, to_wav, "audio/wav")),
        Route(
            "/spectrogram/{clip}", partial(_clip, sitting, spectrogram, "application/octet-stream")
        ),
        *(
            Route(path, partial(_act, sitting, do), methods=["POST"])
            for path, do in actions.items()
        ),
    ]
    middleware = [
        # Another site's name can be made to point here, and its pages would then be our own.
        Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]),
        Middleware(_OwnPageOnly),
    ]
    return Starlette(
        routes=routes, middleware=middleware, exception_handlers={HTTPException: refuse}
    )


def spectrogram(samples: Array) -> bytes:
    """Give `_BANDS` rows of levels from 0 to 255, with 5 kHz on top and time to the right."""
    hop = max(_LEAST_HOP, -(-len(samples) // _MOST_COLUMNS))
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, _WINDOW // 2), _WINDOW)[::hop]
    levels = 20 * np.log10(np.abs(scipy.fft.rfft(frames * np.hanning(_WINDOW))[:, :_BANDS]) + 1e-9)
    return bytes((255 * (1 + (levels - levels.max()) / _DECIBELS).clip(0).T[::-1]).astype(np.uint8))


def _state(sitting: Sitting, request: Request) -> Response:
    return JSONResponse(sitting.state(), headers=_PRIVATE)


def _clip(
    sitting: Sitting, render: Callable[[Array], bytes], kind: str, request: Request
) -> Response:
    with refusing_with(422):
        samples = sitting.samples(request.path_params["clip"])
    if samples is None:
        return refusal(404, "That is not the clip to label.")
    return Response(render(samples), media_type=kind, headers=_PRIVATE)


async def _act(sitting: Sitting, do: Callable[[_Action], None], request: Request) -> Response:
    if int(request.headers.get("content-length", _MOST_BYTES + 1)) > _MOST_BYTES:
        return refusal(413, f"Send up to {_MOST_BYTES} bytes, and state their length.")
    try:
        await run_in_threadpool(do, _Action.model_validate_json(await request.body()))
    except ValidationError:
        return refusal(400, "Send a JSON object with the texts `turn` and `name`.")
    except InputError as error:
        return refusal(409 if isinstance(error, StaleError) else 400, f"Not saved. {error}")
    except OSError as error:
        advice = "Free some space, or close the program that has it open, and press the key again."
        return refusal(
            507, f"Not saved. Cannot write {sitting.table.path.name}: {error.strerror}. {advice}"
        )
    return await run_in_threadpool(_state, sitting, request)


class _OwnPageOnly:
    """Middleware that refuses what a browser sends for another site, but for a link to the page."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        own = f"http://{headers['host']}"
        asked_here = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        allowed = headers.get("origin", own) == own and (asked_here or scope["path"] == "/")
        answer = self._app if allowed else refusal(403, "Only this server's own page may use it.")
        await answer(scope, receive, send)
