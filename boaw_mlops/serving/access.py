"""Who may use the server, and how it refuses a request."""

import ipaddress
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
_CODES = {
    401: "UNAUTHENTICATED",
    404: "ENDPOINT_NOT_FOUND",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Give an error in the form of MLflow's."""
    code = _CODES.get(status, "INVALID_PARAMETER_VALUE")
    # A message may quote a cell, and JSON can spell surrogates that UTF-8 cannot.
    message = message.encode(errors="replace").decode()
    return JSONResponse({"error_code": code, "message": message}, status, headers)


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


class RequireToken:
    """Middleware that guards every path but the public ones, before any body is read."""

    def __init__(self, app: ASGIApp, token: str, public: frozenset[str]) -> None:
        self._app, self._token, self._public = app, token.encode(), public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        allowed = scope["path"] in self._public or (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.strip().encode(), self._token)
        )
        if allowed:
            await self._app(scope, receive, send)
        else:
            message = "Send the server's token, in the header `Authorization: Bearer TOKEN`."
            await refusal(401, message, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
