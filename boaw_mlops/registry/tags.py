"""The tags of a model version, in a form that every registry takes. Unity Catalog is strictest."""

from mlflow.entities.model_registry import ModelVersion

DATA_DIGEST = "boaw_data_digest"
ALIASED = "boaw_aliased"
LICENCE = "boaw_licence"
_LONGEST_VALUE = 1000


def evaluation_tag(data_digest: str, *, per_speaker: bool) -> str:
    return f"boaw_evaluation_{data_digest[:8]}" + "_per_speaker" * per_speaker


def tag_value(*sentences: str) -> str:
    return " ".join(sentences)[:_LONGEST_VALUE].strip()


def has_tag(version: ModelVersion, name: str) -> bool:
    """Versions that 0.1.0 and 0.2.0 registered have a dot after ``boaw``."""
    return name in {key.replace(".", "_") for key in version.tags}
