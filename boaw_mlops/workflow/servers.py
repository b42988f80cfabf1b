"""MLflow's scoring server and UI, on this machine's loopback address by default."""

import os
import socket
from contextlib import suppress
from uuid import uuid4

import uvicorn

from boaw_mlops.errors import InputError
from boaw_mlops.serving.server import scoring_app
from boaw_mlops.tracking.connection import connect, project_folder, tracking_uri
from boaw_mlops.tracking.loading import load_model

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


def become_ui(port: int) -> None:
    """Run MLflow's server in this process, so that nothing of it can outlive the command."""
    with connect("read"):
        os.environ.update(
            # What `mlflow server` tells its workers.
            _MLFLOW_SERVER_FILE_STORE=tracking_uri(),
            _MLFLOW_SERVER_ARTIFACT_ROOT="mlflow-artifacts:/",
            _MLFLOW_SERVER_ARTIFACT_DESTINATION=(project_folder() / "mlartifacts").as_uri(),
            _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
            _MLFLOW_SERVER_BOOT_ID=uuid4().hex,
            _MLFLOW_SGI_NAME="uvicorn",
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )
        with suppress(KeyboardInterrupt):
            uvicorn.run("mlflow.server.fastapi_app:app", host=HOST, port=port, access_log=False)
