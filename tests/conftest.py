import gc
import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
gc.set_threshold(100_000)  # Or the collector walks the libraries' objects again and again.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

LONG = {"cli", "kernel", "serving", "team", "tracking", "workflow"}
"""The folders whose files take longest. The short ones then even out the workers."""


def pytest_configure(config):
    """Look for doctests only in the modules that can be imported."""
    if not find_spec("torch"):
        files = (config.rootpath / "boaw_mlops").rglob("*.py")
        needing = [file for file in files if b"\nimport torch\n" in file.read_bytes()]
        config.option.ignore = [*(config.option.ignore or []), *map(str, needing)]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file on one worker, so that its fixtures are made once, and start with long ones."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
    items.sort(key=lambda item: item.path.parent.name not in LONG)


def pytest_collection_finish():
    gc.freeze()  # All that was imported stays until the end.


@pytest.fixture
def cache(tmp_path):
    from boaw_mlops.base.cache import Cache

    return Cache(tmp_path / "cache")


@pytest.fixture(scope="session")
def workers():
    """Threads alone, because a process would not see what a test has patched."""
    from boaw_mlops.base.workers import local_workers

    with local_workers(2) as workers:
        yield replace(workers, processes=None)


@pytest.fixture(scope="session")
def corpora():
    """The folder that holds the real corpora `emodb4`, `nemo` and `baved`."""
    if not os.environ.get("BOAW_TEST_CORPORA"):
        pytest.skip("BOAW_TEST_CORPORA is not set")
    return Path(os.environ["BOAW_TEST_CORPORA"]).absolute()


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Six training speakers and two test speakers, each with three labels and three clips."""
    from boaw_mlops.corpus.synthetic import write_corpus

    return write_corpus(tmp_path_factory.mktemp("synthetic"), speakers=8, clips=3)


@pytest.fixture(scope="session")
def finished(manifest, tmp_path_factory):
    """One whole tiny job, for tests that only look: its folder, summary and model folder."""
    import boaw_mlops
    from tests.support import ROBUST, download_with_code, tiny, working_in

    with working_in(tmp_path_factory.mktemp("finished"), figures=True) as folder:
        summary = boaw_mlops.run(manifest, tiny(ROBUST), name="tiny", jobs=2)
        model = download_with_code(summary.model_uri, folder / "model")
    return SimpleNamespace(folder=folder, summary=summary, model=model)


@pytest.fixture
def workspace(tmp_path):
    """An empty working directory with its own stores and cache."""
    from tests.support import working_in

    with working_in(tmp_path / "work", tmp_path / "work-cache") as folder:
        yield folder


@pytest.fixture(scope="session")
def call(manifest, tmp_path_factory):
    from tests.timelines import write_call

    return write_call(manifest, tmp_path_factory.mktemp("call") / "call.wav")
