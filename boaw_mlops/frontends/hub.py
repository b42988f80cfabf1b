"""Fetches a model from the Hugging Face hub, into the cache that the hub's other clients use."""

import json
import logging
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from huggingface_hub import (
    HfFileMetadata,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from boaw_mlops.base.records import file_digest
from boaw_mlops.errors import BoawError, InputError

log = logging.getLogger(__name__)

PINNED = {"openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d"}
"""The commits that these names stand for, unless a revision is given."""
WEIGHTS = "model.safetensors"
SETTINGS = ("config.json", "preprocessor_config.json", "processor_config.json")
_INDEX = f"{WEIGHTS}.index.json"
_PATIENCE_SECONDS = 10


class Snapshot(NamedTuple):
    """A commit of a model, whose settings are at hand."""

    model: str
    folder: Path
    """Named after the commit."""
    missing: dict[str, HfFileMetadata]
    """The files of weights that are still to be downloaded."""

    def complete(self) -> None:
        for name, remote in self.missing.items():
            if (self.folder / f"{name}.part").exists():
                log.warning("Going on with the download of %s, once no other run is at it.", name)
            with FileLock(self.folder / f"{name}.lock"):
                if not (self.folder / name).exists():
                    self._download(name, remote)

    def _download(self, name: str, remote: HfFileMetadata) -> None:
        """Keep what has arrived if this is cut short. The hub's client would start again."""
        part = self.folder / f"{name}.part"
        log.warning(
            "Downloading %s of %s (%.4g MB) from the Hugging Face hub to %s. This happens once.",
            *(name, self.model, round((remote.size or 0) / 1e6, 1), self.folder),
        )
        try:
            with part.open("ab") as file:
                http_get(
                    hf_hub_url(self.model, name, revision=self.folder.name),
                    file,
                    resume_size=file.tell(),
                    headers=build_hf_headers(),
                    expected_size=remote.size,
                    displayed_filename=name,
                    tqdm_class=partial(tqdm, mininterval=0.5 if sys.stderr.isatty() else 10),  # type: ignore[arg-type]
                )
        except Exception as error:
            raise BoawError(
                f"The download of {self.model} to {part} stopped: {error}\n"
                "The same command resumes from here."
            ) from error
        # The hub names a large file by its SHA-256.
        if len(remote.etag or "") == 64 and file_digest(part) != remote.etag:
            part.unlink()
            raise BoawError(f"{name} of {self.model} arrived damaged. Give the command again.")
        part.replace(self.folder / name)


def find_snapshot(model: str, revision: str | None) -> Snapshot:
    """Fetch a model's settings. A commit that is in the cache needs no connection."""
    revision = revision or PINNED.get(model, "main")
    cached = None
    try:
        cached = _cached(model, revision)
        if cached and re.fullmatch("[0-9a-f]{40}", revision):
            return cached
        return _remote(model, revision)
    except Exception as error:  # The client changes its HTTP library from release to release.
        if cached:
            return cached
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot use the hub's cache: {error}. Set HF_HOME.") from error
        raise InputError(
            f"The encoder {model!r} is not a folder, and cannot be fetched from the Hugging Face "
            f"hub at revision {revision} ({type(error).__name__}). Either check the name and the "
            "connection; or use --preset classic, which needs no download; or copy the model's "
            f"config.json and {WEIGHTS} into a folder, and give that as the front end's model: "
            "with the presets, --set streams.pretrained.frontend.model=FOLDER."
        ) from error


def weight_files(folder: Path) -> list[str]:
    """Name the files that hold the weights of the model in a folder."""
    if (folder / WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [WEIGHTS]
    shards = json.loads((folder / _INDEX).read_bytes())["weight_map"].values()
    return sorted({Path(shard).name for shard in shards})


def _cached(model: str, revision: str) -> Snapshot | None:
    config = try_to_load_from_cache(model, SETTINGS[0], revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    whole = all((folder / name).exists() for name in weight_files(folder))
    return Snapshot(model, folder, {}) if whole else None


def _remote(model: str, revision: str) -> Snapshot:
    def describe(name: str, commit: str) -> HfFileMetadata:
        url = hf_hub_url(model, name, revision=commit)
        return get_hf_file_metadata(url, timeout=_PATIENCE_SECONDS)

    describe(SETTINGS[0], revision)  # It fails at once, where a download would keep trying.
    folder = Path(hf_hub_download(model, SETTINGS[0], revision=revision)).parent
    for name in (*SETTINGS[1:], _INDEX):
        with suppress(EntryNotFoundError):
            hf_hub_download(model, name, revision=folder.name)
    missing = {}
    with suppress(EntryNotFoundError):  # The checkpoint then says which weights it needs.
        lacking = [name for name in weight_files(folder) if not (folder / name).exists()]
        missing = {name: describe(name, folder.name) for name in lacking}
    return Snapshot(model, folder, missing)
