"""A whole project folder from release 0.1.0, and a job that is as small as can be."""

import json
import tarfile
from pathlib import Path

STORED = Path(__file__).parents[1] / "model/format-1"
FACTS = json.loads((STORED / "project.json").read_bytes())
MANIFEST = "corpus/manifest.csv"
SMALL = {"streams.boaw.N": [16], "streams.boaw.C": [0.1], "streams.boaw.members": 1, "folds": 2}


def unpack(folder):
    """Give the project that release 0.1.0 wrote at /srv/speech/project."""
    with tarfile.open(STORED / "project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "project"
