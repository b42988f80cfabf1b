"""What the end-to-end tests share: a tiny job, and real processes."""

import base64
import csv
import functools
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import pytest
import requests
from matplotlib.figure import Figure
from mlflow.artifacts import download_artifacts
from mlflow.store.db import utils as stores
from sqlalchemy import Engine, event

import boaw_mlops
from boaw_mlops import load_settings
from boaw_mlops.learning.decision import Decision
from boaw_mlops.learning.linear import Svm
from boaw_mlops.learning.tasks import Regression
from boaw_mlops.model.ensemble import Fusion
from boaw_mlops.model.head import Head
from boaw_mlops.report.canvas import Canvas
from boaw_mlops.report.page import write_report
from boaw_mlops.tracking.connection import connect, download

BIN = Path(sys.executable).parent
PATIENCE = 300
"""Seconds. Only a failure waits this long."""
TINY = {"streams.boaw.N": [16, 32], "streams.boaw.C": [1e-2, 1e-1], "streams.boaw.members": 4}
"""Changes to the quick preset. The fourth member takes no part in the search."""
TINY |= {"augmentation.copies": 0, "robustness_clips": 0, "decline_unfamiliar": False}
ROBUST = {"augmentation.copies": 1, "robustness_clips": 60, "decline_unfamiliar": True}
"""Puts back what `TINY` leaves out for speed."""
BOAW_ONLY = {"streams.functionals": False}
_DRAW = Canvas.png

# MLflow reads all its migrations whenever it opens a store.
stores._get_latest_schema_revision = functools.cache(stores._get_latest_schema_revision)


@event.listens_for(Engine, "connect")
def _without_waiting_for_the_disk(connection, _):
    """A job commits hundreds of times, and no test cuts the power."""
    if isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.Error):  # A damaged store is for the product to find.
            connection.execute("PRAGMA synchronous = OFF")


def tiny(*changes, **top_level):
    merged = {key: value for change in (TINY, *changes, top_level) for key, value in change.items()}
    return load_settings("quick", changes=merged)


def with_decision(model, **fields):
    return model.with_head(decision=model.head.decision.model_copy(update=fields))


def with_classes(model, classes):
    return with_decision(model, task=model.head.task.model_copy(update={"classes": classes}))


def with_second_head(model):
    """Give the model's head the name `mood`, and add `level`: its first margin, as a number."""
    stream, ensemble = next(iter(model.head.fusion.streams.items()))
    member = ensemble.members[0]
    svm = Svm(weights=member.svm.weights[:, :1], bias=member.svm.bias[:1])
    task = Regression(mean=5, deviation=2)
    calibration = task.calibrate(np.c_[[-1.0, 1.0]], None, None)
    member = member.model_copy(update={"svm": svm, "calibration": calibration})
    level = Head(decision=Decision(task=task), fusion=Fusion.of_one(stream, member))
    return model.model_copy(update={"heads": {"mood": model.head, "level": level}})


@contextmanager
def working_in(folder, cache=None, *, figures=False):
    """Give a job its own stores and, unless one is named, its own cache.

    Without `figures`, those of its report stay blank, which spares a third of a tiny job's time.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(Canvas, "png", _DRAW if figures else _blank_in_a_report)
        patch.setenv("BOAW_CACHE_DIR", str(cache or folder / "cache"))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("BOAW_OPTUNA_STORAGE", raising=False)
        yield folder


def _blank_in_a_report(canvas):
    if any(frame.f_code is write_report.__code__ for frame, _ in traceback.walk_stack(None)):
        canvas.figure = Figure(figsize=(0.1, 0.1))
    return _DRAW(canvas)


def read_rows(table):
    with Path(table).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def rewrite(manifest, target, change=lambda rows: rows):
    """Write a changed copy of a manifest, with absolute paths."""
    rows = [row | {"file": str(manifest.parent / row["file"])} for row in read_rows(manifest)]
    rows = list(change(rows))
    with target.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return target


def copy_package(folder):
    """Let Python, when started in this folder, import a copy that a test may edit."""
    shutil.copytree(Path(boaw_mlops.__file__).parent, folder / "boaw_mlops")
    return folder


def edit(path, addition):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(addition)


def encoded(path):
    return base64.b64encode(Path(path).read_bytes()).decode()


def wait_until(condition, describe=str):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.2)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def server(command, port, log, *, health="/ping", **options):
    """Run a server until the block ends, and give its process once it answers."""
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    environment |= options.pop("env", {})
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)),
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            **options,
        )
    try:
        deadline = time.monotonic() + 300
        while not _answers(f"http://127.0.0.1:{port}{health}"):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def _answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def download_with_code(uri, folder):
    """Fetch a model as other programs do."""
    with connect():
        return Path(download_artifacts(uri, dst_path=str(folder)))


def logged_table(summary, name):
    """Read a CSV artifact of a job that ran in the working directory."""
    with TemporaryDirectory() as scratch:
        path = download(f"runs:/{summary.run_id}/{name}", Path(scratch))
        return pd.read_csv(path, keep_default_na=False)
