"""Fetches a model from the Hugging Face hub, into the cache that the hub's other clients use.

Each part of a file of weights arrives in a file of its own, where a download can resume, and is
checked there. It then goes to its place in a sparse file that is laid out as the published one.
That has another name, because other clients take whatever has the published name for the whole.
"""

import logging
import os
import re
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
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
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    http_stream_backoff,
    tqdm,
)

from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.progress import suspended
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.frontends.model_files import (
    INDEX,
    SETTINGS,
    WEIGHTS,
    Part,
    checksum,
    lacking_parts,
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
    has_weights: bool = True
    """False if the hub has none in safetensors format."""
    _checksums: dict[str, str] = field(default_factory=dict)

    def fetch(self, name: str, blocks: int) -> tuple[Path, str]:
        """Give a file with all that these blocks use of `name`, and the published SHA-256."""
        if not (file := self._intact(name, blocks)):
            try:
                remote = _describe(self.model, name, self.folder.name)
            except Exception as error:
                raise InputError(
                    f"{self.folder / name} is damaged or lacks weights that are needed, and the "
                    f"Hugging Face hub cannot be reached ({type(error).__name__}). Give the "
                    "command again with a connection, which fetches them."
                ) from error
            if any(self.folder.glob(f"{name}*.part")):
                log.warning("Going on with the download of %s, once no other run is at it.", name)
            with FileLock(self.folder / f"{name}.lock"):
                try:
                    file = self._intact(name, blocks) or self._complete(name, blocks, remote)
                except Exception as error:
                    raise BoawError(
                        f"The download of {self.model} to {self.folder} stopped: {error}\n"
                        "The same command resumes from here."
                    ) from error
        return file, self._checksums[name]

    def _intact(self, name: str, blocks: int) -> Path | None:
        whole = self.folder / name
        for file in filter(Path.exists, _places(self.folder, name)):
            if name not in self._checksums:
                known = self._known_checksum(name) or self._ask_for_checksum(name)
                if not known and file != whole:
                    return None  # Nothing would tell its holes from weights.
                self._checksums[name] = known or checksum(whole)
            if not lacking_parts(file, self._checksums[name], blocks):
                return file
        return None

    def _known_checksum(self, name: str) -> str | None:
        """Look in our note beside the file, or in the name that the hub's client links it to."""
        file, note = self.folder / name, self.folder / f"{name}.sha256"
        noted = note.read_text("ascii", "replace") if note.exists() else None
        linked = file.readlink().name if file.is_symlink() else None
        return _sha256(noted) or _sha256(linked) or _CHECKSUMS.get(self.folder.name)

    def _ask_for_checksum(self, name: str) -> str | None:
        published = None
        with suppress(Exception):  # There may be no connection, or the cache may be read-only.
            if published := _sha256(_describe(self.model, name, self.folder.name).etag):
                self._note_checksum(name, published)
        if not published:
            log.warning("Without the hub, %s cannot be checked for damage.", self.folder / name)
        return published

    def _note_checksum(self, name: str, published: str) -> None:
        with atomic_write(self.folder / f"{name}.sha256") as note:
            note.write(published.encode())
        self._checksums[name] = published

    def _complete(self, name: str, blocks: int, remote: HfFileMetadata) -> Path:
        """Download the parts that are lacking or damaged. Give the file that then holds them."""
        url = hf_hub_url(self.model, name, revision=self.folder.name)
        if published := _sha256(remote.etag) or self._known_checksum(name):
            self._note_checksum(name, published)
        whole, sparse = _places(self.folder, name)
        if whole.exists():
            log.warning("%s is damaged.", whole)
        mendable = os.access(whole, os.W_OK) and whole.stat().st_size == remote.size
        file = whole if mendable else sparse
        parts = lacking_parts(file, published, blocks)
        if not (remote.size and _serves_ranges(url)):
            parts = [Part(0, None, published)]
            _staged(whole, parts[0]).unlink(missing_ok=True)
        sizes = {part: (part.stop or remote.size or 0) - part.start for part in parts}
        total = sum(size - _kept(_staged(whole, part), size) for part, size in sizes.items())
        log.warning(
            "Downloading %.4g MB of %s of %s from the Hugging Face hub to %s. This happens once.",
            *(round(total / 1e6, 1), name, self.model, self.folder),
        )
        pause = 0.5 if sys.stderr.isatty() else 10
        bar = tqdm(desc=name, total=total, unit="B", unit_scale=True, mininterval=pause)  # type: ignore[no-untyped-call]
        with suspended(), bar:
            for part, size in sizes.items():
                staged = _staged(whole, part)
                _download(url, part, size, staged, bar)
                if part.sha256 not in (None, arrived := checksum(staged)):
                    staged.unlink()
                    raise BoawError(f"Bytes of {name} arrived damaged.")
                if part.stop is None:
                    self._note_checksum(name, arrived)
                    return staged.replace(whole)
                _move_into(file, remote.size, staged, part.start)
        return file


def _places(folder: Path, name: str) -> tuple[Path, Path]:
    """Give where the whole file would be, and where some of its parts."""
    return folder / name, folder / f"{name}.sparse"


def _staged(whole: Path, part: Part) -> Path:
    return Path(f"{whole}.{part.start}.part" if part.stop else f"{whole}.part")


def _kept(staged: Path, size: int) -> int:
    """Count the bytes that have arrived. Drop them if a server has sent more than the part."""
    if staged.exists() and staged.stat().st_size > size:
        staged.unlink()
    return staged.stat().st_size if staged.exists() else 0


def _serves_ranges(url: str) -> bool:
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with http_stream_backoff("GET", url, headers=_headers(0, 1), timeout=timeout) as response:
        return response.status_code == HTTPStatus.PARTIAL_CONTENT


def _download(url: str, part: Part, size: int, staged: Path, bar: tqdm) -> None:
    """Keep what has arrived if this is cut short. The hub's client would start again."""
    with staged.open("ab") as file:
        http_get(
            url,
            file,
            resume_size=file.tell(),
            headers=_headers(part.start, part.stop),
            expected_size=size or None,
            _tqdm_bar=bar,
        )


def _headers(start: int, stop: int | None) -> dict[str, str]:
    """A server that may compress its answer can ignore the range."""
    wanted = {"Range": f"bytes={start}-{stop - 1}"} if stop else {}
    return build_hf_headers() | {"Accept-Encoding": "identity"} | wanted


def _move_into(file: Path, size: int | None, staged: Path, start: int) -> None:
    """Write in place, because other jobs may be reading other parts."""
    with staged.open("rb") as source, file.open("r+b" if file.exists() else "wb") as target:
        if target.seek(0, os.SEEK_END) != size:
            target.truncate(size)
        target.seek(start)
        shutil.copyfileobj(source, target)
    staged.unlink()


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
    held = all(_holds(folder, name) for name in weight_files(folder))
    return Snapshot(model, folder) if held and _has_settings(model, folder) else None


def _holds(folder: Path, name: str) -> bool:
    return any(map(Path.exists, _places(folder, name)))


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
    try:
        for name in weight_files(folder):
            if not _holds(folder, name):
                _describe(model, name, folder.name)
    except EntryNotFoundError:
        return Snapshot(model, folder, has_weights=False)
    return Snapshot(model, folder)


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
