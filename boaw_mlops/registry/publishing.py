"""The registry step: package a run's ensemble, check it, and make it a model version."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import mlflow
from mlflow import MlflowClient, get_registry_uri
from mlflow.entities import LoggedModelOutput, LoggedModelStatus, Metric
from mlflow.entities.model_registry import ModelVersion
from mlflow.utils.validation import MAX_EXPERIMENT_NAME_LENGTH
from pydantic import TypeAdapter

from boaw_mlops.base.display import safe_prefixes
from boaw_mlops.corpus.data import Data, title
from boaw_mlops.errors import InputError
from boaw_mlops.model.model import Model
from boaw_mlops.model.storage import read_model, write_model
from boaw_mlops.registry.probes import Probes
from boaw_mlops.tracking.connection import connect, files_of, lock, looking_up, missing_files
from boaw_mlops.tracking.flavor import save_model
from boaw_mlops.tracking.loading import TRAINING_AUDIO
from boaw_mlops.tracking.markdown import LONGEST_TEXT, describe_version
from boaw_mlops.tracking.runs import Run, all_pages, allow_existing
from boaw_mlops.training.summary import Summary

CHAMPION = "champion"
CHALLENGER = "challenger"
TRAINED = "boaw.trained"
DATA_DIGEST, ALIASED, LICENCE = "boaw.data_digest", "boaw.aliased", "boaw.licence"
_LONGEST_IN_UNITY_CATALOG = 1000
_ENSEMBLE = "ensemble"
_SUMMARY = "summary.json"
_REGISTERED_AS = "boaw.registered_as"

_Ensemble = Callable[[], tuple[Model, Probes]]
"""Downloads a run's ensemble when it is first needed."""


