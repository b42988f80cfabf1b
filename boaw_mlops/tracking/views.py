"""The saved views of MLflow's runs table, and the links that open them.

A plain link cannot choose columns. A view can, and is a tag of its experiment.
"""

import json
import re
from contextlib import suppress
from typing import Literal
from urllib.parse import quote, urlencode

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException

from boaw_mlops.tracking.runs import CHOSEN, KIND, NOTE

View = Literal["trials", "weights", "members"]
_State = dict[str, object]

WORKFLOW = "workflowType=machine_learning"
"""Without it, a fresh browser opens the GenAI pages."""
IS_JOB = f"tags.`{KIND}` = 'ensemble'"

_TAG = "mlflow.sharedViewState."
_JOBS_KEY = "boaw-jobs"
_KEY_OF_A_JOB = re.compile("[0-9a-f]{32}-[a-z]+")
_UI_LIMIT = 40
"""With so many views in an experiment, the UI refuses to save another."""
_MOST_JOBS = 8
_NAME = "attributes.`Run Name`"
_CHOSEN = f"tags.`{CHOSEN}`"
_WIDTHS = {
    "runDateAndNestInfo": 136,
    **{f"params.`{name}`": 76 for name in ("N", "C", "blocks", "seed", "layer", "learner")},
    "metrics.`test_uar`": 80,
    "metrics.`nested_uar`": 96,
    "metrics.`cv_uar`": 80,
    "metrics.`merit`": 96,
    "tags.`scores`": 260,
    "tags.`weights`": 320,
    "tags.`N`": 150,
    "tags.`C`": 400,
}
"""So that a job's scores and weights fit a window of 1280 pixels."""


def _table(condition: str, order: str, columns: list[str], name_width: int = 280) -> _State:
    """The UI leaves out a column in which no row has a value."""
    return {
        "searchFilter": condition,
        "orderByKey": order,
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [_NAME, *columns],
        "columnWidths": {_NAME: name_width, **_WIDTHS},
        "runsHiddenMode": "SHOW_ALL",  # Or the charts would draw only the first ten.
    }


def _columns(kind: str, *names: str) -> list[str]:
    return [f"{kind}.`{name}`" for name in names]


JOBS = _table(
    IS_JOB,
    # The UI folds a job into the user's own run when it sorts by "start_time", but not by this.
    "attributes.`created`",
    [
        *_columns("metrics", "test_uar", "nested_uar", "test_spearman", "nested_spearman"),
        *_columns("metrics", "test_pearson", "nested_pearson"),
        *_columns("metrics", "test_auc", "nested_auc"),
        *_columns("tags", "scores", "weights", "N", "C"),
        *_columns("metrics", "cv_uar", "cv_spearman", "cv_pearson"),
        *_columns("attributes", "Experiment Name", "Dataset", "Models"),
    ],
    name_width=190,
)


def _views(job: Run) -> dict[View, _State]:
    metric = "spearman" if job.data.params.get("task") == "regression" else "uar"
    cv, test, merit = _columns("metrics", f"cv_{metric}", f"test_{metric}", "merit")
    streams = sorted({key.split(".")[1] for key in job.data.params if key.startswith("streams.")})
    weights = _columns("params", *(f"weight.{name}" for name in streams))
    point = _columns("params", "N", "C", "blocks")
    children = f"tags.`mlflow.parentRunId` = '{job.info.run_id}' AND tags.`{KIND}`"
    trials = f"{children} = 'trial' AND tags.`boaw.stream`"
    return {
        # Each stream's chosen point comes first, and no score could put it there.
        "trials": _table(f"{trials} != 'fusion'", _CHOSEN, [_CHOSEN, merit, cv, *point]),
        "weights": _table(f"{trials} = 'fusion'", merit, [merit, cv, *weights, _CHOSEN], 110),
        "members": _table(
            f"{children} = 'member'",
            cv,
            [
                cv,
                test,
                *_columns("metrics", "cv_pearson", "test_pearson"),
                *_columns("params", "seed", "layer", "learner"),
                *point,
                _CHOSEN,
            ],
        ),
    }


