"""MLflow's scoring server and UI, on this machine's loopback address only."""

import os
import socket
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import uvicorn
from fastapi import Request, Response
from mlflow.pyfunc import scoring_server

from boaw_mlops.errors import InputError
from boaw_mlops.tracking.connection import download, tracking_uri
from boaw_mlops.tracking.flavor import load_model, load_pyfunc
from boaw_mlops.tracking.requests import MAX_REQUEST_BYTES, BadRequest

HOST = "127.0.0.1"


def check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another --port.") from None


def serve_model(model_uri: str, port: int) -> None:
    with TemporaryDirectory() as scratch:
        folder = download(model_uri, Path(scratch))
        load_model(folder)  # Names what is wrong with a folder more clearly than MLflow does.
        app = scoring_server.init(load_pyfunc(folder))
    app.middleware("http")(_refuse_large_bodies)
    uvicorn.run(app, host=HOST, port=port, access_log=False)


async def _refuse_large_bodies(
    request: Request, proceed: Callable[[Request], Awaitable[Response]]
) -> Response:
    """Answer before the body is read. MLflow would first hold all of it, several times over."""
    if int(request.headers.get("content-length", 0)) <= MAX_REQUEST_BYTES:
        return await proceed(request)
    error = BadRequest(f"A request holds up to {MAX_REQUEST_BYTES >> 20} MiB.")
    return Response(error.serialize_as_json(), 413, media_type="application/json")


def become_ui(port: int) -> NoReturn:
    """Replace this process with MLflow's server, in its lightest form."""
    # The URI may hold a password, so it stays out of the arguments, which other users can list.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = ["-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, *command], os.environ | settings)
