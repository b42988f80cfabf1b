"""The registry step: package a run's ensemble, check it, and make it a model version."""

import re
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, LoggedModelStatus, Metric
from mlflow.entities.model_registry import ModelVersion

from boaw_mlops.errors import InputError
from boaw_mlops.locks import exclusive
from boaw_mlops.model.predictor import Model
from boaw_mlops.model.storage import read_model, write_model
from boaw_mlops.records import digest
from boaw_mlops.summary import Summary
from boaw_mlops.tracking.connection import looking_up
from boaw_mlops.tracking.flavor import save_model
from boaw_mlops.tracking.journal import TRAINING_AUDIO
from boaw_mlops.tracking.markdown import describe_version
from boaw_mlops.tracking.probes import Probes
from boaw_mlops.tracking.runs import Run, allow_existing

CHAMPION = "champion"
CHALLENGER = "challenger"
_ENSEMBLE = "ensemble"
_ALIASED = "boaw.aliased"
_REGISTERED_AS = "boaw.registered_as"


def default_name(data: Path) -> str:
    """Name a model after its corpus's folder."""
    folder = data.resolve() if data.is_dir() else data.resolve().parent
    return re.sub(r"\W+", "-", folder.name)[:100].strip("-") or "boaw"


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w([\w -]{0,98}\w)?", name):
        raise InputError(
            f"The name {name!r} cannot be used in MLflow's model URIs. Use up to 100 letters, "
            "digits and underscores, with hyphens or spaces between them."
        )


def check_alias(alias: str) -> None:
    if not re.fullmatch(r"[\w-]+", alias, re.ASCII) or re.fullmatch(r"(?i)latest|v\d+", alias):
        raise InputError(
            f"MLflow does not allow the alias {alias!r}. Use letters, digits, hyphens and "
            "underscores, but neither 'latest' nor a version such as 'v1'."
        )


def write_ensemble(model: Model, probes: Probes, summary: Summary, folder: Path) -> None:
    """Write, among a run's artifacts, all that `register_run` needs."""
    write_model(model.bundled(), folder / _ENSEMBLE)
    (folder / _ENSEMBLE / "probes.json").write_text(probes.model_dump_json(), encoding="utf-8")
    (folder / "summary.json").write_text(summary.to_json(), encoding="utf-8")


def read_summary(run: Run) -> Summary:
    with TemporaryDirectory() as scratch:
        return Summary.model_validate_json(_fetch(run, "summary.json", scratch).read_bytes())


def name_lock(name: str) -> AbstractContextManager[None]:
    """Guard a name's versions and aliases, or two runs could each find no champion."""
    return exclusive(digest("registry", name))


def register_run(client: MlflowClient, run_id: str, name: str, alias: str | None = None) -> str:
    """Give the URI of the run's version of `name`, which is made unless it exists."""
    with looking_up(f"the run {run_id!r}"):
        run = Run(client, client.get_run(run_id).info)
    with name_lock(name):
        versions = client.search_model_versions(f"run_id = '{run.id}'")
        version = next((v for v in versions if v.name == name), None) or _create(run, name)
        if alias or _ALIASED not in version.tags:
            champion = client.get_registered_model(name).aliases.get(CHAMPION, version.version)
            automatic = CHAMPION if str(champion) == str(version.version) else CHALLENGER
            client.set_registered_model_alias(name, alias or automatic, version.version)
            # Set last, so that a repeated command finishes an interrupted one but moves no alias.
            client.set_model_version_tag(name, version.version, _ALIASED, "true")
    return f"models:/{name}/{version.version}"


def _fetch(run: Run, artifact: str, scratch: str) -> Path:
    if artifact not in {file.path for file in run.client.list_artifacts(run.id)}:
        raise InputError(
            f"Run {run.id} holds no ensemble. Give the ID that a finished `boaw run` printed."
        )
    return Path(run.client.download_artifacts(run.id, artifact, scratch))


def _create(run: Run, name: str) -> ModelVersion:
    """Create the version only once its files are checked and wholly uploaded."""
    client, summary = run.client, read_summary(run)
    with TemporaryDirectory() as scratch:
        source = _fetch(run, _ENSEMBLE, scratch)
        model, package = read_model(source), Path(scratch, "model")
        model_id = _logged_model(run, name)
        description = mlflow.models.Model(run_id=run.id, model_id=model_id, model_uuid=model_id)
        save_model(model, package, mlflow_model=description)
        _fetch(run, TRAINING_AUDIO, str(package))
        Probes.model_validate_json((source / "probes.json").read_bytes()).verify(package)
        client.log_model_artifacts(model_id, str(package))
    client.finalize_logged_model(model_id, LoggedModelStatus.READY)

    logged = client.get_run(run.id)
    scores = {k: v for k, v in logged.data.metrics.items() if k.startswith(("cv_", "test_"))}
    stamp = run.info.start_time
    client.log_batch(run.id, [Metric(k, v, stamp, 0, model_id=model_id) for k, v in scores.items()])
    tags = {"boaw.data_digest": logged.data.tags["boaw.data_digest"]}
    if model.licence_notes:
        tags["boaw.licence"] = " ".join(model.licence_notes)
    with allow_existing():
        client.create_registered_model(name)
    text = describe_version(model, summary, logged)
    return client.create_model_version(
        name, f"models:/{model_id}", run.id, tags, description=text, model_id=model_id
    )


def _logged_model(run: Run, name: str) -> str:
    """Give the ID of the run's logged model for `name`, reusing an interrupted attempt's."""
    client, experiment = run.client, run.info.experiment_id
    earlier = client.search_logged_models([experiment], f"source_run_id = '{run.id}'")
    model = next((m for m in earlier if m.tags.get(_REGISTERED_AS) == name), None)
    model = model or client.create_logged_model(experiment, "model", run.id, {_REGISTERED_AS: name})
    outputs = client.get_run(run.id).outputs
    if not outputs or model.model_id not in {output.model_id for output in outputs.model_outputs}:
        client.log_outputs(run.id, [LoggedModelOutput(model.model_id, step=0)])
    return str(model.model_id)
