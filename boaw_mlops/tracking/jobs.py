"""The table of all jobs, whose columns are the same whatever streams a job has."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from boaw_mlops.tracking.runs import Run, all_pages
from boaw_mlops.tracking.views import IS_JOB, save_jobs_view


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
    cells["weights"] = [f"{name} {weights[name]:.3g}" for name in streams]
    return {column: ", ".join(texts) for column, texts in cells.items() if texts}


def experiments_with_jobs(client: MlflowClient) -> list[Experiment]:
    """Give them ready for the table: what they lack for it is added, where the user may write."""
    experiments = [each.experiment_id for each in all_pages(client.search_experiments)]
    jobs = list(all_pages(partial(client.search_runs, experiments, IS_JOB)))
    for job in jobs:
        cells = choice_tags(job.data.params)
        if lacking := {name: cells[name] for name in cells.keys() - job.data.tags.keys()}:
            with suppress(MlflowException):
                Run(client, job.info).log(tags=lacking)
    used = sorted({job.info.experiment_id for job in jobs})
    for experiment in used:
        with suppress(MlflowException):
            save_jobs_view(client, client.get_experiment(experiment))
    return list(map(client.get_experiment, used))
