"""Keys follow the code and the libraries that make the numbers, and nothing else."""

import json
import subprocess
import sys

import pytest

from tests.support import copy_package, edit

KEYS = """
import importlib, json, pathlib, sys

def keys():
    import numpy as np
    from boaw_mlops.base.cache import Cache
    from boaw_mlops.corpus.loading import list_audio, measure
    from boaw_mlops.corpus.settings import DataSettings
    from boaw_mlops.training.problem import Problem, Rows
    from boaw_mlops.learning.tasks import Classification
    from boaw_mlops.frontends import Mfcc
    from boaw_mlops.frontends.extraction import extract
    from boaw_mlops.base.workers import local_workers

    cache = Cache(pathlib.Path("cache"))
    with local_workers(1) as workers:
        clip = measure(list_audio(pathlib.Path(sys.argv[1]), DataSettings())[:1], cache, workers)
        (frames,), _ = extract(clip, [Mfcc()], cache, workers)
    problem = Problem(Classification(classes=()), np.zeros(1), Rows.of([]), [], 0)
    return {"frames": frames.key, "scores": problem.key}

while True:
    print(json.dumps(keys()), flush=True)
    input()
    importlib.invalidate_caches()
    for name in [name for name in sys.modules if name.startswith("boaw_mlops")]:
        del sys.modules[name]
"""
OUTDATED = {
    "boaw_mlops/report/page.py": set(),
    "boaw_mlops/cli/__init__.py": set(),
    "boaw_mlops/learning/svm.py": {"scores"},
    "boaw_mlops/frontends/spectra.py": {"frames", "scores"},
    "scikit_learn-0.dist-info/METADATA": {"scores"},
    "scipy-0.dist-info/METADATA": {"frames", "scores"},
}


@pytest.mark.slow
def test_an_edit_outdates_what_it_can_change(manifest, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, outdated = [sys.executable, "-c", KEYS, manifest], {}
    with subprocess.Popen(command, cwd=copy_package(tmp_path), **pipes) as python:
        after = json.loads(python.stdout.readline())
        for file in OUTDATED:
            edit(tmp_path / file, "# Edited.\n" if file.endswith(".py") else "Version: 0\n")
            print(file=python.stdin, flush=True)
            before, after = after, json.loads(python.stdout.readline())
            outdated[file] = {name for name in after if after[name] != before[name]}
        python.kill()
    assert outdated == OUTDATED
