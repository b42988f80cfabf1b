"""A model as a folder of JSON and plain arrays. Loading it runs no code from the folder."""

import json
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import Model
from boaw_mlops.records import dump, parse

FORMAT_VERSION = 1


def write_model(model: Model, folder: Path) -> None:
    text, arrays = dump(model)
    folder.mkdir(parents=True)
    document = {"format_version": FORMAT_VERSION, "model": json.loads(text)}
    (folder / "model.json").write_text(json.dumps(document, indent=1), encoding="utf-8")
    np.savez(folder / "arrays.npz", **arrays)


def read_model(folder: Path) -> Model:
    try:
        document = json.loads((folder / "model.json").read_bytes())
        if (version := document["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"This model has format {version}, but this release of boaw-mlops reads formats "
                f"up to {FORMAT_VERSION}. Upgrade boaw-mlops."
            )
        with (folder / "arrays.npz").open("rb") as file, np.load(file) as arrays:
            return parse(Model, json.dumps(document["model"]), dict(arrays))
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"The model in {folder} is damaged or incomplete: {error}") from error
