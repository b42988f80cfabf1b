"""A model from a folder or a URI. Only a URI needs MLflow, which takes a second to import."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from boaw_mlops.corpus.audit.training_audio import TrainingAudio
from boaw_mlops.errors import InputError, require_modules
from boaw_mlops.model.model import Model
from boaw_mlops.model.storage import read_model

CODE = "code"
DATA = "data"
TRAINING_AUDIO = "training_audio.json"


@dataclass(frozen=True)
class ModelFolder:
    """What a folder can tell of its model's training, as a registered `Version` does."""

    uri: str

    @property
    def knows_training_audio(self) -> bool:
        return Path(self.uri, TRAINING_AUDIO).is_file()

    def training_audio(self) -> TrainingAudio:
        if not self.knows_training_audio:
            return TrainingAudio()
        try:
            return TrainingAudio.model_validate_json(Path(self.uri, TRAINING_AUDIO).read_bytes())
        except ValueError:
            raise InputError(f"{TRAINING_AUDIO} in {self.uri} is damaged. Copy it again.") from None

    def training_speakers(self) -> set[str]:
        """A folder names nobody."""
        return set()


def load_model(model_uri: str | Path) -> Model:
    """Load from an MLflow model URI or a folder. No code that is stored with the model runs."""
    with model_folder(model_uri) as folder:
        return read_model(folder / DATA)


def is_folder(model_uri: str | Path) -> bool:
    """Tell a folder from a URI, and refuse what is neither."""
    if Path(model_uri).exists():
        return True
    if not urlsplit(uri := str(model_uri)).scheme:
        raise InputError(f"{uri!r} is neither a folder nor a URI such as models:/NAME@champion.")
    require_modules(f"A model's URI, such as {uri!r},", "mlflow")
    return False


@contextmanager
def model_folder(model_uri: str | Path) -> Iterator[Path]:
    """Give the folder itself, or a download that lasts until the block ends."""
    with TemporaryDirectory() as scratch:
        folder = Path(model_uri)
        if not is_folder(model_uri):
            from boaw_mlops.tracking.connection import download

            folder = download(str(model_uri), Path(scratch))
        if not (folder / DATA / "model.json").is_file():
            raise InputError(f"{model_uri} is not a model of boaw-mlops.")
        yield folder
