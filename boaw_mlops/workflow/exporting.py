"""A model as a folder to hand over."""

from pathlib import Path

from boaw_mlops.registry.handover import CARD, card_title, write_handover
from boaw_mlops.tracking.flavor import require_empty
from boaw_mlops.tracking.loading import model_folder


def export(model: Path | str, folder: Path | str, *, training_audio: bool = False) -> Path:
    """Write a model, from a URI or a folder, into a new or empty folder. Give its card's path.

    `training_audio` adds the record that tells which recordings the model was trained on.
    """
    require_empty(folder := Path(folder).expanduser())
    with model_folder(model) as source:
        write_handover(source, folder, card_title(str(model)), training_audio=training_audio)
    return folder / CARD
