"""Links to a job's page in MLflow's UI, and to its report."""

from pathlib import Path

from mlflow.entities import RunInfo
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri

from boaw_mlops.tracking.connection import connect, server_address
from boaw_mlops.tracking.jobs import experiments_with_jobs
from boaw_mlops.tracking.views import WORKFLOW, jobs_table

_REPORT = "report.html"


def run_page(run: RunInfo, tab: str = "") -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.run_id}{tab}?{WORKFLOW}"


def report_page(run: RunInfo) -> str:
    return run_page(run, f"/artifacts/{_REPORT}")


def runs_link(address: str, run_id: str | None = None) -> str:
    """Link to a job's page, or else to the table of all jobs."""
    with connect("read") as client:
        if run_id:
            return f"{address}/{run_page(client.get_run(run_id).info)}"
        return f"{address}/{jobs_table(experiments_with_jobs(client))}"


def report_link(run_id: str) -> str:
    """Give a job's report as a page of the tracking server, or else as its artifact's URI."""
    with connect("read") as client:
        run = client.get_run(run_id).info
    if address := server_address():
        return f"{address}/{report_page(run)}"
    if is_local_uri(run.artifact_uri, is_tracking_or_registry_uri=False):
        return Path(local_file_uri_to_path(run.artifact_uri), _REPORT).absolute().as_uri()
    return f"{run.artifact_uri}/{_REPORT}"
