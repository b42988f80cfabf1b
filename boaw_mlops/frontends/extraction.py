"""Run front ends over a corpus, through the cache."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import chain, starmap, zip_longest
from typing import NamedTuple

import numpy as np

from boaw_mlops.base.cache import READING_ARRAYS, Cache, Entry
from boaw_mlops.base.provenance import code_digest
from boaw_mlops.base.records import Array, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.frames import FrameFile, read_frames, write_frames
from boaw_mlops.waveform.degradations import Degradation
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation

TASK_SECONDS = 60
"""Audio in a task: enough to outweigh sending it, little enough to keep all workers busy."""


class _Take(NamedTuple):
    utterance: Utterance
    degradation: Degradation | None


def extract(
    utterances: Sequence[Utterance],
    frontends: Sequence[BaseFrontEnd],
    cache: Cache,
    workers: Workers,
    preparation: Preparation = AS_RECORDED,
    degradations: Sequence[Degradation | None] = (),
) -> list[FrameFile]:
    """Give each front end's rows for these measured utterances, in their order.

    `degradations`, if given, has one for each utterance, which may then be listed several times.
    A recording is decoded once for all front ends, and not at all if its rows are cached.
    """
    takes = list(starmap(_Take, zip_longest(utterances, degradations)))
    keys: list[str] = []
    files: dict[str, FrameFile] = {}
    unpacked: dict[str, _Entries] = {}
    audio = digest([_key(u.digest, degradation) for u, degradation in takes])
    for frontend in frontends:
        if isinstance(frontend, FeatureTable):
            table = _looked_up(frontend, utterances, cache)
            keys.append(table.key)
            files[table.key] = table
            continue
        identity = digest(frontend.identity(), preparation, code_digest("frontends", "waveform"))
        keys.append(key := digest(audio, identity))
        if file := files.get(key) or _packed(key, cache):
            files[key] = file
        else:
            unpacked[key] = _Entries(frontend, preparation, identity, cache)
    if unpacked:
        task = partial(_fill, list(unpacked.values()))
        results = workers.map(task, _chunks(takes), "Extracting")
        unsaved = {entry: rows for result in results for entry, rows in result.items()}
        for key, entries in unpacked.items():
            files[key] = _pack((entries.rows(take, unsaved) for take in takes), key, cache)
    return [files[key] for key in keys]


def _looked_up(table: FeatureTable, utterances: Sequence[Utterance], cache: Cache) -> FrameFile:
    """A table's rows follow file names, not audio, so a degraded copy has its original's."""
    names = [(u.file, u.start, u.end, u.channel) for u in utterances]
    key = digest(names, table.identity(), code_digest("frontends", "corpus"))
    if file := _packed(key, cache):
        return file
    distinct = dict(zip(names, utterances, strict=True))
    if len(distinct) == len(names):
        return _pack(table.rows_for(utterances), key, cache)
    once = _looked_up(table, list(distinct.values()), cache).open()
    rows = dict(zip(distinct, once, strict=True))
    return _pack((rows[name] for name in names), key, cache)


def _key(audio: str, degradation: Degradation | None) -> str:
    return audio if degradation is None else f"{audio} {degradation.key}"


def _heard(
    samples: Array, audio: str, degradation: Degradation | None, preparation: Preparation
) -> Array:
    return preparation.apply(degradation.apply(samples, audio) if degradation else samples)


@dataclass(frozen=True)
class _Entries:
    """One front end's rows in the cache, a file for each distinct take."""

    frontend: BaseFrontEnd
    preparation: Preparation
    identity: str
    cache: Cache

    def entry(self, audio: str, degradation: Degradation | None) -> Entry:
        name = digest(_key(audio, degradation), self.identity)
        return Entry(self.cache.path("frames", name, ".npy"))

    def holds(self, take: _Take) -> bool:
        return self.entry(take.utterance.digest, take.degradation).read_into(BytesIO())

    def rows(self, take: _Take, unsaved: Mapping[Entry, Array]) -> Array:
        """Read an entry, which may have been lost since its task wrote it."""
        utterance, degradation = take
        if (entry := self.entry(utterance.digest, degradation)) in unsaved:
            return unsaved[entry]
        if entry.read_into(content := BytesIO()):
            with READING_ARRAYS:
                return np.asarray(np.load(content))
        ((_, samples),) = read_recording([utterance])
        if samples_digest(samples) != utterance.digest:
            raise InputError(f"{utterance.path} has changed since it was checked. Run again.")
        heard = _heard(samples, utterance.digest, degradation, self.preparation)
        _save(rows := self.frontend.extract(heard), entry)
        return rows


def _save(rows: Array, entry: Entry) -> bool:
    np.save(content := BytesIO(), rows)
    return entry.write(content)


def _fill(targets: Sequence[_Entries], takes: Sequence[_Take]) -> dict[Entry, Array]:
    """Write the entries that these takes lack, and give those that the cache did not take."""
    lacking: dict[str, list[tuple[Degradation | None, list[_Entries]]]] = defaultdict(list)
    for take in takes:
        if missing := [entries for entries in targets if not entries.holds(take)]:
            lacking[take.utterance.digest].append((take.degradation, missing))
    recordings = by_recording(list({u.digest: u for u, _ in takes if u.digest in lacking}.values()))
    unsaved = {}
    for utterance, samples in chain.from_iterable(map(read_recording, recordings)):
        # Filed by what was really read, lest a file edited just now spoil later runs.
        audio = samples_digest(samples)
        for degradation, missing in lacking[utterance.digest]:
            heard = _heard(samples, audio, degradation, targets[0].preparation)
            for entries in missing:
                rows, entry = entries.frontend.extract(heard), entries.entry(audio, degradation)
                if not _save(rows, entry):
                    unsaved[entry] = rows
    return unsaved


def _chunks(takes: Sequence[_Take]) -> list[list[_Take]]:
    """Group the distinct takes of whole recordings into tasks of about `TASK_SECONDS`."""
    distinct: dict[str, dict[str, _Take]] = defaultdict(dict)
    for take in takes:
        distinct[take.utterance.digest][_key("", take.degradation)] = take
    chunks: list[list[_Take]] = []
    room = 0.0
    for recording in by_recording(list({u.digest: u for u, _ in takes}.values())):
        if room <= 0:
            chunks.append([])
            room = TASK_SECONDS
        own = [_Take(u, t.degradation) for u in recording for t in distinct[u.digest].values()]
        chunks[-1] += own
        room -= sum(take.utterance.seconds for take in own)
    return chunks


def _packed(key: str, cache: Cache) -> FrameFile | None:
    frames = read_frames(entry := Entry(cache.path("packed", key, ".npy")), cache.root)
    return None if frames is None else FrameFile(key, entry, frames)


def _pack(utterances: Iterable[Array], key: str, cache: Cache) -> FrameFile:
    entry = Entry(cache.path("packed", key, ".npy"))
    return FrameFile(key, entry, write_frames(utterances, entry, cache.root))
