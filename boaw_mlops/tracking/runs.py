"""MLflow runs that a repeated command finds again, so that resuming never doubles one."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from getpass import getuser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunInfo, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList

from boaw_mlops import __version__
from boaw_mlops.errors import InputError
from boaw_mlops.tracking.connection import create_experiment, files_of

_KEY = "boaw.key"
_PARENT = "mlflow.parentRunId"
KIND = "boaw.kind"
CHOSEN = "boaw.chosen"
NOTE = "mlflow.note.content"
"""The description on a run's page."""

Found = TypeVar("Found")


@dataclass(frozen=True)
class Run:
    """A run, used through the client alone, so that the user's active run is left as it is."""

    client: MlflowClient
    info: RunInfo

    @property
    def id(self) -> str:
        return str(self.info.run_id)

    @property
    def was_finished(self) -> bool:
        """Whether an earlier command had already finished this run."""
        return bool(self.info.status == "FINISHED")

    def holds(self, *paths: str) -> bool:
        """Whether these are all among the run's top-level artifacts."""
        return set(paths) <= {file.path for file in self.client.list_artifacts(self.id)}

    def reopen_children(self, kind: str) -> None:
        """Have the children of this kind logged again, also those of its targets' runs."""
        for child in _search(self.client, self.info.experiment_id, _PARENT, self.id):
            if child.data.tags.get(KIND) == kind:
                self.client.set_terminated(child.info.run_id, "KILLED")
            elif child.data.tags.get(KIND) == "target":
                Run(self.client, child.info).reopen_children(kind)

    @cached_property
    def _children(self) -> dict[str, RunInfo]:
        runs = _search(self.client, self.info.experiment_id, _PARENT, self.id)
        return {run.data.tags.get(_KEY, ""): run.info for run in runs}

    def child(self, key: str, name: str, kind: str, tags: Mapping[str, str] = {}) -> "Run":
        """Find the child with this key, or create it."""
        if key not in self._children:
            tags = {_KEY: key, KIND: kind, _PARENT: self.id, **tags}
            self._children[key] = _create(self.client, self.info.experiment_id, name, tags).info
        return Run(self.client, self._children[key])

    def tag_child(self, key: str, tags: Mapping[str, str]) -> None:
        """Tag the child with this key, if there is one."""
        if key in self._children:
            Run(self.client, self._children[key]).log(tags=tags)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Keep the run's status true to what happens inside."""
        if self.info.status != "RUNNING":
            self.client.update_run(self.id, status="RUNNING")
        try:
            yield
        except BaseException as error:
            with suppress(Exception):  # The store may be what failed. The next attempt tidies up.
                status = "FAILED" if isinstance(error, Exception) else "KILLED"
                self.client.set_terminated(self.id, status)
            raise
        self.client.set_terminated(self.id, "FINISHED")

    def log(
        self,
        params: Mapping[str, object] = {},
        metrics: Mapping[str, float | Sequence[float]] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """Log in one batch. A metric that is a sequence is logged step by step."""
        # A fixed time stamp lets the store drop what a resumed run logs a second time.
        stamp = self.info.start_time
        self.client.log_batch(
            self.id,
            params=[Param(key, str(value)) for key, value in params.items()],
            metrics=[
                Metric(key, float(value), stamp, step)
                for key, values in metrics.items()
                for step, value in enumerate(values if isinstance(values, Sequence) else [values])
            ],
            tags=[RunTag(key, value) for key, value in tags.items()],
        )

    @contextmanager
    def artifacts(self) -> Iterator[Path]:
        """Give a folder whose contents are logged on the way out."""
        with TemporaryDirectory() as folder:
            yield Path(folder)
            files_of(f"runs:/{self.id}").log_artifacts(folder)


def find_or_create_run(
    client: MlflowClient, experiment: str, key: str, name: str, kind: str
) -> Run:
    experiment_id = _experiment_id(client, experiment)
    for run in _search(client, experiment_id, _KEY, key):
        return Run(client, run.info)
    tags = {_KEY: key, KIND: kind, "boaw.version": __version__}
    launcher = os.environ.get("MLFLOW_RUN_ID")  # Set by `mlflow run`.
    outer = mlflow.active_run() or (client.get_run(launcher) if launcher else None)
    if outer and outer.info.experiment_id == experiment_id:
        tags[_PARENT] = outer.info.run_id
    return _create(client, experiment_id, name, tags)


def _experiment_id(client: MlflowClient, name: str) -> str:
    if client.get_experiment_by_name(name) is None:
        with allow_existing():
            create_experiment(client, name, {"mlflow.experimentKind": "custom_model_development"})
    experiment = client.get_experiment_by_name(name)
    assert experiment is not None
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The experiment {name!r} was deleted, and MLflow keeps its name reserved. Choose "
            "another --name or --experiment, or run: "
            f"mlflow experiments restore -x {experiment.experiment_id}"
        )
    return str(experiment.experiment_id)


@contextmanager
def allow_existing() -> Iterator[None]:
    """Let a creation fail because an earlier or simultaneous run got there first."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def _create(client: MlflowClient, experiment_id: str, name: str, tags: Mapping[str, str]) -> Run:
    tags = {"mlflow.source.name": "boaw", **tags}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        tags["mlflow.user"] = getuser()
    return Run(client, client.create_run(experiment_id, tags=tags, run_name=name).info)


def _search(
    client: MlflowClient, experiment_id: str, tag: str, value: str
) -> Iterator[mlflow.entities.Run]:
    return all_pages(partial(client.search_runs, [experiment_id], f"tags.`{tag}` = '{value}'"))


def all_pages(search: Callable[..., PagedList[Found]]) -> Iterator[Found]:
    token = None
    while True:
        page = search(page_token=token)
        yield from page
        if not (token := page.token):
            return
