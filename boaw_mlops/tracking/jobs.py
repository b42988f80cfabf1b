"""Jobs in MLflow's UI: the table of them all, and the links to a job's page and its report."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, RunInfo
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri

from boaw_mlops.tracking.connection import connect, server_address
from boaw_mlops.tracking.runs import Run, all_pages
from boaw_mlops.tracking.views import IS_JOB, WORKFLOW, jobs_table, save_jobs_view

_REPORT = "report.html"


def choice_tags(params: Mapping[str, object]) -> dict[str, str]:
    """Sum up a job's ``chosen.*`` parameters, with the streams in the order of their weights.

    These tags are the table's columns, which are thus the same whatever streams a job has.

    >>> choice_tags({"chosen.a.N": 64, "chosen.a.C": 0.1, "chosen.a.weight": 0.25,
    ...              "chosen.b.C": 1e-05, "chosen.b.weight": 0.75})
    {'weights': 'b 0.75, a 0.25', 'N': 'a 64', 'C': 'b 1e-05, a 0.1'}
    """
    weights = {
        match[1]: float(str(value))
        for key, value in params.items()
        if (match := re.fullmatch(r"chosen\.(.+)\.weight", key))
    }
    streams = sorted(weights, key=lambda name: (-weights[name], name))
    cells = {"weights": [f"{name} {weights[name]:.3g}" for name in streams]}
    for setting in ("N", "C"):
        keys = {name: f"chosen.{name}.{setting}" for name in streams}
        cells[setting] = [f"{name} {params[key]}" for name, key in keys.items() if key in params]
    return {column: ", ".join(texts) for column, texts in cells.items() if texts}


def experiments_with_jobs(client: MlflowClient) -> list[Experiment]:
    """Find the experiments that hold jobs. Add the table's tags and view, if the user may write."""
    experiments = [each.experiment_id for each in all_pages(client.search_experiments)]
    jobs = list(all_pages(partial(client.search_runs, experiments, IS_JOB)))
    for job in jobs:
        if lacking := dict(choice_tags(job.data.params).items() - job.data.tags.items()):
            with suppress(MlflowException):
                Run(client, job.info).log(tags=lacking)
    used = sorted({job.info.experiment_id for job in jobs})
    for experiment in used:
        with suppress(MlflowException):
            save_jobs_view(client, client.get_experiment(experiment))
    return list(map(client.get_experiment, used))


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
