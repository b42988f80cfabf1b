"""Links into MLflow's UI, and the saved views of its runs table that they open.

A plain link cannot choose columns, and shows trials only folded under their parent.
"""

import json
from typing import Literal

from mlflow import MlflowClient
from mlflow.entities import Run, RunInfo

from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.runs import KIND

View = Literal["job", "trials", "members"]

_WORKFLOW = "workflowType=machine_learning"
"""Without it, a fresh browser opens the GenAI pages."""
_WIDTHS = {"attributes.`Run Name`": 280, "params.`N`": 70, "params.`C`": 80}


def save_views(client: MlflowClient, run_id: str) -> None:
    """Save a job's views among its experiment's tags, in the form that the UI gives them."""
    run = client.get_run(run_id)
    for view, state in _views(run).items():
        saved = {
            "name": f"{run.info.run_name} ({run_id[:8]}): {view}",
            "createdAt": run.info.start_time,
            "state": json.dumps(state),
        }
        tag = f"mlflow.sharedViewState.{_view_key(run.info, view)}"
        client.set_experiment_tag(run.info.experiment_id, tag, json.dumps(saved))


def _views(run: Run) -> dict[View, dict[str, object]]:
    metric = "spearman" if run.data.params.get("task") == "regression" else "uar"
    cv, test = f"metrics.`cv_{metric}`", f"metrics.`test_{metric}`"

    def table(condition: str, order: str, *more_columns: str) -> dict[str, object]:
        columns = ["params.`N`", "params.`C`", cv, *more_columns]
        return {
            "searchFilter": condition,
            "orderByKey": order,
            "orderByAsc": order != cv,
            "selectedColumns": columns,
            "columnOrder": ["attributes.`Run Name`", *columns],
            "columnWidths": _WIDTHS,
        }

    since = f"attributes.start_time >= {run.info.start_time}"
    children = f"tags.`mlflow.parentRunId` = '{run.info.run_id}' AND tags.`{KIND}`"
    return {
        # The UI folds children away when it sorts by "start_time", but not by this synonym.
        "job": table(since, "attributes.`created`", test, "attributes.`Models`"),
        "trials": table(f"{children} = 'trial'", cv),
        "members": table(f"{children} = 'member'", cv, test),
    }


def _view_key(run: RunInfo, view: View) -> str:
    return f"{run.run_id}-{view}"


def run_page(run: RunInfo, tab: str = "") -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.run_id}{tab}?{_WORKFLOW}"


def runs_table(run: RunInfo, view: View = "job") -> str:
    key = _view_key(run, view)
    return f"#/experiments/{run.experiment_id}/runs?{_WORKFLOW}&viewStateShareKey={key}"


def runs_link(address: str, run_id: str | None = None) -> str:
    """Link to a job's run and all that it began, by default for the last `boaw run`."""
    with connect() as client:
        if run_id is not None:
            return f"{address}/{runs_table(client.get_run(run_id).info)}"
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        latest = client.search_runs(experiments, f"tags.`{KIND}` = 'ensemble'", max_results=1)
    return f"{address}/{runs_table(latest[0].info) if latest else ''}"
