"""The tags of a model version. Unity Catalog refuses dots in their names, and long values."""

from urllib.parse import urlsplit

from mlflow import get_registry_uri
from mlflow.entities.model_registry import ModelVersion

from boaw_mlops.tracking.markdown import LONGEST_TEXT

DATA_DIGEST = "boaw.data_digest"
ALIASED = "boaw.aliased"
LICENCE = "boaw.licence"
_LONGEST_IN_UNITY_CATALOG = 1000


def evaluation_tag(data_digest: str, *, per_speaker: bool) -> str:
    return f"boaw.evaluation.{data_digest[:8]}" + ".per_speaker" * per_speaker


def tag(name: str, *sentences: str) -> tuple[str, str]:
    """Give a tag's name and value as the current registry takes them."""
    uri, text = get_registry_uri(), " ".join(sentences)
    if uri == "databricks-uc" or urlsplit(uri).scheme in ("databricks-uc", "uc"):
        return name.replace(".", "_"), text[:_LONGEST_IN_UNITY_CATALOG].strip()
    return name, text[:LONGEST_TEXT]


def has_tag(version: ModelVersion, name: str) -> bool:
    return tag(name)[0] in version.tags
