"""The `boaw` command, as a real process."""

import io
import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import boaw_mlops
from boaw_mlops.cli import app
from boaw_mlops.corpus.settings import DataSettings
from tests.cli.sabotage import Boaw
from tests.support import logged_table, working_in


def boaw(*arguments):
    return subprocess.CompletedProcess(arguments, *Boaw(list(map(str, arguments))).wait())


def test_the_demo_prints_one_json_object_and_then_a_table(workspace):
    done = boaw("demo", "--json")
    result = json.loads(done.stdout)
    assert "synthetic" in done.stderr
    assert (result["model_uri"], result["metric"]) == ("models:/synthetic-demo/1", "uar")
    assert result["test"] > 0.6
    assert set(result["streams"]["boaw"]["params"]) == {"N", "C"}
    assert len(result["streams"]["boaw"]["member_test"]) == 3
    assert {"mlflow.db", "optuna.db"} <= {path.name for path in workspace.iterdir()}

    rows = pd.read_csv(workspace / "boaw-demo/manifest.csv")
    test = rows[rows["split"] == "test"]
    aside = f"{len(test)} clips of {test['speaker'].nunique()} speakers"
    assert f"Found {len(rows)} clips" in done.stderr
    assert f"Set aside for the test: {aside} ('{min(test['speaker'])}'" in done.stderr
    assert re.findall(r"^Step (\d) of 5", done.stderr, re.MULTILINE) == list("12345")

    again = boaw("demo")
    table = again.stdout
    assert "Step" not in again.stderr
    assert f"quote is a UAR of {result['test']:.1%} in the test split ({aside})" in table
    assert "It is the champion" in table
    assert "boaw predict models:/synthetic-demo/1" in table
    assert "boaw ui" in table
    assert "boaw serve models:/synthetic-demo/1" in table


def test_check_reads_a_folder_by_pattern_and_tells_of_the_test_fifth(manifest, workspace):
    done = boaw(
        "check", manifest.parent / "audio", "--pattern", "{speaker}_{label}_*.wav", "--json"
    )
    audit = json.loads(done.stdout)
    assert audit["labels"] == {"calm": 24, "excited": 24, "tired": 24}
    assert audit["splits"] == {"train": 54, "test": 18}
    assert "test" in done.stderr

    shown = boaw("cache").stdout
    assert " files" in shown
    assert "Limit: 10 GB" in shown
    assert boaw("cache", "--clear").stdout.endswith("0.0 MB\n")


def test_check_previews_the_split_of_a_run_with_the_same_options(manifest, workspace):
    data = [str(manifest.parent / "audio"), "--pattern", "{speaker}_{label}_*.wav"]
    options = ["--preset", "quick", "--outer-folds", "2", "--speaker-scaling", "--json"]
    result = CliRunner().invoke(app, ["check", *data, *options])
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["splits"] == {"train": 72}


@pytest.mark.parametrize("command", ["run", "codebook"])
def test_the_experiment_has_its_flag(command, manifest, workspace):
    result = CliRunner().invoke(app, [command, str(manifest), "--experiment", " "])
    assert "cannot name an experiment" in str(result.exception)


def test_a_write_that_fails_names_its_file(workspace):
    code = """
import resource, sys
from pathlib import Path
from boaw_mlops import cli
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
cli.app = lambda: Path("report.html").write_bytes(bytes(100_000))
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "File too large, while writing report.html" in done.stderr


def test_predict_prints_the_evaluations_answers(finished, manifest):
    with working_in(finished.folder):
        expected = logged_table(finished.summary, "predictions.csv").set_index("file")
        done = boaw("predict", "models:/tiny@champion", manifest)
    answers = pd.read_csv(io.StringIO(done.stdout), index_col="file")
    assert list(answers) == ["label", "p_calm", "p_excited", "p_tired", "status"]
    pd.testing.assert_frame_equal(answers.loc[expected.index], expected[list(answers)], atol=1e-5)


def test_predict_tells_segments_apart(finished, manifest, workspace):
    clip = manifest.parent / "audio/s7_calm_0.wav"
    (workspace / "cuts.csv").write_text(f"file,start,end\n{clip},0.4,\n{clip},0,0.4\n")
    answers = boaw_mlops.predict(finished.model, "cuts.csv")
    assert answers[["start", "end"]].fillna(-1).to_numpy().tolist() == [[0.4, -1], [0, 0.4]]
    assert answers["p_calm"].nunique() == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "nowhere.csv"], "nowhere.csv"),
        (["check", "x.csv", "--set", "fold=3"], "fold = 3: no such setting"),
        (["predict", "model:/tiny/1", "AUDIO"], "Cannot find 'model:/tiny/1'"),
        (["predict", "models:/tiny/1", "AUDIO", "--cluster-speakers"], "without --speaker-scaling"),
        (["predict", "models:/tiny/9", "AUDIO"], "Cannot find 'models:/tiny/9'"),
    ],
)
def test_bad_input_gets_status_2_and_the_cause(finished, manifest, arguments, cause):
    with working_in(finished.folder):
        done = boaw(*(manifest if argument == "AUDIO" else argument for argument in arguments))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def python(code, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_DISABLE_TELEMETRY"}
    return subprocess.check_output(
        [sys.executable, "-c", code], env=environment | variables, text=True
    )


def test_every_data_setting_has_its_flag():
    flags = {f"--{name.replace('_', '-')}" for name in DataSettings.model_fields}
    assert flags <= set(boaw("check", "--help").stdout.split())


def test_help_imports_no_heavy_library():
    modules = python("import sys, boaw_mlops.cli; print(*sys.modules)").split()
    assert not {"numpy", "pandas", "mlflow", "pydantic"} & set(modules)


def test_telemetry_is_off_unless_the_user_turns_it_on():
    code = "import os, boaw_mlops; print(os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    assert python(code) == "true\n"
    assert python(code, MLFLOW_DISABLE_TELEMETRY="false") == "false\n"
