"""The runs table, in a tracking server's UI or else in one of our own."""

import os
from contextlib import suppress
from uuid import uuid4

import uvicorn

from boaw_mlops.base.ports import LOOPBACK, check_port
from boaw_mlops.tracking.connection import connect, project_folder, server_address, tracking_uri
from boaw_mlops.tracking.links import runs_link


def show_runs(port: int) -> None:
    if address := server_address():
        print(runs_link(address))
    else:
        check_port(port)
        print(runs_link(f"http://{LOOPBACK}:{port}"), flush=True)
        _become_ui(port)


def _become_ui(port: int) -> None:
    """Run MLflow's server in this process, so that nothing of it can outlive the command."""
    with connect("read"), suppress(KeyboardInterrupt):
        os.environ.update(
            # Private: only `mlflow server` sets these, and it always starts other processes.
            _MLFLOW_SERVER_FILE_STORE=tracking_uri(),
            _MLFLOW_SERVER_ARTIFACT_ROOT="mlflow-artifacts:/",
            _MLFLOW_SERVER_ARTIFACT_DESTINATION=(project_folder() / "mlartifacts").as_uri(),
            _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
            _MLFLOW_SERVER_BOOT_ID=uuid4().hex,
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )
        uvicorn.run("mlflow.server.fastapi_app:app", host=LOOPBACK, port=port, access_log=False)
