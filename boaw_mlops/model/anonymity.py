"""A model without the local paths that it was trained with. Its answers stay the same."""

from pathlib import Path

from boaw_mlops.frontends import FeatureTable, FrontEnd, Pretrained
from boaw_mlops.model.predictor import Model


def without_paths(model: Model) -> Model:
    bundled = model.bundled()
    tables = [table.path for table in bundled.tables.values()]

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
