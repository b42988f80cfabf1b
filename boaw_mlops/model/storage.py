"""A model as a folder of JSON and plain arrays. Loading it runs no code from the folder."""

import json
from pathlib import Path
from typing import Any

from boaw_mlops.base.files import Format
from boaw_mlops.base.records import dump, parse
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable, FrontEnd, Pretrained
from boaw_mlops.learning.decision import Decision
from boaw_mlops.model.model import DEFAULT_HEAD, Model
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation

FORMAT_VERSION = 3
"""2 added fields, whose defaults give the answers of format 1. `_migrated` turns both into 3."""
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
        fields = document["model"]
        model = parse(Model, json.dumps(fields if "heads" in fields else _migrated(fields)), arrays)
    for kind, ours in _revisions(model).items():
        if (theirs := document.get("frontend_revisions", {}).get(kind, 1)) != ours:
            raise InputError(
                f"This model was trained on revision {theirs} of the front end {kind!r}, but this "
                f"release of boaw-mlops computes revision {ours}, whose numbers differ. Use the "
                "release that trained it (a registered model has it in code/), or train again."
            )
    return model


def _migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 hold the fields of one head in the model itself."""
    task = fields.pop("task")
    decision = {key: task.pop(key) for key in Decision.model_fields if key in task}
    head = {"decision": {"task": task, **decision}, "fusion": fields.pop("fusion")}
    head["shifts"] = fields.pop("shifts", None)
    fusions = [head["fusion"]]
    if scaling := fields.pop("by_speaker", None):
        fields["clustering"] = {key: scaling.pop(key) for key in ("voiceprint", "space")}
        head["speaker_scaling"] = scaling
        fusions.append(scaling["fusion"])
    members = [m for f in fusions for stream in f["streams"].values() for m in stream["members"]]
    for owner in filter(None, [*members, (fields.get("screening") or {}).get("gate")]):
        owner["pooler"] = owner.pop("encoder")
    # Format 2 has only the median length of the training clips, which were all heard whole.
    if median := fields.pop("utterance_seconds", None):
        fields["lengths"] = {
            "usual": median,
            "longest": 1.5 * median,
            "pause": max(median / 4, 0.6),
            "uncut": 2 * median,
        }
    return fields | {"heads": {DEFAULT_HEAD: head}}


def _revisions(model: Model) -> dict[str, int]:
    frontends = model.needed_frontends(cluster_speakers=True).values()
    prepared = {} if model.preparation == AS_RECORDED else {"preparation": Preparation.revision}
    return {frontend.kind: frontend.revision for frontend in frontends} | prepared


def without_paths(model: Model) -> Model:
    """Remove the local paths that a model was trained with. Its answers stay the same."""
    bundled = model.bundled()
    tables = [table.path for table in bundled.feature_tables.values()]

    def cleared(frontend: FrontEnd) -> FrontEnd:
        if isinstance(frontend, FeatureTable):  # Different tables must stay different.
            path = Path(f"table-{tables.index(frontend.path)}")
            return frontend.model_copy(update={"path": path})
        if isinstance(frontend, Pretrained) and frontend.bundle and not _is_on_hub(frontend):
            return frontend.model_copy(update={"model": frontend.bundle.blueprint.architecture})
        return frontend

    frontends = {name: cleared(frontend) for name, frontend in bundled.frontends.items()}
    return bundled.model_copy(update={"frontends": frontends})


def _is_on_hub(encoder: Pretrained) -> bool:
    """Without a revision, which 0.1.0 did not store, any name but the default may be a folder."""
    return bool(encoder.hub_revision) or encoder.model == Pretrained().model
