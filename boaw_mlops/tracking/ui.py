"""The table of all jobs, in a tracking server's UI or else in one of our own."""

import json
import os
from contextlib import suppress
from uuid import uuid4

import uvicorn
from starlette.responses import HTMLResponse
from starlette.routing import Route

from boaw_mlops.base.ports import LOOPBACK, check_port
from boaw_mlops.tracking.connection import connect, project_folder, server_address, tracking_uri
from boaw_mlops.tracking.jobs import all_jobs
from boaw_mlops.tracking.links import runs_link

_ENTRANCE = "/jobs"
_ENTRANCE_PAGE = """<!DOCTYPE html>
<title>Jobs</title>
<script>
try {
  localStorage["mlflow.workflowType_v1"] = '"machine_learning"';
  localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
} finally {
  location.replace(%s);
}
</script>
"""
"""No link can keep MLflow's later pages out of its GenAI mode, or its chat from covering the table.

The browser remembers both choices, so a page of the same server can make them.
"""


def show_runs(port: int) -> None:
    if address := server_address():
        print(runs_link(address))
    else:
        check_port(port)
        _become_ui(port)


def _become_ui(port: int) -> None:
    """Run MLflow's server in this process, so that nothing of it can outlive the command."""
    with connect("read") as client, suppress(KeyboardInterrupt):
        print(f"http://{LOOPBACK}:{port}{_ENTRANCE}", flush=True)
        os.environ.update(
            # Private: only `mlflow server` sets these, and it always starts other processes.
            _MLFLOW_SERVER_FILE_STORE=tracking_uri(),
            _MLFLOW_SERVER_ARTIFACT_ROOT="mlflow-artifacts:/",
            _MLFLOW_SERVER_ARTIFACT_DESTINATION=(project_folder() / "mlartifacts").as_uri(),
            _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
            _MLFLOW_SERVER_BOOT_ID=uuid4().hex,
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )
        from mlflow.server.fastapi_app import app  # It reads those variables.

        def enter(_: object) -> HTMLResponse:
            return HTMLResponse(_ENTRANCE_PAGE % json.dumps(f"./{all_jobs(client)}"))

        app.router.routes.insert(0, Route(_ENTRANCE, enter))  # MLflow's last one takes any path.
        uvicorn.run(app, host=LOOPBACK, port=port, access_log=False)
