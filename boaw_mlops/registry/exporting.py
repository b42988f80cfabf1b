"""A model folder for someone else: the current code and signature, a card, and no local paths."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.models.model import MLMODEL_FILE_NAME

from boaw_mlops.model.anonymity import without_paths
from boaw_mlops.model.storage import read_model
from boaw_mlops.registry.card import find_training, model_card
from boaw_mlops.tracking.flavor import require_empty, save_model
from boaw_mlops.tracking.journal import TRAINING_AUDIO, lent_audio
from boaw_mlops.tracking.loading import DATA, model_folder

_CARD = "README.md"


def export(model: Path | str, folder: Path | str, *, training_audio: bool = False) -> Path:
    """Write a model, from a URI or a folder, into a new or empty folder. Give its card's path.

    `training_audio` adds the record that tells which recordings the model was trained on.
    """
    require_empty(folder := Path(folder).expanduser())
    with model_folder(model) as source:
        _write(source, folder, _card_title(str(model)), training_audio=training_audio)
    return folder / _CARD


def _card_title(model_uri: str) -> str:
    """Give a registered model's name. That of a folder may be private.

    >>> _card_title("models:/emotions@champion"), _card_title("/home/ann/model")
    ('emotions', 'Speech model')
    """
    registered = re.fullmatch(r"models:/([^/@]+)[/@].+", model_uri)
    return registered[1] if registered else "Speech model"


def _write(source: Path, folder: Path, title: str, *, training_audio: bool) -> None:
    """Fill an empty folder from a model folder. It stays empty unless all of it can be written."""
    model = without_paths(read_model(source / DATA))
    run_id = mlflow.models.Model.load(source).run_id
    record = lent_audio(str(source)) if training_audio else None
    card = model_card(model, title, find_training(run_id), has_record=training_audio)
    folder.mkdir(parents=True, exist_ok=True)
    # Inside, since the folder may be the working directory or a mount, which nothing can replace.
    with TemporaryDirectory(prefix="partial-", dir=folder) as scratch:
        staged = Path(scratch, "model")
        save_model(model, staged, mlflow_model=mlflow.models.Model(run_id=run_id))
        (staged / _CARD).write_text(card, encoding="utf-8")
        if record:
            (staged / TRAINING_AUDIO).write_text(record.model_dump_json(), encoding="utf-8")
        for part in sorted(staged.iterdir(), key=lambda part: part.name == MLMODEL_FILE_NAME):
            part.rename(folder / part.name)
