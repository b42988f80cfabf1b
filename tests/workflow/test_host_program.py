"""What a program that uses this package must provide, and what it gets back unchanged."""

import io
import os
import subprocess
import sys

import pandas as pd

import boaw_mlops
from tests.support import working_in

PREDICT = """
import sys, boaw_mlops
print(boaw_mlops.predict(*sys.argv[1:]).to_csv(index=False))
assert not {"librosa", "matplotlib"} & set(sys.modules)
"""
OVERLAPPING = """
from threadpoolctl import threadpool_info
from boaw_mlops.base.workers import local_workers
import numpy

def threads():
    return {library["num_threads"] for library in threadpool_info()}

host, first, second = threads(), local_workers(), local_workers()
first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
assert threads() == {1}
second.__exit__(None, None, None)
assert threads() == host
"""


def test_predicting_needs_no_folder_to_write_to_and_no_librosa(finished, manifest, tmp_path):
    clip = min(manifest.parent.rglob("*.wav"))
    with working_in(tmp_path):
        expected = boaw_mlops.predict(finished.model, clip)
        nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "BOAW_CACHE_DIR"], f"{os.devnull}/no")
        command = [sys.executable, "-c", PREDICT, finished.model, clip]
        table = subprocess.check_output(command, env=os.environ | nowhere)
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(table)), expected)


def test_mlflows_bars_stay_off_and_the_environment_is_restored(finished, tmp_path, capsys):
    with working_in(finished.folder):
        before = dict(os.environ)
        boaw_mlops.register(finished.summary.run_id, "tiny")
        boaw_mlops.export(finished.summary.model_uri, tmp_path / "export")
        assert dict(os.environ) == before
    assert "Downloading" not in capsys.readouterr().err


def test_jobs_that_overlap_keep_one_blas_thread_and_then_restore_the_hosts():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING], env=environment, check=True)
