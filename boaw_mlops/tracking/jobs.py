"""The table of all jobs, whose columns are the same whatever streams a job has."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from boaw_mlops.tracking.runs import Run, all_pages
from boaw_mlops.tracking.views import IS_JOB, WORKFLOW, jobs_table, save_jobs_view


def choice_tags(params: Mapping[str, object]) -> dict[str, str]:
    """Sum up a job's ``chosen.*`` parameters, with the streams in the order of their weights.

    >>> choice_tags({"chosen.a.N": 64, "chosen.a.C": 0.1, "chosen.a.weight": 0.25,
    ...              "chosen.b.C": 1e-05, "chosen.b.weight": 0.75})
    {'N': '64', 'C': '1e-05, 0.1', 'weights': 'b 0.75, a 0.25'}
    """
    weights = {
        match[1]: float(str(value))
        for key, value in params.items()
        if (match := re.fullmatch(r"chosen\.(.+)\.weight", key))
    }
    streams = sorted(weights, key=lambda name: (-weights[name], name))
    cells = {
        setting: [str(params[key]) for s in streams if (key := f"chosen.{s}.{setting}") in params]
        for setting in ("N", "C")
    }
    cells["weights"] = [f"{name} {weights[name]:.2g}" for name in streams]
    return {column: ", ".join(texts) for column, texts in cells.items() if texts}


def all_jobs(client: MlflowClient) -> str:
    """Link to the table. What a job lacks for it is added, where the user may write."""
    experiments = [each.experiment_id for each in all_pages(client.search_experiments)]
    jobs = list(all_pages(partial(client.search_runs, experiments, IS_JOB)))
    for job in jobs:
        if lacking := {
            k: v for k, v in choice_tags(job.data.params).items() if k not in job.data.tags
        }:
            with suppress(MlflowException):
                Run(client, job.info).log(tags=lacking)
    if not (used := {job.info.experiment_id for job in jobs}):
        return f"#/experiments?{WORKFLOW}"
    for experiment in used:
        with suppress(MlflowException):
            save_jobs_view(client, client.get_experiment(experiment))
    return jobs_table([client.get_experiment(experiment) for experiment in used])
