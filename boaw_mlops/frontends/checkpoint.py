"""Finds a pretrained model's files and tells what they hold, without loading torch."""

import json
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from boaw_mlops.base.records import Record, digest, file_digest
from boaw_mlops.errors import InputError

ARCHITECTURES = ("whisper", "wav2vec2", "hubert", "wavlm")
PINNED = {"openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d"}
"""The commits that these names stand for, unless a revision is given."""
_SETTINGS = ("config.json", "preprocessor_config.json", "processor_config.json")
_WHOLE, _SHARDS = "model.safetensors", "model-*-of-*.safetensors"
_FINDING = threading.Lock()


class Blueprint(Record):
    """All there is to know about a model, but for its weights."""

    config: dict[str, Any]
    normalise: bool
    """Whether a model that reads waveforms expects them at zero mean and unit variance."""
    fingerprint: str
    """Of the content of the settings and the weights."""

    @property
    def architecture(self) -> str:
        return str(self.config["model_type"])

    @property
    def depth(self) -> int:
        whisper = self.architecture == "whisper"
        return int(self.config["encoder_layers" if whisper else "num_hidden_layers"])


class Checkpoint(NamedTuple):
    blueprint: Blueprint
    files: tuple[Path, ...]
    """The weights, in safetensors format."""
    commit: str | None = None
    """None for a folder."""


def find_checkpoint(model: str, revision: str | None = None) -> Checkpoint:
    """Look in the folder of that name, or else on the hub. Cheap while the files stay the same."""
    with _FINDING:
        folder, commit = Path(model).expanduser().absolute(), None
        if not folder.is_dir():
            folder = _download(model, revision or PINNED.get(model))
            commit = folder.name
        files = tuple(sorted(folder.glob(_WHOLE)) or sorted(folder.glob(_SHARDS)))
        settings = [folder / name for name in _SETTINGS if (folder / name).exists()]
        stats = [file.stat() for file in (*settings, *files)]
        version = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
        return _inspect(model, folder, files, version)._replace(commit=commit)


@cache
def _download(model: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            folder = Path(snapshot_download(model, allow_patterns=[*_SETTINGS], revision=revision))
            _read_config(model, folder)  # Refuse the wrong kind of model before its gigabytes.
            snapshot_download(model, allow_patterns=[_WHOLE, _SHARDS], revision=folder.name)
    except (OSError, HFValidationError) as error:
        raise InputError(
            f"Model {model!r} is not a folder, and cannot be fetched from the Hugging Face hub "
            f"at revision {revision or 'main'} ({type(error).__name__}). Check the name, the "
            "revision and the connection, or give a folder."
        ) from error
    return folder


@cache
def _inspect(model: str, folder: Path, files: tuple[Path, ...], _version: object) -> Checkpoint:
    config = _read_config(model, folder)
    if not files:
        raise InputError(
            f"Model {model!r} has no {_WHOLE}, and pickled weights are never loaded. If you "
            "trust them, convert them with save_pretrained of transformers and give that folder."
        )
    extractor = _read_json(folder / "processor_config.json").get("feature_extractor")
    extractor = extractor or _read_json(folder / "preprocessor_config.json")
    normalise = extractor.get("do_normalize", True)
    fingerprint = digest(config, normalise, [file_digest(file) for file in files])
    return Checkpoint(Blueprint(config=config, normalise=normalise, fingerprint=fingerprint), files)


def _read_config(model: str, folder: Path) -> dict[str, Any]:
    config = _read_json(folder / "config.json")
    if not config:
        raise InputError(
            f"Model {model!r} has no config.json. Give a folder written by save_pretrained."
        )
    if config.get("model_type") not in ARCHITECTURES:
        raise InputError(
            f"Model {model!r} is of type {config.get('model_type')!r}. "
            f"Choose one of these types: {', '.join(ARCHITECTURES)}."
        )
    return {key: value for key, value in config.items() if not key.startswith("_")}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Fetch or save the model again.") from error
