"""A model from a folder or a URI. Only a URI needs MLflow, which takes a second to import."""

from pathlib import Path
from tempfile import TemporaryDirectory

from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import Model
from boaw_mlops.model.storage import read_model

DATA = "data"


def load_model(model_uri: str | Path) -> Model:
    """Load from an MLflow model URI or a folder. No code that is stored with the model runs."""
    with TemporaryDirectory() as scratch:
        if not (folder := Path(model_uri)).exists():
            from boaw_mlops.tracking.connection import download

            folder = download(str(model_uri), Path(scratch))
        if not (folder / DATA / "model.json").is_file():
            raise InputError(f"{model_uri} is not a model of boaw-mlops.")
        return read_model(folder / DATA)
