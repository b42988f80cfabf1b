"""Answers from the code that a model folder carries, as a server without this package gives."""

import logging
import pickle
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import boaw_mlops
from boaw_mlops.errors import BoawError
from boaw_mlops.tracking.flavor import CODE, load_pyfunc

_PACKAGE = Path(boaw_mlops.__file__).parent
_FIRST_IMPORT = time.time() - logging.makeLogRecord({}).relativeCreated / 1000
"""When this process imported `logging`, which it does along with the first of our modules."""

_SERVE_ONCE = """
import pickle, sys
from pathlib import Path

code, answers = map(Path, sys.argv[1:])
sys.path.insert(0, str(code))
import boaw_mlops, mlflow.pyfunc

if not Path(boaw_mlops.__file__).is_relative_to(code):
    sys.exit("The package is incomplete.")
model = mlflow.pyfunc.load_model(str(code.parent))
answers.write_bytes(pickle.dumps(model.predict(pickle.load(sys.stdin.buffer))))
"""


def bundled_answers(folder: Path, request: pd.DataFrame) -> pd.DataFrame:
    """Predict with the bundled code: in a new process, unless this one runs the very same."""
    if _is_running(folder / CODE / _PACKAGE.name):
        return pd.DataFrame(load_pyfunc(folder).predict(request))
    with TemporaryDirectory() as scratch:
        answers = Path(scratch, "answers")
        command = [sys.executable, "-P", "-c", _SERVE_ONCE, str(folder / CODE), str(answers)]
        done = subprocess.run(
            command, input=pickle.dumps(request), capture_output=True, check=False
        )
        if done.returncode:
            lines = done.stderr.decode(errors="replace").strip().splitlines()
            raise BoawError(
                "The model was not registered, because the code that it carries fails. Has "
                f"{_PACKAGE} changed since this command began?\n" + "\n".join(lines[-5:])
            )
        return pd.DataFrame(pd.read_pickle(answers))


def _is_running(bundled: Path) -> bool:
    """Whether it equals our files, byte for byte, and none has changed since we imported any."""
    changes = (file.stat() for file in _files(_PACKAGE))
    untouched = all(max(each.st_mtime, each.st_ctime) < _FIRST_IMPORT for each in changes)
    return untouched and _contents(bundled) == _contents(_PACKAGE)


def _files(package: Path) -> list[Path]:
    found = (file for file in package.rglob("*") if file.is_file())
    return [file for file in found if "__pycache__" not in file.relative_to(package).parts]


def _contents(package: Path) -> dict[Path, bytes]:
    return {file.relative_to(package): file.read_bytes() for file in _files(package)}
