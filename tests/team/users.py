"""People who use the stack from their own folders, and their tiny jobs."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from mlflow import MlflowClient

from tests.support import BOAW_ONLY, PATIENCE, TINY
from tests.team.stack import LOOPBACK, Stack, bare_environment, new_password

SEARCH = TINY | BOAW_ONLY | {"streams.boaw.members": 2, "folds": 3}


def as_options(changes):
    return [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]


@dataclass
class User:
    name: str
    stack: Stack
    folder: Path
    password: str = field(default_factory=new_password)

    @property
    def environment(self):
        """With the passwords inside the URLs, from where they leak most easily."""
        mlflow, postgres = (f"{LOOPBACK}:{self.stack.port(port)}" for port in (5000, 5432))
        optuna = self.stack.variables["OPTUNA_DB_PASSWORD"]
        return bare_environment(self.folder) | {
            "USER": self.name,
            "BOAW_CACHE_DIR": str(self.folder / "cache"),
            "MLFLOW_TRACKING_URI": f"http://{self.name}:{self.password}@{mlflow}",
            "BOAW_OPTUNA_STORAGE": f"postgresql+psycopg://optuna:{optuna}@{postgres}/optuna",
        }

    @property
    def client(self):
        uri = self.environment["MLFLOW_TRACKING_URI"]
        return MlflowClient(uri, uri)

    def start(self, *command):
        self.folder.mkdir(exist_ok=True)
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


def output_of(process):
    try:
        output, _ = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


@dataclass
class Job:
    """A finished `boaw run`, known by what it printed."""

    user: User
    name: str
    sizes: list
    output: str

    @property
    def link(self):
        return re.search(r"Look at it: +(\S+)", self.output)[1]

    @property
    def report(self):
        return re.search(r"Its report: +(\S+)", self.output)[1]

    @property
    def parent(self):
        return self.user.client.get_run(re.search(r"Run (\w{32})", self.output)[1])

    def runs(self, kind=None):
        """Give the runs of the job's experiment."""
        only = f"tags.`boaw.kind` = '{kind}'" if kind else ""
        return self.user.client.search_runs([self.parent.info.experiment_id], only)
