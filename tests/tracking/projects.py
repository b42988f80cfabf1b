"""Whole project folders from the releases, and a job that is as small as can be."""

import json
import tarfile
from pathlib import Path

STORED = Path(__file__).parents[1] / "model/format-1"
FACTS = json.loads((STORED / "project.json").read_bytes())
MANIFEST = "corpus/manifest.csv"
SMALL = {"streams.boaw.N": [16], "streams.boaw.C": [0.1], "streams.boaw.members": 1, "folds": 2}


def unpack(folder, stored=STORED):
    """Give the project that a release, by default 0.1.0, wrote at /srv/speech/project."""
    with tarfile.open(stored / "project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "project"
