"""MLflow's scoring server and UI, on this machine's loopback address by default."""

import os
import socket
import sys
from typing import NoReturn

import uvicorn

from boaw_mlops.errors import InputError
from boaw_mlops.tracking.connection import tracking_uri
from boaw_mlops.tracking.flavor import load_model
from boaw_mlops.tracking.scoring import scoring_app

HOST = "127.0.0.1"


def check_port(port: int, host: str = HOST) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Choose another --port."
        ) from None


def serve_model(model_uri: str, port: int, host: str) -> None:
    uvicorn.run(scoring_app(load_model(model_uri)), host=host, port=port, access_log=False)


def become_ui(port: int) -> NoReturn:
    """Replace this process with MLflow's server, in its lightest form."""
    # The URI may hold a password, so it stays out of the arguments, which other users can list.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = ["-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, *command], os.environ | settings)