def job_names(data: Data, name: str | None, experiment: str | None) -> tuple[str, str]:
    """Check the model's and the experiment's name. By default, both are the corpus's folder."""
    name = title(data) if name is None else name
    check_name(name)
    experiment = name if experiment is None else experiment
    if not experiment.strip() or len(experiment) > MAX_EXPERIMENT_NAME_LENGTH:
        limit = f"1 to {MAX_EXPERIMENT_NAME_LENGTH} characters"
        raise InputError(f"{experiment!r} cannot name an experiment. Use {limit}.")
    return name, experiment


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w([\w .-]{0,253}\w)?", name):
        raise InputError(
            f"The name {name!r} cannot be used in MLflow's model URIs. Use up to 255 letters, "
            "digits and underscores, with hyphens, dots or spaces between them. The experiment "
            "can have another name, such as a path: give it with --experiment."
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
    (folder / _SUMMARY).write_text(summary.to_json(), encoding="utf-8")


def holds_ensemble(run: Run) -> bool:
    return run.holds(_ENSEMBLE, _SUMMARY, TRAINING_AUDIO)


def read_summary(run: Run) -> Summary:
    with TemporaryDirectory() as scratch:
        return TypeAdapter(Summary).validate_json(_fetch(run, _SUMMARY, scratch).read_bytes())


def name_lock(name: str) -> AbstractContextManager[None]:
    """Guard a name's versions and aliases, or two runs could each find no champion."""
    return lock(f"registry/{name}")


def register(run_id: str, name: str, alias: str | None = None) -> str:
    """Check a run's ensemble against its evaluation, register it, and give its model URI.

    Without `alias`, a name's first version becomes ``champion``, and later ones ``challenger``.
    """
    check_name(name)
    if alias is not None:
        check_alias(alias)
    with connect() as client:
        return register_run(client, run_id, name, alias)


def register_run(client: MlflowClient, run_id: str, name: str, alias: str | None = None) -> str:
    """Give the URI of the run's version of `name`, which is made unless it exists."""
    with looking_up(f"the run {run_id!r}"):
        run = Run(client, client.get_run(run_id).info)
    with name_lock(name), TemporaryDirectory() as scratch:
        ensemble = cache(partial(_read_ensemble, run, scratch))
        model_id = _logged_model(run, name, ensemble)
        version = _version_of(run, name) or _create(run, name, model_id, ensemble)
        if alias or not has_tag(version, ALIASED):
            champion = client.get_registered_model(name).aliases.get(CHAMPION, version.version)
            automatic = CHAMPION if str(champion) == str(version.version) else CHALLENGER
            client.set_registered_model_alias(name, alias or automatic, version.version)
            # Set last, so that a repeated command finishes an interrupted one but moves no alias.
            client.set_model_version_tag(name, version.version, *tag(ALIASED, "true"))
    return f"models:/{name}/{version.version}"


def _read_ensemble(run: Run, scratch: str) -> tuple[Model, Probes]:
    folder = _fetch(run, _ENSEMBLE, scratch)
    return read_model(folder), Probes.model_validate_json((folder / "probes.json").read_bytes())


def _fetch(run: Run, artifact: str, scratch: str) -> Path:
    if not run.holds(artifact):
        if TRAINED in run.client.get_run(run.id).data.tags:
            raise missing_files(f"the run {run.id}", run.info.artifact_uri)
        raise InputError(
            f"Run {run.id} holds no ensemble. Give the ID that a finished `boaw run` printed."
        )
    return Path(run.client.download_artifacts(run.id, artifact, scratch))


def _version_of(run: Run, name: str) -> ModelVersion | None:
    """Unity Catalog searches by name alone, and leaves the tags out of what it finds."""
    search = partial(run.client.search_model_versions, f"name = '{name}'")
    number = next((v.version for v in all_pages(search) if v.run_id == run.id), None)
    return None if number is None else run.client.get_model_version(name, number)


def _create(run: Run, name: str, model_id: str, ensemble: _Ensemble) -> ModelVersion:
    client, summary, (model, _) = run.client, read_summary(run), ensemble()
    logged = client.get_run(run.id)
    prefixes = safe_prefixes(model.heads).values() if len(model.heads) > 1 else [""]
    starts = tuple(prefix + case for prefix in prefixes for case in ("cv_", "test_"))
    scores = {k: v for k, v in logged.data.metrics.items() if k.startswith(starts)}
    stamp = run.info.start_time
    client.log_batch(run.id, [Metric(k, v, stamp, 0, model_id=model_id) for k, v in scores.items()])
    tags = [tag(DATA_DIGEST, logged.data.tags["boaw.data_digest"])]
    if model.licence_notes:
        tags.append(tag(LICENCE, *model.licence_notes))
    with allow_existing():
        client.create_registered_model(name)
    text = describe_version(client, model, summary, logged)
    return client.create_model_version(
        name, f"models:/{model_id}", run.id, dict(tags), description=text, model_id=model_id
    )


def _logged_model(run: Run, name: str, ensemble: _Ensemble) -> str:
    """Give the ID of the run's model for `name`, once its files are checked and wholly uploaded.

    That of an interrupted attempt is finished, and one that has lost its files gets them back.
    """
    client, experiment = run.client, run.info.experiment_id
    earlier = client.search_logged_models([experiment], f"source_run_id = '{run.id}'")
    logged = next((m for m in earlier if m.tags.get(_REGISTERED_AS) == name), None)
    if logged and logged.status == LoggedModelStatus.READY and _has_files(logged.model_id):
        return str(logged.model_id)
    with TemporaryDirectory() as scratch:
        (model, probes), package = ensemble(), Path(scratch, "model")
        tags = {_REGISTERED_AS: name}
        model_id = (
            logged or client.create_logged_model(experiment, "model", run.id, tags)
        ).model_id
        outputs = client.get_run(run.id).outputs
        if not outputs or model_id not in {output.model_id for output in outputs.model_outputs}:
            client.log_outputs(run.id, [LoggedModelOutput(model_id, step=0)])
        description = mlflow.models.Model(run_id=run.id, model_id=model_id, model_uuid=model_id)
        save_model(model, package, mlflow_model=description)
        _fetch(run, TRAINING_AUDIO, str(package))
        probes.verify(model, package)
        files_of(f"models:/{model_id}").log_artifacts(str(package))
    client.finalize_logged_model(model_id, LoggedModelStatus.READY)
    return str(model_id)


def _has_files(model_id: str) -> bool:
    files = (
        f for top in (None, "data") for f in files_of(f"models:/{model_id}").list_artifacts(top)
    )
    return {"MLmodel", "code", "data/model.json", "data/arrays.npz"} <= {f.path for f in files}


def tag(name: str, *sentences: str) -> tuple[str, str]:
    """Give a version's tag and its value. Unity Catalog refuses dots, and long values."""
    uri, text = get_registry_uri(), " ".join(sentences)
    if uri == "databricks-uc" or urlsplit(uri).scheme in ("databricks-uc", "uc"):
        return name.replace(".", "_"), text[:_LONGEST_IN_UNITY_CATALOG].strip()
    return name, text[:LONGEST_TEXT]


def has_tag(version: ModelVersion, name: str) -> bool:
    return tag(name)[0] in version.tags
