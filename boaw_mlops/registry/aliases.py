"""Which version of a registered model a URI means right now."""

from pathlib import Path
from typing import NamedTuple

from mlflow.store.artifact.utils.models import get_model_name_and_version

from boaw_mlops.tracking.connection import connect, looking_up


class Numbered(NamedTuple):
    name: str
    number: str
    created: int
    """A name that was deleted and registered again counts from 1 once more."""

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


def current_version(uri: str) -> Numbered | None:
    """Give None for a folder, and for any URI that is not of a registered model."""
    if Path(uri).exists() or not uri.startswith("models:/"):
        return None
    with connect("read") as client, looking_up(repr(uri)):
        name, *number = get_model_name_and_version(client, uri)
        if not number:
            return None
        version = client.get_model_version(name, *number)
    return Numbered(name, str(version.version), version.creation_timestamp)
