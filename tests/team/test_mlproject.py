import shutil
import subprocess

import pytest
from mlflow import MlflowClient

from tests.team.stack import ROOT, bare_environment

pytestmark = pytest.mark.slow

SETTINGS = """
folds = 2
[streams]
functionals = false
boaw = { N = [16], C = [0.01], members = 1 }
"""


def test_mlflow_run_trains_a_model_under_its_own_run(manifest, tmp_path):
    # A copy, because MLflow runs the command in the project's folder.
    project = tmp_path / "project"
    shutil.copytree(ROOT / "deploy", project / "deploy")
    shutil.copy(ROOT / "MLproject", project)
    settings = tmp_path / "tiny search.toml"
    settings.write_text(SETTINGS)
    parameters = {"data": manifest, "preset": "quick", "name": "moods", "config": settings}
    command = ["mlflow", "run", project, "--env-manager=local", "--experiment-name=moods"]
    command += [f"-P{name}={value}" for name, value in parameters.items()]
    subprocess.run(command, cwd=tmp_path, env=bare_environment(tmp_path), check=True)

    store = f"sqlite:///{tmp_path / 'mlflow.db'}"
    client = MlflowClient(store, store)
    job = client.get_run(client.get_model_version_by_alias("moods", "champion").run_id)
    launcher = client.get_run(job.data.tags["mlflow.parentRunId"])
    assert launcher.data.tags["mlflow.project.entryPoint"] == "main"
    assert (launcher.info.status, job.info.status) == ("FINISHED", "FINISHED")
    assert job.data.params["chosen.boaw.N"] == "16"
