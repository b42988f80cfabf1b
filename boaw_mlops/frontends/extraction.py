"""Run front ends over a corpus, through the cache."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO

import numpy as np

from boaw_mlops.base.cache import READING_ARRAYS, Cache, Entry
from boaw_mlops.base.provenance import code_digest
from boaw_mlops.base.records import Array, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable, FrontEnd
from boaw_mlops.frontends.frames import FrameFile, read_frames, write_frames

TASK_SECONDS = 60
"""Audio in a task: enough to outweigh sending it, little enough to keep all workers busy."""


def extract(
    utterances: Sequence[Utterance], frontends: Sequence[FrontEnd], cache: Cache, workers: Workers
) -> list[FrameFile]:
    """Give each front end's rows for these measured utterances, in their order.

    A recording is decoded once for all front ends, and not at all if its rows are cached.
    """
    keys: list[str] = []
    files: dict[str, FrameFile] = {}
    unpacked: dict[str, _Entries] = {}
    audio = digest([utterance.digest for utterance in utterances])
    for frontend in frontends:
        identity = digest(frontend.identity(), code_digest("frontends"))
        if isinstance(frontend, FeatureTable):  # Its rows follow file names, not audio.
            names = [(u.file, u.start, u.end, u.channel) for u in utterances]
            keys.append(key := digest(names, identity, code_digest("corpus")))
            files[key] = _packed(key, cache) or _pack(frontend.rows_for(utterances), key, cache)
            continue
        keys.append(key := digest(audio, identity))
        if file := files.get(key) or _packed(key, cache):
            files[key] = file
        else:
            unpacked[key] = _Entries(frontend, identity, cache)
    if unpacked:
        task = partial(_fill, list(unpacked.values()))
        results = workers.map(task, _chunks(utterances), "Extracting")
        unsaved = {entry: rows for result in results for entry, rows in result.items()}
        for key, entries in unpacked.items():
            files[key] = _pack((entries.rows(u, unsaved) for u in utterances), key, cache)
    return [files[key] for key in keys]


@dataclass(frozen=True)
class _Entries:
    """One front end's rows in the cache, a file for each distinct utterance."""

    frontend: FrontEnd
    identity: str
    cache: Cache

    def entry(self, audio: str) -> Entry:
        return Entry(self.cache.path("frames", digest(audio, self.identity), ".npy"))

    def rows(self, utterance: Utterance, unsaved: Mapping[Entry, Array]) -> Array:
        """Read an entry, which may have been lost since its task wrote it."""
        if (entry := self.entry(utterance.digest)) in unsaved:
            return unsaved[entry]
        if entry.read_into(content := BytesIO()):
            with READING_ARRAYS:
                return np.asarray(np.load(content))
        ((_, samples),) = read_recording([utterance])
        if samples_digest(samples) != utterance.digest:
            raise InputError(f"{utterance.path} has changed since it was checked. Run again.")
        _save(rows := self.frontend.extract(samples), entry)
        return rows


def _save(rows: Array, entry: Entry) -> bool:
    np.save(content := BytesIO(), rows)
    return entry.write(content)


def _fill(targets: Sequence[_Entries], recordings: list[list[Utterance]]) -> dict[Entry, Array]:
    """Write the entries that these recordings lack, and give those that the cache did not take."""
    unsaved = {}
    for recording in recordings:
        lacking = {
            u.digest: [t for t in targets if not t.entry(u.digest).read_into(BytesIO())]
            for u in recording
        }
        if wanted := [u for u in recording if lacking[u.digest]]:
            for utterance, samples in read_recording(wanted):
                # Filed by what was really read, lest a file edited just now spoil later runs.
                audio = samples_digest(samples)
                for entries in lacking[utterance.digest]:
                    rows, entry = entries.frontend.extract(samples), entries.entry(audio)
                    if not _save(rows, entry):
                        unsaved[entry] = rows
    return unsaved


def _chunks(utterances: Sequence[Utterance]) -> list[list[list[Utterance]]]:
    """Group whole recordings into tasks of about `TASK_SECONDS`."""
    chunks: list[list[list[Utterance]]] = []
    room = 0.0
    for recording in by_recording(list({u.digest: u for u in utterances}.values())):
        if room <= 0:
            chunks.append([])
            room = TASK_SECONDS
        chunks[-1].append(recording)
        room -= sum(utterance.seconds for utterance in recording)
    return chunks


def _packed(key: str, cache: Cache) -> FrameFile | None:
    frames = read_frames(entry := Entry(cache.path("packed", key, ".npy")), cache.root)
    return None if frames is None else FrameFile(key, entry, frames)


def _pack(utterances: Iterable[Array], key: str, cache: Cache) -> FrameFile:
    entry = Entry(cache.path("packed", key, ".npy"))
    return FrameFile(key, entry, write_frames(utterances, entry, cache.root))
