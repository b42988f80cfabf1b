"""A model from a folder or a URI. Only a URI needs MLflow, which takes a second to import."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from boaw_mlops.errors import InputError
from boaw_mlops.model.model import Model
from boaw_mlops.model.storage import read_model

DATA = "data"


def load_model(model_uri: str | Path) -> Model:
    """Load from an MLflow model URI or a folder. No code that is stored with the model runs."""
    with model_folder(model_uri) as folder:
        return read_model(folder / DATA)


@contextmanager
def model_folder(model_uri: str | Path) -> Iterator[Path]:
    """Give the folder itself, or a download that lasts until the block ends."""
    with TemporaryDirectory() as scratch:
        if not (folder := Path(model_uri)).exists():
            from boaw_mlops.tracking.connection import download

            folder = download(str(model_uri), Path(scratch))
        if not (folder / DATA / "model.json").is_file():
            raise InputError(f"{model_uri} is not a model of boaw-mlops.")
        yield folder
