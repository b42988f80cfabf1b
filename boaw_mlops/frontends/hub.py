"""Fetches a model from the Hugging Face hub, into the cache that the hub's other clients use."""

import logging
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from filelock import FileLock
from huggingface_hub import (
    HfFileMetadata,
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, tqdm  # type: ignore[attr-defined]

from boaw_mlops.base.files import atomic_write
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.frontends.model_files import (
    INDEX,
    SETTINGS,
    WEIGHTS,
    checksum,
    is_intact,
    read_extractor,
    read_json,
    weight_files,
)

log = logging.getLogger(__name__)

_WHISPER_SMALL = "973afd24965f72e36ca33b3055d56a652f456b4d"
PINNED = {"openai/whisper-small": _WHISPER_SMALL}
"""The commits that these names stand for, unless a revision is given."""
_CHECKSUMS = {_WHISPER_SMALL: "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b"}
"""The SHA-256 of the weights at those commits."""


@dataclass(frozen=True)
class Snapshot:
    """A commit of a model, whose settings are at hand."""

    model: str
    folder: Path
    """Named after the commit."""
    missing: dict[str, HfFileMetadata]
    """The files of weights that are still to be downloaded."""
    _checksums: dict[str, str] = field(default_factory=dict)

    def complete(self) -> None:
        for name, remote in self.missing.items():
            if not (self.folder / name).exists():
                with self._lock(name):
                    if not (self.folder / name).exists():
                        self._download(name, remote)

    def verify(self, name: str, blocks: int) -> str:
        """Download a file again if what these blocks use is damaged. Give its published SHA-256."""
        if not self._is_intact(name, blocks):
            try:
                remote = _describe(self.model, name, self.folder.name)
            except Exception as error:
                raise InputError(
                    f"{self.folder / name} is damaged, and the Hugging Face hub cannot be reached "
                    f"({type(error).__name__}). Give the command again with a connection, which "
                    "replaces the file."
                ) from error
            with self._lock(name):
                if not self._is_intact(name, blocks):
                    log.warning("%s is damaged, and is replaced.", self.folder / name)
                    self._download(name, remote)
        return self._checksums[name]

    def _is_intact(self, name: str, blocks: int) -> bool:
        if name not in self._checksums:
            self._checksums[name] = self._known_checksum(name) or self._ask_for_checksum(name)
        return is_intact(self.folder / name, self._checksums[name], blocks)

    def _known_checksum(self, name: str) -> str | None:
        """Look in our note beside the file, or in the name that the hub's client links it to."""
        file, note = self.folder / name, self.folder / f"{name}.sha256"
        noted = note.read_text("ascii", "replace") if note.exists() else None
        linked = file.readlink().name if file.is_symlink() else None
        return _sha256(noted) or _sha256(linked) or _CHECKSUMS.get(self.folder.name)

    def _ask_for_checksum(self, name: str) -> str:
        published = None
        with suppress(Exception):  # There may be no connection, or the cache may be read-only.
            if published := _sha256(_describe(self.model, name, self.folder.name).etag):
                self._note_checksum(name, published)
        if not published:
            log.warning("Without the hub, %s cannot be checked for damage.", self.folder / name)
        return published or checksum(self.folder / name)

    def _note_checksum(self, name: str, published: str) -> None:
        with atomic_write(self.folder / f"{name}.sha256") as note:
            note.write(published.encode())
        self._checksums[name] = published

    def _lock(self, name: str) -> FileLock:
        if (self.folder / f"{name}.part").exists():
            log.warning("Going on with the download of %s, once no other run is at it.", name)
        return FileLock(self.folder / f"{name}.lock")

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
        if _sha256(remote.etag) not in (None, arrived := checksum(part)):
            part.unlink()
            raise BoawError(f"{name} of {self.model} arrived damaged. Give the command again.")
        self._note_checksum(name, arrived)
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
    except InputError:
        raise
    except Exception as error:  # The client changes its HTTP library from release to release.
        if cached:
            return cached
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot use the hub's cache: {error}. Set HF_HOME.") from error
        raise InputError(
            f"The encoder {model!r} is not a folder, and cannot be fetched from the Hugging Face "
            f"hub at revision {revision} ({type(error).__name__}). Either check the name and the "
            "connection, and for a gated or private model set HF_TOKEN; or use --preset classic, "
            f"which needs no download; or copy the model's {SETTINGS[0]}, {SETTINGS[1]} and "
            f"{WEIGHTS} into a folder, and give that as the front end's model: with the presets, "
            "--set streams.pretrained.frontend.model=FOLDER."
        ) from error


def _cached(model: str, revision: str) -> Snapshot | None:
    config = try_to_load_from_cache(model, SETTINGS[0], revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    whole = all((folder / name).exists() for name in weight_files(folder))
    return Snapshot(model, folder, {}) if whole and _has_settings(model, folder) else None


def _has_settings(model: str, folder: Path) -> bool:
    """Whether the cache tells how the model wants its waveform, or that the hub does not say."""
    if read_json(folder / SETTINGS[0]).get("model_type") == "whisper" or read_extractor(folder):
        return True
    return all(try_to_load_from_cache(model, name, revision=folder.name) for name in SETTINGS)


def _remote(model: str, revision: str) -> Snapshot:
    _describe(model, SETTINGS[0], revision)  # It fails at once, where a download would keep trying.
    folder = Path(hf_hub_download(model, SETTINGS[0], revision=revision)).parent
    for name in (*SETTINGS[1:], INDEX):
        _fetch_if_published(model, name, folder.name)
    missing = {}
    with suppress(EntryNotFoundError):  # The checkpoint then says which weights it needs.
        lacking = [name for name in weight_files(folder) if not (folder / name).exists()]
        missing = {name: _describe(model, name, folder.name) for name in lacking}
    return Snapshot(model, folder, missing)


def _fetch_if_published(model: str, name: str, commit: str) -> None:
    """The client reports a lost connection as a missing file too. A mirror may answer 403."""
    try:
        hf_hub_download(model, name, revision=commit)
    except EntryNotFoundError as error:
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if not (isinstance(answer, HfHubHTTPError) and answer.response.status_code in (403, 404)):
            raise


def _describe(model: str, name: str, revision: str) -> HfFileMetadata:
    url = hf_hub_url(model, name, revision=revision)
    return get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)


def _sha256(etag: str | None) -> str | None:
    """The hub names a large file by its SHA-256."""
    return etag if re.fullmatch("[0-9a-f]{64}", etag or "") else None
