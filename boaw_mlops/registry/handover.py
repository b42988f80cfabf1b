"""A model folder for someone else: today's code and signature, a card, and no local paths."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.models.model import MLMODEL_FILE_NAME

from boaw_mlops.model.anonymity import without_paths
from boaw_mlops.model.storage import read_model
from boaw_mlops.registry.card import find_training, model_card
from boaw_mlops.tracking.flavor import save_model
from boaw_mlops.tracking.journal import TRAINING_AUDIO, lent_audio
from boaw_mlops.tracking.loading import DATA

CARD = "README.md"


def card_title(model_uri: str) -> str:
    """Give a registered model's name. That of a folder may be private.

    >>> card_title("models:/moods@champion"), card_title("/home/ann/model")
    ('moods', 'Speech model')
    """
    registered = re.fullmatch(r"models:/([^/@]+)[/@].+", model_uri)
    return registered[1] if registered else "Speech model"


def write_handover(source: Path, folder: Path, title: str, *, training_audio: bool) -> None:
    """Fill an empty folder from a model folder. It stays empty unless all of it can be written."""
    model = without_paths(read_model(source / DATA))
    run_id = mlflow.models.Model.load(source).run_id
    heard = lent_audio(str(source)) if training_audio else None
    card = model_card(model, title, find_training(run_id), has_record=training_audio)
    folder.mkdir(parents=True, exist_ok=True)
    # Inside, since the folder may be the working directory or a mount, which nothing can replace.
    with TemporaryDirectory(prefix="partial-", dir=folder) as scratch:
        staged = Path(scratch, "model")
        save_model(model, staged, mlflow_model=mlflow.models.Model(run_id=run_id))
        (staged / CARD).write_text(card, encoding="utf-8")
        if heard:
            (staged / TRAINING_AUDIO).write_text(heard.model_dump_json(), encoding="utf-8")
        for part in sorted(staged.iterdir(), key=lambda part: part.name == MLMODEL_FILE_NAME):
            part.rename(folder / part.name)
