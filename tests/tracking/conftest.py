import pytest

from tests.support import working_in
from tests.tracking.projects import unpack


@pytest.fixture
def project(tmp_path):
    with working_in(unpack(tmp_path), tmp_path / "cache") as folder:
        yield folder
