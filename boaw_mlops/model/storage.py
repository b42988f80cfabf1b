"""A model as a folder of JSON and plain arrays. Loading it runs no code from the folder."""

import json
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from boaw_mlops.base.cache import atomic_write
from boaw_mlops.base.records import dump, parse
from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import Model

FORMAT_VERSION = 1


def write_model(model: Model, folder: Path) -> None:
    text, arrays = dump(model)
    folder.mkdir(parents=True)
    document = {
        "format_version": FORMAT_VERSION,
        "frontend_revisions": _revisions(model),
        "model": json.loads(text),
    }
    with atomic_write(folder / "model.json") as file:
        file.write(json.dumps(document, indent=1).encode())
    with atomic_write(folder / "arrays.npz") as file:
        np.savez(file, **arrays)


def read_model(folder: Path) -> Model:
    try:
        document = json.loads((folder / "model.json").read_bytes())
        if (version := document["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"This model has format {version}, but this release of boaw-mlops reads formats "
                f"up to {FORMAT_VERSION}. Upgrade boaw-mlops."
            )
        with (folder / "arrays.npz").open("rb") as file, np.load(file) as arrays:
            model = parse(Model, json.dumps(document["model"]), dict(arrays))
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"The model in {folder} is damaged or incomplete: {error}") from error
    for kind, ours in _revisions(model).items():
        if (theirs := document.get("frontend_revisions", {}).get(kind, 1)) != ours:
            raise InputError(
                f"This model was trained on revision {theirs} of the front end {kind!r}, but this "
                f"release of boaw-mlops computes revision {ours}, whose numbers differ. Use the "
                "release that trained it (a registered model has it in code/), or train again."
            )
    return model


def _revisions(model: Model) -> dict[str, int]:
    return {f.kind: f.revision for f in model.needed_frontends(cluster_speakers=True).values()}
