"""A model of several feature tables, from training to serving."""

import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.cli import models
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.tracking.connection import download
from boaw_mlops.tracking.flavor import load_pyfunc
from tests.serving.client import ROUTES, InProcess, assert_same
from tests.support import BOAW_ONLY, logged_table, rewrite, tiny, working_in

STREAMS = {
    "streams.boaw": False,
    "streams.mine": {"encoder": "summary", "C": 1, "frontend": {"kind": "table", "path": "a.csv"}},
    "streams.my_frames": {
        "encoder": "boaw",
        "N": 8,
        "a": 1,
        "C": 1,
        "members": 1,
        "frontend": {"kind": "table", "path": "b.parquet", "frames": True},
    },
}
TABLES = {"mine": "a.csv", "my_frames": "b.parquet"}
FLAGS = [f"--features={name}={path}" for name, path in TABLES.items()]


@pytest.fixture(scope="module")
def job(manifest, tmp_path_factory):
    """Each table of integers tells one class from the rest, so the model needs both."""
    rng = np.random.default_rng(0)
    with working_in(tmp_path_factory.mktemp("tables")) as folder:
        rows = pd.read_csv(rewrite(manifest, folder / "m.csv"))

        def table(label, repeats):
            each = rows.loc[rows.index.repeat(repeats)]
            values = rng.integers(10, size=(len(each), 2)) + 30 * (each[["label"]] == label).values
            return pd.DataFrame(values, each["file"], ["x", "y"])

        vectors, frames = table("calm", 1), table("tired", 5)
        vectors.to_csv("a.csv")
        frames.reset_index().to_parquet("b.parquet")
        summary = boaw_mlops.run("m.csv", tiny(BOAW_ONLY, STREAMS), name="tables")
        evaluated = logged_table(summary, "predictions.csv")
        (folder / "model").mkdir()
        files = evaluated["file"]
        yield SimpleNamespace(
            summary=summary,
            model=download(summary.model_uri, folder / "model"),
            files=files,
            answers=evaluated[["label", "p_calm", "p_excited", "p_tired", "status"]],
            columns={
                "features_mine": [vectors.loc[file].tolist() for file in files],
                "features_my_frames": [frames.loc[file].values.tolist() for file in files],
            },
        )


def of_test_rows(job, answers):
    return answers.set_index("file").loc[job.files]


def test_each_stream_is_predicted_from_its_own_table(job):
    answers = boaw_mlops.predict(job.model, "m.csv", features=TABLES)
    assert_same(of_test_rows(job, answers), job.answers)
    printed = CliRunner().invoke(models.app, ["predict", str(job.model), "m.csv", *FLAGS]).stdout
    assert_same(pd.read_csv(io.StringIO(printed)), answers)


@pytest.mark.parametrize("features", [None, "a.csv", {"mine": "a.csv"}, ["a.csv", "b.parquet"]])
def test_no_table_is_used_for_anothers_stream(job, features):
    with pytest.raises(InputError, match=r"--features (mine|NAME)=TABLE"):
        boaw_mlops.predict(job.model, "m.csv", features=features)


def test_evaluating_takes_a_table_for_each_stream(job):
    result = boaw_mlops.evaluate(job.summary.model_uri, "m.csv", features=TABLES)
    assert result.score == job.summary.test > 2 / 3
    command = ["evaluate", job.summary.model_uri, "m.csv", "--json", *FLAGS]
    assert json.loads(CliRunner().invoke(models.app, command).stdout)["score"] == result.score


@pytest.mark.parametrize("route", [route for route in ROUTES if route != "csv"])
def test_integer_features_are_served_each_in_its_column(job, route):
    audio = [Path(file).read_bytes() for file in job.files]
    client = InProcess(model=load_pyfunc(job.model))
    assert_same(client.predict(audio, route, **job.columns), job.answers)


@pytest.mark.parametrize("cell", ["12", {"1": 0, "2": 0}, [[1, 2], [3, 4]], [1, None], [1, 1e99]])
def test_features_that_are_no_list_of_numbers_are_refused(job, cell):
    features = {"mine": [cell], "my_frames": [[[1, 2]]]}
    with pytest.raises(InputError, match=r"Row 0 .* 'mine' must be a list of finite numbers"):
        boaw_mlops.load_model(job.model).predict(job.files[:1], features=features)


def test_streams_share_a_request_column_only_if_they_share_the_table(job, tmp_path):
    def columns(name, **frontends):
        model = boaw_mlops.load_model(job.model)
        model = model.model_copy(update={"frontends": model.frontends | frontends})
        boaw_mlops.save_model(model, tmp_path / name, standalone=False)
        return load_pyfunc(tmp_path / name).metadata.get_input_schema().required_input_names()

    frames = FeatureTable(path="b.parquet", frames=True)
    named = frames.model_copy(update={"name": "frames"})
    assert columns("named", my_frames=named) == ["audio", "features", "frames"]
    assert columns("shared", mine=frames, my_frames=frames) == ["audio", "features"]
