"""Registered model versions: what they were trained on, their evaluations and their promotion."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import mlflow
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Dataset, LoggedModelInput, Metric
from mlflow.store.artifact.utils.models import get_model_name_and_version

from boaw_mlops.base.display import MEASURES, safe_prefixes
from boaw_mlops.base.records import digest
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.audit.training_audio import TrainingAudio
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.learning.scorecard import Scorecard
from boaw_mlops.registry.publishing import (
    CHALLENGER,
    CHAMPION,
    DATA_DIGEST,
    has_tag,
    name_lock,
    tag,
)
from boaw_mlops.tracking.connection import looking_up, missing_files
from boaw_mlops.tracking.loading import TRAINING_AUDIO
from boaw_mlops.tracking.markdown import describe_rows
from boaw_mlops.tracking.predictions import write_answers
from boaw_mlops.tracking.run_tree import (
    TRAINING_SPEAKERS,
    lent_audio,
    log_dataset,
    read_data_tags,
)
from boaw_mlops.tracking.runs import NOTE, Run, find_or_create_run
from boaw_mlops.training.results import Predictions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Version:
    """A model version, with the run that trained it."""

    client: MlflowClient
    name: str
    number: str
    model_id: str
    origin: mlflow.entities.Run

    @classmethod
    def find(cls, client: MlflowClient, uri: str) -> Self:
        if not uri.startswith("models:/") or not {"/", "@"} & set(uri.removeprefix("models:/")):
            raise InputError(
                f"{uri!r} is not a registered model version. Give a URI such as models:/NAME/1 "
                "or models:/NAME@champion. `boaw register` makes one from a run."
            )
        with looking_up(repr(uri)):
            version = client.get_model_version(*get_model_name_and_version(client, uri))
        files = client.list_artifacts(version.run_id) if version.run_id else []
        if not files and has_tag(version, DATA_DIGEST):
            raise missing_files(uri, client.get_run(str(version.run_id)).info.artifact_uri)
        if TRAINING_AUDIO not in {file.path for file in files}:
            raise InputError(
                f"{uri} was not registered by `boaw run` or `boaw register`, so its training audio "
                "is not known and cannot be left out. To score it on rows that you choose, use "
                'mlflow.models.evaluate(..., evaluators="boaw").'
            )
        # A version that was copied from another name has that version as its source.
        model_id = mlflow.models.Model.load(f"models:/{version.name}/{version.version}").model_id
        origin = client.get_run(str(version.run_id))
        return cls(client, version.name, str(version.version), str(model_id), origin)

    @property
    def uri(self) -> str:
        """Names the number, since an alias may move at any time."""
        return f"models:/{self.name}/{self.number}"

    @property
    def data_paths(self) -> list[Path]:
        try:
            paths = read_data_tags(self.origin.data.tags)
        except json.JSONDecodeError:
            raise InputError(f"MLflow has cut the list of {self.uri}'s data short.") from None
        if paths is None:
            return [Path(json.loads(dataset_of(self.origin).source)["uri"])]
        if None in paths:
            raise InputError(f"{self.uri} was trained on a DataFrame, which is not kept.")
        return [Path(str(path)) for path in paths]

    def settings(self) -> Settings:
        return Settings.model_validate_json(self.artifact("settings.json"))

    def training_audio(self) -> TrainingAudio:
        """Give all audio that the model learnt from, with that behind any borrowed codebooks."""
        own = TrainingAudio.model_validate_json(self.artifact(TRAINING_AUDIO))
        if not own.spans and (lender := self.origin.data.tags.get("boaw.borrowed_from")):
            try:  # A record without spans is from 0.1.0, which left the lender's out of it.
                return own | lent_audio(lender)
            except BoawError:
                log.warning(
                    "Cannot find %s, so its audio is not left out for %s.", lender, self.uri
                )
        return own

    def training_speakers(self) -> set[str]:
        return set(json.loads(self.artifact(TRAINING_SPEAKERS)))

    def artifact(self, name: str) -> bytes:
        with TemporaryDirectory() as scratch:
            path = self.client.download_artifacts(self.origin.info.run_id, name, scratch)
            return Path(path).read_bytes()

    def run(self, key: str, name: str, kind: str) -> Run:
        """Find or create a run in the experiment that this version came from."""
        experiment = self.client.get_experiment(self.origin.info.experiment_id)
        return find_or_create_run(self.client, experiment.name, key, name, kind)


def dataset_of(run: mlflow.entities.Run) -> Dataset:
    assert run.inputs is not None
    return run.inputs.dataset_inputs[0].dataset


def champion_and_challenger(client: MlflowClient, name: str) -> tuple[Version, Version]:
    """Give the champion and the challenger."""
    aliases = aliases_of(client, name)
    if CHALLENGER not in aliases:
        raise InputError(
            f"{name!r} has no challenger. `boaw run` makes one each time that it trains a new "
            "version under this name."
        )
    if CHAMPION not in aliases:
        raise InputError(
            f"{name!r} has no champion to compare with. Make one with: "
            f"boaw register RUN_ID --name {name!r} --alias champion"
        )
    if aliases[CHAMPION] == aliases[CHALLENGER]:
        raise InputError(f"{name!r}'s challenger, version {aliases[CHAMPION]}, is the champion.")
    return (
        Version.find(client, f"models:/{name}/{aliases[CHAMPION]}"),
        Version.find(client, f"models:/{name}/{aliases[CHALLENGER]}"),
    )


def make_champion(challenger: Version, champion: Version) -> None:
    """Make the challenger the champion, unless someone has named another one meanwhile."""
    client, name = challenger.client, challenger.name
    with name_lock(name):
        aliases = aliases_of(client, name)
        if aliases.get(CHAMPION) != champion.number:
            raise BoawError(f"The champion of {name!r} changed during the comparison. Repeat it.")
        client.set_registered_model_alias(name, CHAMPION, challenger.number)
        if aliases.get(CHALLENGER) == challenger.number:
            client.delete_registered_model_alias(name, CHALLENGER)


def aliases_of(client: MlflowClient, name: str) -> dict[str, str]:
    with looking_up(f"the registered model {name!r}"):
        aliases = client.get_registered_model(name).aliases
    return {alias: str(number) for alias, number in aliases.items()}


def log_evaluation(
    version: Version,
    rows: Corpus,
    predictions: Mapping[str, Predictions],
    cards: Mapping[str, Scorecard],
) -> str:
    """Log a score against a version, and give the run's ID. The same score gives the same run."""
    client, files = version.client, [utterance.file for utterance in rows.utterances]
    key = digest(version.uri, version.model_id, rows.source, rows.digest, files, dict(cards))
    run = version.run(key, f"evaluation: {version.name} v{version.number}", "evaluation")
    if run.was_finished and run.holds("predictions.csv"):
        return run.id
    per_speaker = any(own.decision.per_speaker for own in predictions.values())
    suffix, prefixes = ", by speaker" * per_speaker, safe_prefixes(cards)
    shown = (
        f"{prefixes[target]}{MEASURES[key].title}: {MEASURES[key].show(card.measures[key])}"
        for target, card in cards.items()
        for key in (card.metric, "pearson")
        if key in card.measures
    )
    with run.active():
        log_rows(run, rows, [version], f"{', '.join(shown)}{suffix}.")
        run.log({"model": version.uri, "utterances": len(rows)})
        dataset = dataset_of(client.get_run(run.id))
        links = (version.model_id, dataset.name, dataset.digest)
        stamp = run.info.start_time
        metrics = [
            Metric(f"{prefixes[target]}eval_{key}", value, stamp, 0, *links)
            for target, card in cards.items()
            for key, value in card.metrics().items()
        ]
        client.log_batch(run.id, metrics)
        with run.artifacts() as folder:
            write_answers(predictions, folder)
            for target, card in cards.items():
                if card.speakers:
                    path = folder / f"{prefixes[target]}speaker_scores.csv"
                    write_csv(pd.DataFrame(card.speaker_columns()), path)
        scores = ", ".join(f"{prefixes[t]}{c.metric} {c.score:.4f}" for t, c in cards.items())
        score = f"{scores} on {len(rows)} rows of {dataset.name}{suffix}"
        name = f"boaw.evaluation.{dataset.digest[:8]}" + ".per_speaker" * per_speaker
        name, text = tag(name, f"{score} (run {run.id}).", *rows.warnings)
        client.set_model_version_tag(version.name, version.number, name, text)
    return run.id


def log_rows(run: Run, rows: Corpus, versions: Sequence[Version], result: str = "") -> None:
    """Log which rows and models a run scored, and what was left out."""
    headline = f"{result} {len(rows)} rows were scored.".lstrip()
    run.log(tags={NOTE: describe_rows(headline, rows.warnings)})
    log_dataset(run, rows, "evaluation")
    run.client.log_inputs(run.id, models=[LoggedModelInput(v.model_id) for v in versions])
    with run.artifacts() as folder:
        (folder / "rows.txt").write_text("\n".join([*rows.warnings, ""]), encoding="utf-8")
