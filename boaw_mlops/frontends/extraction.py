"""Run front ends over a corpus, through the cache."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from itertools import chain, product, starmap, zip_longest
from typing import NamedTuple

import numpy as np

from boaw_mlops.base.cache import Cache, Entry
from boaw_mlops.base.provenance import code_digest, versions
from boaw_mlops.base.records import Array, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.frames import FrameFile, Shelf, as_bytes, read_frames, write_frames
from boaw_mlops.frontends.spectra import Analysis
from boaw_mlops.waveform.degradations import Degradation
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation

TASK_SECONDS = 60
"""Audio in a task: enough to outweigh sending it, little enough to keep all workers busy."""
MOST_SECONDS = 3600
"""A task holds its rows in memory, so a recording with more is divided, and decoded again."""
WORTH_PROCESSES = 1200
"""Seconds of audio. Threads finish less than that sooner, because processes take time to start."""


class _Take(NamedTuple):
    utterance: Utterance
    degradation: Degradation | None

    @property
    def key(self) -> str:
        audio = self.utterance.digest
        return audio if self.degradation is None else f"{audio} {self.degradation.key}"

    def entry(self, method: str, cache: Cache) -> Entry:
        return Entry(cache.path("frames", digest(self.key, method), ""))


_Rows = dict[str, bytes]
"""Of one take, by the identity of the front end."""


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
    order = [take.key for take in takes]
    heard = digest(order, method_digest(preparation))
    identities = [digest(frontend.identity()) for frontend in frontends]
    files: dict[str, FrameFile] = {}
    wanted: dict[str, BaseFrontEnd] = {}
    for identity, frontend in zip(identities, frontends, strict=True):
        if isinstance(frontend, FeatureTable):
            files[identity] = _looked_up(frontend, identity, utterances, cache)
        elif workers.remote and (packed := _unpack(digest(heard, identity), cache)):
            files[identity] = packed
        else:
            wanted[identity] = frontend
    if not wanted:
        return [files[identity] for identity in identities]
    with ExitStack() as stack:
        shelves = {identity: stack.enter_context(Shelf.within(cache.root)) for identity in wanted}
        for rows in _extracted(takes, wanted, preparation, cache, workers):
            for take, identity in product(rows, shelves):
                shelves[identity].put(take, rows[take][identity])
        for identity, shelf in shelves.items():
            in_order, key = map(shelf.get, order), digest(heard, identity)
            files[identity] = _pack(in_order, key, cache, keep=workers.remote)
    return [files[identity] for identity in identities]


def method_digest(preparation: Preparation) -> str:
    """Fingerprint what shapes every front end's rows. FFmpeg's codecs degrade the copies."""
    return digest(preparation, code_digest("frontends", "waveform"), versions("av"))


def _looked_up(
    table: FeatureTable, identity: str, utterances: Sequence[Utterance], cache: Cache
) -> FrameFile:
    """A table's rows follow file names, not audio, so a degraded copy has its original's."""
    names = [(u.file, u.start, u.end, u.channel, u.recording) for u in utterances]
    key = digest(names, identity, code_digest("frontends", "corpus"))
    if packed := _unpack(key, cache):
        return packed
    distinct = dict(zip(names, utterances, strict=True))
    if len(distinct) == len(names):
        return _pack(table.rows_for(utterances), key, cache, keep=True)
    once = _looked_up(table, identity, list(distinct.values()), cache).open()
    places = {name: place for place, name in enumerate(distinct)}
    blocks = once.blocks(np.array([places[name] for name in names]))
    return _pack(chain.from_iterable(block for _, block in blocks), key, cache, keep=True)


def _extracted(
    takes: Sequence[_Take],
    frontends: Mapping[str, BaseFrontEnd],
    preparation: Preparation,
    cache: Cache,
    workers: Workers,
) -> Iterator[dict[str, _Rows]]:
    if all(frontend.in_python for frontend in frontends.values()):
        method = method_digest(preparation)
        new = (take.utterance.seconds for take in takes if not take.entry(method, cache).exists())
        workers = workers.apart(worth_starting=sum(new) > WORTH_PROCESSES)
    task, chunks = partial(_rows, frontends, preparation, cache), _chunks(takes)
    return workers.stream(task, chunks, len(chunks), "Extracting")


def _rows(
    frontends: Mapping[str, BaseFrontEnd],
    preparation: Preparation,
    cache: Cache,
    takes: Sequence[_Take],
) -> dict[str, _Rows]:
    """Read these takes' rows from the cache, and compute and store those that it lacks."""
    rows: dict[str, _Rows] = {}
    lacking: dict[str, list[tuple[_Take, Entry]]] = defaultdict(list)
    method = method_digest(preparation)
    for take in takes:
        rows[take.key] = _read(entry := take.entry(method, cache))
        if frontends.keys() - rows[take.key].keys():
            lacking[take.utterance.digest].append((take, entry))
    recordings = by_recording([each[0][0].utterance for each in lacking.values()])
    for utterance, samples in chain.from_iterable(map(read_recording, recordings)):
        if samples_digest(samples) != utterance.digest:
            raise InputError(f"{utterance.path} has changed since it was checked. Run again.")
        for take, entry in lacking[utterance.digest]:
            degradation = take.degradation
            heard = degradation.apply(samples, utterance.digest) if degradation else samples
            analysis = Analysis(preparation.apply(heard))
            own = rows[take.key]
            for identity, frontend in frontends.items():
                if identity not in own:
                    own[identity] = as_bytes(frontend.extract_from(analysis))
            _write(own, entry)
    return {take: {identity: own[identity] for identity in frontends} for take, own in rows.items()}


def _read(entry: Entry) -> _Rows:
    if not entry.read_into(content := BytesIO()):
        return {}
    sizes = json.loads(content.readline())
    return {identity: content.read(size) for identity, size in sizes.items()}


def _write(rows: _Rows, entry: Entry) -> None:
    """A take's front ends share one entry, because a file costs more than most of them."""
    sizes = json.dumps({identity: len(content) for identity, content in rows.items()})
    entry.write(BytesIO(b"".join([sizes.encode(), b"\n", *rows.values()])))


def _chunks(takes: Sequence[_Take]) -> list[list[_Take]]:
    """Group the distinct takes of whole recordings into tasks of about `TASK_SECONDS`."""
    distinct: dict[str, dict[str, _Take]] = defaultdict(dict)
    for take in takes:
        distinct[take.utterance.digest][take.key] = take
    chunks: list[list[_Take]] = []
    seconds = math.inf
    for recording in by_recording(list({u.digest: u for u, _ in takes}.values())):
        for index, utterance in enumerate(recording):
            if seconds >= (MOST_SECONDS if index else TASK_SECONDS):
                chunks.append([])
                seconds = 0
            own = distinct[utterance.digest].values()
            chunks[-1] += [_Take(utterance, take.degradation) for take in own]
            seconds += utterance.seconds * len(own)
    return chunks


def _packed(key: str, cache: Cache) -> Entry:
    return Entry(cache.path("packed", key, ""))


def _unpack(key: str, cache: Cache) -> FrameFile | None:
    frames = read_frames(entry := _packed(key, cache), cache.root)
    return None if frames is None else FrameFile(key, entry, frames)


def _pack(utterances: Iterable[Array], key: str, cache: Cache, *, keep: bool) -> FrameFile:
    """Join rows into this process's own frames. With `keep`, the cache gets a copy."""
    entry = _packed(key, cache) if keep else None
    return FrameFile(key, entry, write_frames(utterances, entry, cache.root))
