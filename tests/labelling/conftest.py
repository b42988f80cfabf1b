import shutil

import pytest

from tests.support import read_rows, working_in


@pytest.fixture(scope="session")
def truth(manifest):
    """The label of 36 synthetic clips, by the name of the file."""
    rows = [row for row in read_rows(manifest) if row["label"] != "calm"][:36]
    return {row["file"].removeprefix("audio/"): row["label"] for row in rows}


@pytest.fixture
def recordings(manifest, truth, tmp_path, tmp_path_factory):
    """Those clips without labels, in a working folder. All tests share their vectors."""
    with working_in(tmp_path / "work", tmp_path_factory.getbasetemp() / "vectors") as work:
        (folder := work / "recordings").mkdir()
        for name in truth:
            shutil.copy(manifest.parent / "audio" / name, folder)
        yield folder
