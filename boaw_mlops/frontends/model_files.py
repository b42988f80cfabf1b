"""The files in a pretrained model's folder, as transformers saves them, and their checksums."""

import hashlib
import json
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from boaw_mlops.errors import InputError

WEIGHTS = "model.safetensors"
SETTINGS = ("config.json", "preprocessor_config.json", "processor_config.json")
INDEX = f"{WEIGHTS}.index.json"
_CHUNK = 2**20
_PARTS = tomllib.loads(files(__package__).joinpath("checksums.toml").read_text(encoding="utf-8"))


class Part(NamedTuple):
    """A range of bytes in a file of weights."""

    start: int
    stop: int | None
    """None if the part is the whole file."""
    sha256: str | None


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


def lacking_parts(file: Path, published: str | None, blocks: int) -> list[Part]:
    """Give what the first blocks use of the file with this SHA-256, and `file` does not hold.

    The hub tells only the checksum of a whole file, so one that is not listed is a single part.
    """
    listed = _PARTS.get(published or "", [(0, 0, None, published)])
    used = [Part(*part) for first_use, *part in listed if first_use <= blocks]
    if not file.exists() or any(file.stat().st_size < (stop or 0) for _, _, stop, _ in listed):
        return used
    return [part for part in used if checksum(file, part.start, part.stop) != part.sha256]


def checksum(file: Path, start: int = 0, stop: int | None = None) -> str:
    """Give the SHA-256 of a range of bytes. Cheap while the file stays the same."""
    status = file.stat()
    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _checksum(file, start, stop or status.st_size, stamp)


@cache
def _checksum(file: Path, start: int, stop: int, _stamp: object) -> str:
    content = hashlib.sha256()
    with file.open("rb") as source:
        source.seek(start)
        for position in range(start, stop, _CHUNK):
            content.update(source.read(min(_CHUNK, stop - position)))
    return content.hexdigest()
