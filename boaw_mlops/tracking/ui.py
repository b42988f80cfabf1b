"""The table of all jobs, in a tracking server's UI or else in one of our own."""

import json
import os
import warnings
from contextlib import suppress
from importlib.resources import files
from uuid import uuid4

import uvicorn
from mlflow import MlflowClient
from starlette.responses import HTMLResponse
from starlette.routing import Route

from boaw_mlops.base.ports import LOOPBACK, check_port, free_port, url
from boaw_mlops.tracking.connection import connect, project_folder, server_address, tracking_uri
from boaw_mlops.tracking.jobs import experiments_with_jobs, runs_link
from boaw_mlops.tracking.views import JOBS, jobs_table

_USUAL_PORT = 5000
"""MLflow's. On macOS, AirPlay has it."""
_ENTRANCE = "/jobs"
_ENTRANCE_PAGE = """<!DOCTYPE html>
<title>Jobs</title>
<script>
const [link, experiments, view] = %s;
try {
  localStorage["mlflow.workflowType_v1"] = '"machine_learning"';
  localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
  localStorage["_mlflow_model_registry_promo_modal_dismissed_v1"] = "true";
  const page = `ExperimentPage-${JSON.stringify(experiments)}`;
  const key = `MLflowLocalStorage-1.1-${page}-ReactComponentState`;
  const own = JSON.parse(localStorage[key] ?? "{}");
  const selectedColumns = [...new Set([...view.selectedColumns, ...own.selectedColumns ?? []])];
  localStorage[key] = JSON.stringify({...own, ...view, selectedColumns});
} finally {
  location.replace(link);
}
</script>
"""
"""Makes choices that MLflow keeps in the browser, and that no link can make.

Its pages stay out of GenAI mode, neither its chat nor an advertisement covers a table, and the
table of jobs has our columns wherever it is opened from.
"""
_KEEP_VIEW = """<script>
function keepView() {
  const [page, query] = location.hash.split("?");
  const given = new URLSearchParams(query);
  if (!given.has("viewStateShareKey")) return;
  const kept = [...given].filter(([name]) => /^(view|workflow|experiments|compareRuns)/.test(name));
  history.replaceState(history.state, "", `${page}?${new URLSearchParams(kept)}`);
}
keepView();
addEventListener("popstate", keepView);
</script>
"""
"""MLflow adds a view's filter to its address, and ignores the view in an address that has one.

So Reload and Back would lose the view's columns.
"""


def show_runs(port: int | None) -> None:
    if address := server_address():
        print(runs_link(address))
    else:
        check_port(port := port or free_port(_USUAL_PORT))
        _become_ui(port)


def _become_ui(port: int) -> None:
    """Run MLflow's server in this process, so that nothing of it can outlive the command."""
    with connect("read") as client, suppress(KeyboardInterrupt):
        print(url(LOOPBACK, port) + _ENTRANCE, flush=True)
        os.environ.update(
            # Private: only `mlflow server` sets these, and it always starts other processes.
            _MLFLOW_SERVER_FILE_STORE=tracking_uri(),
            _MLFLOW_SERVER_ARTIFACT_ROOT="mlflow-artifacts:/",
            _MLFLOW_SERVER_ARTIFACT_DESTINATION=(project_folder() / "mlartifacts").as_uri(),
            _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
            _MLFLOW_SERVER_BOOT_ID=uuid4().hex,
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )
        with warnings.catch_warnings(action="ignore"):  # Its deprecations are not the user's.
            from mlflow.server.fastapi_app import app  # It reads those variables.

        own = [Route(_ENTRANCE, lambda _: _entrance(client)), Route("/", lambda _: _index())]
        app.router.routes[:0] = own  # MLflow's last route takes any path.
        uvicorn.run(app, host=LOOPBACK, port=port, access_log=False)


def _index() -> HTMLResponse:
    page = (files("mlflow.server") / "js/build/index.html").read_text(encoding="utf-8")
    return HTMLResponse(page.replace("<head>", f"<head>{_KEEP_VIEW}", 1))


def _entrance(client: MlflowClient) -> HTMLResponse:
    experiments = experiments_with_jobs(client)
    ids = [experiment.experiment_id for experiment in experiments]
    return HTMLResponse(_ENTRANCE_PAGE % json.dumps([f"./{jobs_table(experiments)}", ids, JOBS]))
