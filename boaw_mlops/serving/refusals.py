"""The server's errors, in the form of MLflow's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from boaw_mlops.errors import InputError

_CODES = {
    401: "UNAUTHENTICATED",
    404: "ENDPOINT_NOT_FOUND",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    code = _CODES.get(status, "INVALID_PARAMETER_VALUE")
    # A message may quote a cell, and JSON can spell surrogates that UTF-8 cannot.
    message = message.encode(errors="replace").decode()
    return JSONResponse({"error_code": code, "message": message}, status, headers)


@contextmanager
def refusing_with(status: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(status, str(error)) from None
