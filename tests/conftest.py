import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cache(tmp_path):
    from boaw_mlops.cache import Cache

    return Cache(tmp_path / "cache")


@pytest.fixture(scope="session")
def workers():
    from boaw_mlops.workers import local_workers

    with local_workers(2) as workers:
        yield workers


@pytest.fixture(scope="session")
def corpora():
    """The folder that holds the real corpora `emodb4`, `nemo` and `baved`."""
    if not os.environ.get("BOAW_TEST_CORPORA"):
        pytest.skip("BOAW_TEST_CORPORA is not set")
    return Path(os.environ["BOAW_TEST_CORPORA"]).absolute()
