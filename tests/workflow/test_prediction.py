"""What a prediction from a model folder imports, which is most of what it costs."""

import subprocess
import sys

import pytest

import boaw_mlops

UNNEEDED = {"librosa", "matplotlib", "mlflow", "optuna", "sklearn", "sqlalchemy", "torch", "tqdm"}
PROGRAMS = {
    "command": "from boaw_mlops.cli import main; main()",
    "predict": "boaw_mlops.predict(*sys.argv[2:])",
    "load_model": "boaw_mlops.load_model(sys.argv[2]).predict(sys.argv[3])",
}
# A stopped clock, or a busy machine would earn a progress bar.
PRELUDE = """
import atexit, sys, time, boaw_mlops
time.monotonic = lambda: 0
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
"""


def imported(program, model, manifest):
    clip = min(manifest.parent.rglob("*.wav"))
    command = [sys.executable, "-c", PRELUDE + PROGRAMS[program], "predict", model, clip]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.usefixtures("workspace")
def test_a_folder_needs_no_library_for_tracking_or_training(program, finished, manifest):
    modules = imported(program, finished.model, manifest)
    assert "boaw_mlops.model.model" in modules
    assert not modules & UNNEEDED


def test_a_model_without_boaw_needs_no_numba(manifest, workspace):
    summary = boaw_mlops.run(
        manifest, boaw_mlops.load_settings("quick", changes={"streams.boaw": False})
    )
    boaw_mlops.save_model(boaw_mlops.load_model(summary.model_uri), "model", standalone=False)
    assert not imported("command", "model", manifest) & {"numba", *UNNEEDED}
