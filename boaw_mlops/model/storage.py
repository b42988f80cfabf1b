"""A model as a folder of JSON and plain arrays. Loading it runs no code from the folder."""

import json
from pathlib import Path
from typing import Any

from boaw_mlops.base.files import Format
from boaw_mlops.base.records import dump, parse
from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import Model
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation

FORMAT_VERSION = 3
"""2 adds fields, whose defaults give the answers of format 1. 3 has `lengths` for a median."""
_FORMAT = Format(
    version=FORMAT_VERSION,
    document_file="model.json",
    arrays_file="arrays.npz",
    if_damaged="The model in {folder} is damaged or incomplete: {error}",
)


def write_model(model: Model, folder: Path) -> None:
    text, arrays = dump(model)
    folder.mkdir(parents=True)
    document = {"frontend_revisions": _revisions(model), "model": json.loads(text)}
    _FORMAT.write(folder, document, arrays)


def read_model(folder: Path) -> Model:
    with _FORMAT.reading(folder) as (document, arrays):
        model = parse(
            Model,
            json.dumps(_with_lengths(document["model"])).replace('"encoder": {', '"pooler": {'),
            arrays,
        )
    for kind, ours in _revisions(model).items():
        if (theirs := document.get("frontend_revisions", {}).get(kind, 1)) != ours:
            raise InputError(
                f"This model was trained on revision {theirs} of the front end {kind!r}, but this "
                f"release of boaw-mlops computes revision {ours}, whose numbers differ. Use the "
                "release that trained it (a registered model has it in code/), or train again."
            )
    return model


def _with_lengths(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 2 has only the median length of the training clips, which were all heard whole."""
    if median := fields.pop("utterance_seconds", None):
        fields["lengths"] = {
            "usual": median,
            "longest": 1.5 * median,
            "pause": max(median / 4, 0.6),
            "uncut": 2 * median,
        }
    return fields


def _revisions(model: Model) -> dict[str, int]:
    frontends = model.needed_frontends(cluster_speakers=True).values()
    prepared = {} if model.preparation == AS_RECORDED else {"preparation": Preparation.revision}
    return {frontend.kind: frontend.revision for frontend in frontends} | prepared
