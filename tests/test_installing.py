"""The README, the Makefile and the package agree on where it can be installed."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_all_name_the_same_pythons():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    oldest, beyond = project["requires-python"].removeprefix(">=").split(",<3.")
    for name in ("README.md", "Makefile"):
        assert f"Python {oldest} to 3.{int(beyond) - 1}" in (ROOT / name).read_text()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(("system", "folder"), [("Windows_NT", "Scripts"), ("", "bin")])
def test_make_finds_the_environments_programs(system, folder):
    command = ["make", "--dry-run", "demo", f"OS={system}", "VENV=new"]
    steps = subprocess.check_output(command, cwd=ROOT, text=True)
    assert f"new/{folder}/python -m pip" in steps
    assert f"new/{folder}/boaw demo" in steps
