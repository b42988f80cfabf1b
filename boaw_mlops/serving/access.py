"""Who may use the server, and how it refuses a request."""

import ipaddress
import json
import os
import re
import secrets
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from boaw_mlops.errors import InputError

TOKEN_VARIABLE = "BOAW_SERVER_TOKEN"
SUBPROTOCOL = "boaw"
CLOSE_CODES = 4000
"""WebSockets leave the codes from here on to applications."""
_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "ENDPOINT_NOT_FOUND",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse(_error(status, message), status, headers)


async def close_with(send: Send, status: int, message: str) -> None:
    """Give an open WebSocket its error, and close it with a code that holds the status."""
    await send({"type": "websocket.send", "text": json.dumps(_error(status, message))})
    await send({"type": "websocket.close", "code": CLOSE_CODES + status})


def _error(status: int, message: str) -> dict[str, str]:
    """Give an error in the form of MLflow's."""
    code = _CODES.get(status, "INVALID_PARAMETER_VALUE")
    # A message may quote a cell, and JSON can spell surrogates that UTF-8 cannot.
    return {"error_code": code, "message": message.encode(errors="replace").decode()}


async def refuse(request: Request, error: Exception) -> Response:
    """Handle an `HTTPException`."""
    assert isinstance(error, HTTPException)
    return refusal(error.status_code, error.detail, error.headers)


@contextmanager
def refusing_with(status: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(status, str(error)) from None


def required_token(host: str, *, allow_anonymous: bool) -> str | None:
    """Give the token that requests must carry, and refuse to face a network without one."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{TOKEN_VARIABLE} must be ASCII without spaces. Make one with: openssl rand -hex 16"
        )
    if not (token or allow_anonymous or _is_loopback(host)):
        raise InputError(
            f"On --host {host!r}, other machines could use the model. Set {TOKEN_VARIABLE} to a "
            "secret that requests must carry, or add --allow-anonymous if a proxy or the network "
            "keeps strangers out."
        )
    return token or None


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot find --host {host!r}: {error}.") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def checked_origins(given: str | Sequence[str]) -> list[str]:
    """Spell the sites whose pages may call the server as a browser does.

    >>> checked_origins(["https://App.example.org:443/", "http://[::1]:3000"])
    ['https://app.example.org', 'http://[::1]:3000']
    """
    origins = []
    for text in [given] if isinstance(given, str) else given:
        origin = text.lower().removesuffix("/")
        if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/?#@*\s]+", origin):
            raise InputError(
                f"--allow-origin takes a site without a path, such as https://app.example.org, "
                f"or * for all, not {text!r}."
            )
        origins.append(re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", origin))
    return origins


def require_known_origin(headers: Headers, origins: Sequence[str]) -> None:
    """A browser lets any site open a WebSocket and read from it, so the server must refuse."""
    origin = headers.get("origin")
    if (
        origin
        and origin.partition("://")[2] != headers.get("host")
        and not {origin, "*"} & {*origins}
    ):
        raise HTTPException(403, "This site may not use the server. Name it with --allow-origin.")


class RequireToken:
    """Middleware that guards every path but the public ones, before any body is read."""

    def __init__(self, app: ASGIApp, token: str, public: frozenset[str]) -> None:
        self._app, self._token, self._public = app, token.encode(), public
        self._as_subprotocol = f"bearer.{self._token.hex()}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        offers = [(given.strip().encode(), self._token)] if scheme.lower() == "bearer" else []
        # A browser can give a WebSocket no header, and a token in the URL would get into logs.
        offers += [(name.encode(), self._as_subprotocol) for name in scope.get("subprotocols", ())]
        if scope["path"] in self._public or any(secrets.compare_digest(*pair) for pair in offers):
            await self._app(scope, receive, send)
        else:
            message = "Send the server's token, in the header `Authorization: Bearer TOKEN`."
            await refusal(401, message, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
