"""Links into MLflow's UI, and the saved views of its runs table that they open.

A plain link cannot choose columns, and shows trials only folded under their parent.
"""

import json
import re
from contextlib import suppress
from typing import Literal, get_args
from urllib.parse import quote, urlencode

from mlflow import MlflowClient
from mlflow.entities import Run, RunInfo
from mlflow.exceptions import MlflowException

from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.runs import KIND

View = Literal["job", "trials", "members"]
_State = dict[str, object]

_TAG = "mlflow.sharedViewState."
_OUR_KEY = re.compile(f"[0-9a-f]{{32}}-({'|'.join(get_args(View))})")
_UI_LIMIT = 40
"""With so many views in an experiment, the UI refuses to save another."""
_MOST_JOBS = 8
_WORKFLOW = "workflowType=machine_learning"
"""Without it, a fresh browser opens the GenAI pages."""
_WIDTHS = {"attributes.`Run Name`": 280, "params.`N`": 70, "params.`C`": 80}


def save_views(client: MlflowClient, run_id: str) -> None:
    """Save a job's views among its experiment's tags, in the form that the UI gives them.

    Those of the oldest jobs make way, so that the user always has room for more.
    """
    run = client.get_run(run_id)
    experiment, views = run.info.experiment_id, _views(run)
    saved = _saved(client, experiment)
    ours = {key: json.loads(text) for key, text in saved.items() if _OUR_KEY.fullmatch(key)}
    room = min(_MOST_JOBS, (_UI_LIMIT - 1 - len(saved) + len(ours)) // len(views))
    times = {key.partition("-")[0]: view["createdAt"] for key, view in ours.items()}
    others = sorted(times.keys() - {run_id}, key=times.__getitem__, reverse=True)
    kept = [run_id, *others][: max(room, 0)]
    for key, view in ours.items():
        if key.partition("-")[0] not in kept:
            with suppress(MlflowException):  # Another job was quicker, or it is a colleague's.
                _retire(client, experiment, key, json.loads(view["state"]))
    for name, state in views.items() if kept else ():
        view = {
            "name": f"{run.info.run_name} ({run_id[:8]}): {name}",
            "createdAt": run.info.start_time,
            "state": json.dumps(state),
        }
        client.set_experiment_tag(experiment, f"{_TAG}{run_id}-{name}", json.dumps(view))


def _saved(client: MlflowClient, experiment: str) -> dict[str, str]:
    tags = client.get_experiment(experiment).tags
    return {tag.removeprefix(_TAG): text for tag, text in tags.items() if tag.startswith(_TAG)}


def _retire(client: MlflowClient, experiment: str, key: str, state: _State) -> None:
    """Delete a view, and give the model versions that link to it a plain link to its rows."""
    client.delete_experiment_tag(experiment, _TAG + key)
    link = _view_link(experiment, key)
    for version in client.search_model_versions(f"run_id = '{key.partition('-')[0]}'"):
        if link in (text := version.description or ""):
            text = text.replace(link, _plain_link(experiment, state))
            client.update_model_version(version.name, version.version, text)


def _views(run: Run) -> dict[View, _State]:
    metric = "spearman" if run.data.params.get("task") == "regression" else "uar"
    cv, test = f"metrics.`cv_{metric}`", f"metrics.`test_{metric}`"

    def table(condition: str, order: str, *more_columns: str) -> _State:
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


def run_page(run: RunInfo, tab: str = "") -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.run_id}{tab}?{_WORKFLOW}"


def runs_table(client: MlflowClient, run: Run, view: View = "job") -> str:
    experiment, key = run.info.experiment_id, f"{run.info.run_id}-{view}"
    if key in _saved(client, experiment):
        return _view_link(experiment, key)
    return _plain_link(experiment, _views(run)[view])


def _view_link(experiment: str, key: str) -> str:
    return f"#/experiments/{experiment}/runs?{_WORKFLOW}&viewStateShareKey={key}"


def _plain_link(experiment: str, state: _State) -> str:
    query = {key: state[key] for key in ("searchFilter", "orderByKey")}
    query["orderByAsc"] = json.dumps(state["orderByAsc"])
    return f"#/experiments/{experiment}/runs?{_WORKFLOW}&{urlencode(query, quote_via=quote)}"


def runs_link(address: str, run_id: str | None = None) -> str:
    """Link to a job's run and all that it began, by default for the last `boaw run`."""
    with connect("read") as client:
        if run_id is not None:
            return f"{address}/{runs_table(client, client.get_run(run_id))}"
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        latest = client.search_runs(experiments, f"tags.`{KIND}` = 'ensemble'", max_results=1)
        return f"{address}/{runs_table(client, latest[0]) if latest else ''}"