def save_views(client: MlflowClient, run_id: str) -> None:
    """Save the views of a job or a target. The oldest make way, so the user has room for more."""
    job = client.get_run(run_id)
    experiment, views = client.get_experiment(job.info.experiment_id), _views(job)
    save_jobs_view(client, experiment)
    saved = _saved(experiment)
    ours = {key: json.loads(text) for key, text in saved.items() if _KEY_OF_A_JOB.fullmatch(key)}
    lasting = {_JOBS_KEY, *saved} - ours.keys()
    room = min(_MOST_JOBS, (_UI_LIMIT - 1 - len(lasting)) // len(views))
    times = {key.partition("-")[0]: view["createdAt"] for key, view in ours.items()}
    others = sorted(times.keys() - {run_id}, key=times.__getitem__, reverse=True)
    kept = [run_id, *others][: max(room, 0)]
    for key, view in ours.items():
        if key.partition("-")[0] not in kept:
            with suppress(MlflowException):  # Another job was quicker, or it is a colleague's.
                _retire(client, experiment.experiment_id, key, json.loads(view["state"]))
    for name, state in views.items() if kept else ():
        text = _stored(f"{job.info.run_name} ({run_id[:8]}): {name}", job.info.start_time, state)
        client.set_experiment_tag(experiment.experiment_id, f"{_TAG}{run_id}-{name}", text)


def save_jobs_view(client: MlflowClient, experiment: Experiment) -> None:
    text = _stored("jobs", experiment.creation_time or 0, JOBS)
    if _saved(experiment).get(_JOBS_KEY) != text:
        client.set_experiment_tag(experiment.experiment_id, _TAG + _JOBS_KEY, text)


def _stored(name: str, created: int, state: _State) -> str:
    """Give a view in the form that the UI gives it."""
    return json.dumps({"name": name, "createdAt": created, "state": json.dumps(state)})


def _saved(experiment: Experiment) -> dict[str, str]:
    tags = experiment.tags
    return {tag.removeprefix(_TAG): text for tag, text in tags.items() if tag.startswith(_TAG)}


def _retire(client: MlflowClient, experiment: str, key: str, state: _State) -> None:
    """Delete a view, and give the descriptions that link to it a plain link to its rows."""
    client.delete_experiment_tag(experiment, _TAG + key)
    run_id, page = key.partition("-")[0], _page(experiment)
    link, plain = _view_link(page, key), _plain_link(page, state)
    if link in (text := client.get_run(run_id).data.tags.get(NOTE, "")):
        client.set_tag(run_id, NOTE, text.replace(link, plain))
    for version in client.search_model_versions(f"run_id = '{run_id}'"):
        if link in (text := version.description or ""):
            client.update_model_version(version.name, version.version, text.replace(link, plain))


def children_table(experiment: Experiment, job: Run, view: View) -> str:
    return _link([experiment], f"{job.info.run_id}-{view}", _views(job)[view])


def jobs_table(experiments: list[Experiment]) -> str:
    return _link(experiments, _JOBS_KEY, JOBS) if experiments else f"#/experiments?{WORKFLOW}"


def _link(experiments: list[Experiment], key: str, state: _State) -> str:
    """The UI takes the view from the first experiment, having sorted their IDs as text."""
    ordered = sorted(experiments, key=lambda experiment: experiment.experiment_id)
    page = _page(*(experiment.experiment_id for experiment in ordered))
    return _view_link(page, key) if key in _saved(ordered[0]) else _plain_link(page, state)


def _page(*experiments: str) -> str:
    if len(experiments) == 1:
        return f"#/experiments/{experiments[0]}/runs?{WORKFLOW}"
    listed = quote(json.dumps(experiments, separators=(",", ":")), safe=",")
    return f"#/compare-experiments/s?experiments={listed}&{WORKFLOW}"


def _view_link(page: str, key: str) -> str:
    return f"{page}&viewStateShareKey={key}"


def _plain_link(page: str, state: _State) -> str:
    query = {key: state[key] for key in ("searchFilter", "orderByKey")}
    query["orderByAsc"] = json.dumps(state["orderByAsc"])
    return f"{page}&{urlencode(query, quote_via=quote)}"
