"""Finds a pretrained model's files, tells what they hold, and reads the weights."""

import re
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from boaw_mlops.base.records import Array, Record, digest
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.model_files import (
    WEIGHTS,
    checksum,
    read_extractor,
    read_json,
    weight_files,
)

if TYPE_CHECKING:
    from boaw_mlops.frontends.hub import Snapshot

ARCHITECTURES = ("whisper", "wav2vec2", "hubert", "wavlm")
_FINDING = threading.RLock()


class Blueprint(Record):
    """All there is to know about a model, but for its weights."""

    config: dict[str, Any]
    normalise: bool
    """Whether a model that reads waveforms expects them at zero mean and unit variance."""
    fingerprint: str = ""
    """A digest of the settings and the weights."""

    @property
    def architecture(self) -> str:
        return str(self.config["model_type"])

    @property
    def depth(self) -> int:
        whisper = self.architecture == "whisper"
        return self.size("encoder_layers" if whisper else "num_hidden_layers")

    def size(self, key: str) -> int:
        if not isinstance(value := self.config.get(key), int):
            raise InputError(f"The model's config.json lacks {key!r}. Fetch or save it again.")
        return value


class Checkpoint(NamedTuple):
    blueprint: Blueprint
    files: tuple[Path, ...]
    """The weights, in safetensors format. Blocks that were not asked for may be holes."""
    commit: str | None
    """None for a folder."""

    def weights(self, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[tuple[str, Array]]:
        """Read these weights alone, one at a time."""
        import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
        from safetensors import SafetensorError, safe_open

        lacking = dict(shapes)
        for path in self.files:
            try:
                with safe_open(path, "np") as file:
                    for stored in file.keys():  # noqa: SIM118  It cannot be iterated.
                        name = _own_name(stored, self.blueprint.architecture)
                        if tuple(file.get_slice(stored).get_shape()) == lacking.get(name):
                            del lacking[name]
                            yield name, file.get_tensor(stored)
            except SafetensorError as error:
                raise InputError(f"Cannot read {path}: {error}. Fetch or save it again.") from error
        for name, shape in lacking.items():
            raise InputError(
                f"The model in {self.files[0].parent} lacks the weight {name!r} of shape {shape} "
                "that its config.json calls for. Fetch or save it again."
            )


def find_blueprint(model: str, revision: str | None) -> Blueprint:
    """Read a model's settings alone. No weights are downloaded, so it has no fingerprint."""
    folder = _locate(model, revision)[0]
    config = read_json(folder / "config.json")
    if not config:
        raise InputError(
            f"Model {model!r} has no config.json. Give a folder written by save_pretrained."
        )
    if config.get("model_type") not in ARCHITECTURES:
        raise InputError(
            f"Model {model!r} is of type {config.get('model_type')!r}. "
            f"Choose one of these types: {', '.join(ARCHITECTURES)}."
        )
    return Blueprint(
        config={key: value for key, value in config.items() if not key.startswith("_")},
        normalise=read_extractor(folder).get("do_normalize", True),
    )


def find_checkpoint(model: str, revision: str | None, blocks: int) -> Checkpoint:
    """Look in the folder of that name, or else on the hub. Cheap while the files stay the same.

    The weights of a hub model's first `blocks` blocks are checked against what was published,
    and fetched if they are lacking. Its fingerprint is that of the published files, however many
    blocks are used.
    """
    with _FINDING:
        blueprint = find_blueprint(model, revision)  # Refuses a wrong kind before its gigabytes.
        folder, snapshot = _locate(model, revision)
        files = [folder / name for name in weight_files(folder)]
        if not (snapshot.has_weights if snapshot else all(map(Path.exists, files))):
            raise InputError(
                f"Model {model!r} has no {WEIGHTS}, and pickled weights are never loaded. If you "
                "trust them, convert them with save_pretrained of transformers, and give that "
                "folder."
            )
        found = dict(
            snapshot.fetch(file.name, blocks) if snapshot else (file, checksum(file))
            for file in files
        )
    fingerprint = digest(blueprint.config, blueprint.normalise, list(found.values()))
    blueprint = blueprint.model_copy(update={"fingerprint": fingerprint})
    return Checkpoint(blueprint, tuple(found), folder.name if snapshot else None)


def _locate(model: str, revision: str | None) -> tuple[Path, "Snapshot | None"]:
    if (folder := Path(model).expanduser().absolute()).is_dir():
        return folder, None
    with _FINDING:
        snapshot = _snapshot(model, revision)
    return snapshot.folder, snapshot


@cache
def _snapshot(model: str, revision: str | None) -> "Snapshot":
    from boaw_mlops.frontends.hub import find_snapshot

    return find_snapshot(model, revision)


def _own_name(stored: str, architecture: str) -> str:
    """Drop the prefix that fine-tuning adds, and rename the weight norm of older files."""
    prefix = r"(model\.)?encoder" if architecture == "whisper" else architecture
    name = re.sub(rf"^{prefix}\.", "", stored)
    name = name.replace(".weight_g", ".parametrizations.weight.original0")
    return name.replace(".weight_v", ".parametrizations.weight.original1")
