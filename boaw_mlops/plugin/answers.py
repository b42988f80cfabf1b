"""The work of the ``boaw`` evaluator: scoring any model's answers for a table."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.data.evaluation_dataset import EvaluationDataset
from mlflow.models.evaluation import EvaluationResult
from mlflow.models.evaluation.artifacts import CsvEvaluationArtifact

from boaw_mlops.base.records import Array
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.errors import InputError
from boaw_mlops.learning.decision import DECLINED, Decision
from boaw_mlops.learning.scorecard import Scorecard
from boaw_mlops.learning.tasks import Classification, Regression, Task
from boaw_mlops.model.head import Head
from boaw_mlops.model.inputs import as_text, speaker_names
from boaw_mlops.model.tables import target_tables
from boaw_mlops.serving.pyfunc import Pyfunc
from boaw_mlops.tracking.flavor import FLAVOR_NAME
from boaw_mlops.tracking.runs import Run

_SPEAKERS = "speaker_scores"


def score_answers(
    model: Any, dataset: EvaluationDataset, column: str | None, *, classify: bool
) -> Scorecard:
    """Score a pyfunc's answers or, without one, the predictions that the table holds."""
    table, true = dataset.features_data, dataset.labels_data
    named = isinstance(table, pd.DataFrame) and "speaker" in table
    speakers = speaker_names(table["speaker"]) if named else [""] * len(true)
    classes, own, heads = None, None, dict[str, Head]()
    answers = pd.DataFrame(table if model is None else None)
    if model is None:
        if not dataset.has_predictions:
            raise InputError("Give a model, or name the table's column of `predictions`.")
        predicted = dataset.predictions_data
    elif FLAVOR_NAME in getattr(getattr(model, "metadata", None), "flavors", ()):
        # A stored signature may lack `start` and `end`, and may want speakers as text.
        with suppress(NotImplementedError):  # The model is in another process.
            model = Pyfunc(model.get_raw_model())
            heads = model.model.heads
        by_target = target_tables(model.predict(table.assign(speaker=speakers) if named else table))
        target = _target(by_target, column, dataset.targets_name)
        answers, column = by_target[target], column and column.removeprefix(f"{target}.")
        own = heads[target or next(iter(heads))].decision if heads else None
        classes = [name[2:] for name in answers.columns if name.startswith("p_")]
        predicted = _one_column(answers, column, classify)
    else:
        predicted = _one_column(model.predict(table), column, classify)
    if len(predicted) != len(true):
        raise InputError(f"The model gave {len(predicted)} answers for {len(true)} rows.")
    # A declined row has no answer to check. Its target stands in, and is then struck out.
    answered = ~np.isin(np.broadcast_to(answers.get("status", ""), len(true)), DECLINED)
    predicted = predicted if answered.all() else np.where(answered, predicted, true)
    task, targets, outputs = (
        _classes(true, predicted, classes) if classify else _values(true, predicted)
    )
    decision, posteriors = Decision(task=task), outputs
    if own and own.task.kind == task.kind and column in (None, "label", "value"):
        decision = own  # It knows its units, its threshold and the mean training label.
        if classify:
            posteriors = answers.filter(regex="^p_").to_numpy(float, na_value=np.nan)
    units = decision.labelled_units(speakers, targets)
    outputs, posteriors = (
        units.average(np.where(answered[:, None], x, np.nan)) for x in (outputs, posteriors)
    )
    targets, speakers = targets[units.first_rows], [speakers[row] for row in units.first_rows]
    return Scorecard.of(decision, targets, outputs, speakers, posteriors)


def log_result(run_id: str, card: Scorecard, *, with_metrics: bool) -> EvaluationResult:
    client = MlflowClient()
    run = Run(client, client.get_run(run_id).info)
    if with_metrics:
        for name, value in card.metrics().items():
            client.log_metric(run_id, name, value)
    artifacts = {}
    if card.speakers:
        table = pd.DataFrame(card.speaker_columns())
        with run.artifacts() as folder:
            write_csv(table, folder / f"{_SPEAKERS}.csv")
        uri = f"{run.info.artifact_uri}/{_SPEAKERS}.csv"
        artifacts[_SPEAKERS] = CsvEvaluationArtifact(uri, table)
    return EvaluationResult(card.metrics(), artifacts)


def _target(targets: Collection[str], column: str | None, labels: str | None) -> str:
    """Choose the head that `predictions` names, or else the one named as the labels' column."""
    name = column.rpartition(".")[0] if column else labels
    if "" not in targets and name not in targets:
        raise InputError(
            f"The model has the targets {list(targets)}. Give `targets` one of these names, or "
            "name the column to score with `predictions`, such as NAME.label or NAME.value."
        )
    return "" if "" in targets else str(name)


def _one_column(answers: Any, column: str | None, classify: bool) -> Array:
    table = pd.DataFrame(answers)
    wanted = column or ("label" if classify else "value")
    if wanted in table:
        return table[wanted].to_numpy()
    if table.shape[1] == 1:
        return table.iloc[:, 0].to_numpy()
    raise InputError(
        f"The model's answer has the columns {list(table.columns)}, and none is {wanted!r}. "
        "Check `model_type`, or name the column to score with `predictions`."
    )


def _values(true: Array, predicted: Array) -> tuple[Task, Array, Array]:
    targets, outputs = _numbers(true, "target"), _numbers(predicted, "prediction")
    task = Regression(mean=targets.mean(), deviation=targets.std())
    return task, targets, outputs[:, None]


def _classes(true: Array, predicted: Array, classes: list[str] | None) -> tuple[Task, Array, Array]:
    labels, guesses = _labels(true, "target"), _labels(predicted, "prediction")
    if classes is not None and (unknown := set(labels) - set(classes)):
        raise InputError(
            f"The model does not know the labels {sorted(unknown)}. Its classes are {classes}. "
            "Rename these labels, or leave their rows out."
        )
    if classes is None and len(set(labels)) > 1 and set(labels).isdisjoint(guesses):
        raise InputError(
            f"No prediction is one of the labels: the first row has the label {labels[0]!r} and "
            f"the prediction {guesses[0]!r}. Name the classes in the same way in both."
        )
    task = Classification.of([*labels, *guesses, *(classes or ())])
    chosen = task.targets(guesses)[:, None] == np.arange(len(task.classes))
    return task, task.targets(labels), chosen


def _labels(values: Array, role: str) -> list[str]:
    labels = [as_text(value) for value in values]
    if "" in labels:
        raise InputError(
            f"Row {labels.index('')} (counting from 0) has no {role}. Fill it in, or leave it out."
        )
    return labels


def _numbers(values: Array, role: str) -> Array:
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(np.float64)
    if bad := np.flatnonzero(~np.isfinite(numbers)).tolist():
        raise InputError(
            f"Row {bad[0]} (counting from 0) has the {role} {str(values[bad[0]])!r}, which is no "
            'finite number. Correct it, or for classes use model_type="classifier".'
        )
    return numbers
