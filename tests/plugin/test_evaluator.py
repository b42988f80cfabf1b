"""The evaluator, through `mlflow.models.evaluate` and its installed entry point."""

import json
import os
import shutil
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import balanced_accuracy_score

from boaw_mlops import InputError
from boaw_mlops.learning.intervals import score_interval
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.tracking.connection import connect
from tests.support import working_in

_rng = np.random.default_rng(0)
_true = _rng.choice(3, 80, p=[0.6, 0.3, 0.1])
TABLE = pd.DataFrame(
    {
        "audio": [b"RIFF"] * 80,
        "speaker": np.repeat(["=1+1", *"abcdefg"], 10),
        "true": _true,
        "guess": np.where(_rng.random(80) < 0.7, _true, 0),
    }
)


@pytest.fixture(scope="module")
def client(finished, tmp_path_factory):
    """Of a copy of the finished job's store."""
    folder = tmp_path_factory.mktemp("evaluator")
    shutil.copy(finished.folder / "mlflow.db", folder)
    shutil.copytree(finished.folder / "mlruns", folder / "mlruns")
    with working_in(folder), connect() as client:
        yield client


def evaluate(model=None, data=TABLE, **options):
    defaults = {"targets": "true", "model_type": "classifier", "evaluators": "boaw"}
    return mlflow.models.evaluate(model, data, **defaults | options)


def test_static_labels_get_uar_an_interval_and_each_speakers_score(client):
    result = evaluate(data=TABLE.astype({"guess": float}), predictions="guess")

    assert result.metrics["uar"] == pytest.approx(balanced_accuracy_score(TABLE.true, TABLE.guess))
    task = Classification.of("012")
    interval = score_interval(task, _true, np.eye(3)[TABLE.guess], TABLE.speaker.tolist())
    assert (result.metrics["uar_low"], result.metrics["uar_high"]) == interval
    assert client.get_run(result.run_id).data.metrics == result.metrics

    scores = result.artifacts["speaker_scores"].content.set_index("speaker")
    for speaker, rows in TABLE.groupby("speaker"):
        recalls = (rows.true == rows.guess).groupby(rows.true).mean()
        assert scores.uar[speaker] == pytest.approx(recalls.mean())
    logged = mlflow.artifacts.load_text(result.artifacts["speaker_scores"].uri)
    assert logged.splitlines()[1].startswith("'=1+1,10,")


def test_any_function_gets_spearman_and_without_speakers_no_interval(client):
    table = TABLE.drop(columns="speaker")
    result = evaluate(lambda rows: rows.guess.to_numpy() / 2, table, model_type="regressor")
    assert result.metrics["spearman"] == pytest.approx(spearmanr(table.true, table.guess)[0])
    assert "spearman_low" not in result.metrics
    assert not result.artifacts


def test_a_registered_model_gets_its_test_score_linked_to_it(client, finished, manifest):
    rows = pd.read_csv(manifest).query("split == 'test'")
    table = pd.DataFrame(
        {
            "audio": [(manifest.parent / file).read_bytes() for file in rows.file],
            "speaker": [int(name[1:]) for name in rows.speaker],
            "true": rows.label.tolist(),
        }
    )
    search_path = list(sys.path)
    model = mlflow.pyfunc.load_model(finished.summary.model_uri)
    sys.path[:] = search_path
    result = evaluate(model, table)
    assert result.metrics["uar"] == pytest.approx(finished.summary.test)
    assert result.artifacts["speaker_scores"].content.speaker.tolist() == ["6", "7"]
    assert len(client.get_metric_history(result.run_id, "uar")) == 1
    linked = {m.key: m.value for m in client.get_logged_model(model.model_id).metrics}
    assert linked["uar"] == result.metrics["uar"]

    with pytest.raises(InputError, match=r"does not know the labels \['Calm'\]"):
        evaluate(model, table.replace({"true": {"calm": "Calm"}}))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (None, {}, "column of `predictions`"),
        (lambda rows: np.eye(3)[rows.guess], {}, "none is 'label'"),
        (lambda rows: rows.speaker, {}, "No prediction is one of the labels"),
        (lambda rows: rows.guess[:5], {}, "5 answers for 80 rows"),
        (lambda rows: rows.guess.where(rows.index != 3), {}, "Row 3 .* has no prediction"),
        (lambda rows: rows.speaker, {"model_type": "regressor"}, "no finite number"),
    ],
)
def test_answers_that_cannot_be_scored_are_refused(client, model, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(model, **options)


@pytest.mark.parametrize(
    ("evaluators", "joins"), [(None, False), ("default", False), (["default", "boaw"], True)]
)
def test_it_takes_part_only_when_named(client, evaluators, joins):
    result = evaluate(predictions="guess", model_type="regressor", evaluators=evaluators)
    assert "mean_absolute_error" in result.metrics
    assert ("spearman" in result.metrics) == joins


def test_it_costs_other_users_of_mlflow_nothing():
    code = """
import json, os, sys
import mlflow
ours = lambda: sorted(m for m in sys.modules if m.startswith(("boaw_mlops", "numba", "optuna")))
on_import = ours()
del os.environ["MLFLOW_DISABLE_TELEMETRY"]
names = mlflow.models.list_evaluators()
on_listing, untouched = ours(), "MLFLOW_DISABLE_TELEMETRY" not in os.environ
import boaw_mlops.tracking.connection
print(json.dumps([on_import, names, on_listing, untouched, os.environ["MLFLOW_DISABLE_TELEMETRY"]]))
"""
    environment = os.environ | {"DO_NOT_TRACK": "true"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    on_import, names, on_listing, untouched, on_use = json.loads(output)
    assert on_import == []
    assert "boaw" in names
    assert on_listing == ["boaw_mlops", "boaw_mlops.plugin", "boaw_mlops.plugin.evaluator"]
    assert (untouched, on_use) == (True, "true")
