"""The files in a pretrained model's folder, as transformers saves them."""

import json
from pathlib import Path
from typing import Any

from boaw_mlops.errors import InputError

WEIGHTS = "model.safetensors"
SETTINGS = ("config.json", "preprocessor_config.json", "processor_config.json")
INDEX = f"{WEIGHTS}.index.json"


def weight_files(folder: Path) -> list[str]:
    """Name the files that hold the weights of the model in a folder."""
    if (folder / WEIGHTS).exists() or not (folder / INDEX).exists():
        return [WEIGHTS]
    shards = json.loads((folder / INDEX).read_bytes())["weight_map"].values()
    return sorted({Path(shard).name for shard in shards})


def read_extractor(folder: Path) -> dict[str, Any]:
    """Give the settings of the model's feature extractor, from either of their places."""
    nested = read_json(folder / "processor_config.json").get("feature_extractor")
    return nested or read_json(folder / "preprocessor_config.json")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Fetch or save the model again.") from error
