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
from boaw_mlops.base.provenance import code_digest, library_versions
from boaw_mlops.base.records import Array, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.base import BaseFrontEnd, extract_each
from boaw_mlops.frontends.frames import (
    FrameFile,
    MatrixStore,
    Pieces,
    as_bytes,
    read_frames,
    write_frames,
)
from boaw_mlops.waveform.cuts import UNCUT, Lengths
from boaw_mlops.waveform.degradations import Degradation
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation, Prepared

CHUNK_SECONDS = 60
"""Audio sent to a worker at once: enough to outweigh sending it, little enough to keep all busy."""
MOST_SECONDS = 1200
"""A chunk's rows are held in memory, so a longer recording is divided, and decoded again."""
WORTH_PROCESSES = 1200
"""Seconds of audio. Threads finish less than that sooner, because processes take time to start."""


class _Variant(NamedTuple):
    """An utterance as it was recorded, or under one degradation."""

    utterance: Utterance
    degradation: Degradation | None

    @property
    def key(self) -> str:
        audio = self.utterance.digest
        return audio if self.degradation is None else f"{audio} {self.degradation.key}"

    def entry(self, method: str, cache: Cache) -> Entry:
        return Entry(cache.path("frames", digest(self.key, method), ""))


class Extracted(NamedTuple):
    files: list[FrameFile]
    """For each front end, the rows of each piece."""
    pieces: Pieces


_Rows = dict[str, list[bytes]]
"""Maps the identity of a front end to its rows for each piece of one variant."""
_PIECES = "pieces"
"""Stands among the front ends' identities for the rows that `Pieces.of` reads."""


def extract(
    utterances: Sequence[Utterance],
    frontends: Sequence[BaseFrontEnd],
    cache: Cache,
    workers: Workers,
    preparation: Preparation = AS_RECORDED,
    degradations: Sequence[Degradation | None] = (),
    lengths: Lengths = UNCUT,
) -> Extracted:
    """Give each front end's rows for the pieces of these measured utterances, in their order.

    `degradations`, if given, has one for each utterance, which may then be listed several times.
    A recording is decoded once for all front ends, and not at all if its rows are cached.
    """
    variants = list(starmap(_Variant, zip_longest(utterances, degradations)))
    order = [variant.key for variant in variants]
    audio = digest(order, method_digest(preparation), lengths)
    identities = [digest(frontend.identity()) for frontend in frontends]
    named = dict(zip(identities, frontends, strict=True))
    tables = {name: f for name, f in named.items() if isinstance(f, FeatureTable)}
    keys = {name: digest(audio, name) for name in [*named, _PIECES] if name not in tables}
    files = {
        name: packed
        for name, key in keys.items()
        if workers.remote and (packed := _unpack(key, cache))
    }
    if lacking := keys.keys() - files.keys():
        wanted = {name: frontend for name, frontend in named.items() if name in lacking}
        with ExitStack() as stack:
            stores = {name: stack.enter_context(MatrixStore.within(cache.root)) for name in lacking}
            for rows in _extracted(variants, wanted, preparation, lengths, cache, workers):
                for variant, name in product(rows, stores):
                    stores[name].put(variant, rows[variant][name])
            for name, store in stores.items():
                in_order = chain.from_iterable(map(store.get, order))
                files[name] = _pack(in_order, keys[name], cache, keep=workers.remote)
    pieces = Pieces.of(files[_PIECES].open())
    for name, table in tables.items():
        files[name] = look_up(table, [utterances[row] for row in pieces.owners], cache)
    return Extracted([files[identity] for identity in identities], pieces)


def method_digest(preparation: Preparation) -> str:
    """Fingerprint what shapes every front end's rows. FFmpeg's codecs degrade the copies."""
    return digest(preparation, code_digest("frontends", "waveform"), library_versions("av"))


def look_up(table: FeatureTable, utterances: Sequence[Utterance], cache: Cache) -> FrameFile:
    """A table's rows follow file names, so all pieces and copies of an utterance have the same."""
    names = [(u.file, u.start, u.end, u.channel, u.recording) for u in utterances]
    key = digest(names, table.identity(), code_digest("frontends", "corpus"))
    if packed := _unpack(key, cache):
        return packed
    distinct = dict(zip(names, utterances, strict=True))
    if len(distinct) == len(names):
        return _pack(table.rows_for(utterances), key, cache, keep=True)
    once = look_up(table, list(distinct.values()), cache).open()
    places = {name: place for place, name in enumerate(distinct)}
    blocks = once.blocks(np.array([places[name] for name in names]))
    return _pack(chain.from_iterable(block for _, block in blocks), key, cache, keep=True)


def _extracted(
    variants: Sequence[_Variant],
    frontends: Mapping[str, BaseFrontEnd],
    preparation: Preparation,
    lengths: Lengths,
    cache: Cache,
    workers: Workers,
) -> Iterator[dict[str, _Rows]]:
    if all(frontend.in_python for frontend in frontends.values()):
        method = method_digest(preparation)
        new = (
            variant.utterance.seconds
            for variant in variants
            if not variant.entry(method, cache).exists()
        )
        workers = workers.in_processes(worth_starting=sum(new) > WORTH_PROCESSES)
    rows_of, chunks = partial(_rows, frontends, preparation, lengths, cache), _chunks(variants)
    return workers.stream(rows_of, chunks, "extracting features", "minutes of audio", _minutes)


def _minutes(variants: Sequence[_Variant]) -> float:
    return sum(variant.utterance.seconds for variant in variants) / 60


def _rows(
    frontends: Mapping[str, BaseFrontEnd],
    preparation: Preparation,
    lengths: Lengths,
    cache: Cache,
    variants: Sequence[_Variant],
) -> dict[str, _Rows]:
    """Read these variants' rows from the cache, and compute and store those that it lacks."""
    cached: dict[str, _Cached] = {}
    lacking: dict[str, list[_Variant]] = defaultdict(list)
    method, cut = method_digest(preparation), digest(lengths)
    for variant in variants:
        cached[variant.key] = _Cached(variant.entry(method, cache))
        if not cached[variant.key].holds(cut, frontends):
            lacking[variant.utterance.digest].append(variant)
    recordings = by_recording([each[0].utterance for each in lacking.values()])
    for utterance, samples in chain.from_iterable(map(read_recording, recordings)):
        if samples_digest(samples) != utterance.digest:
            raise InputError(f"{utterance.path} has changed since it was checked. Run again.")
        for variant in lacking[utterance.digest]:
            degradation = variant.degradation
            waveform = degradation.apply(samples, utterance.digest) if degradation else samples
            cached[variant.key].add(cut, preparation.pieces(waveform, lengths), frontends)
    return {variant: own.rows(cut, frontends) for variant, own in cached.items()}


class _Cached:
    """The one cache entry for all pieces and front ends of a variant, since small files are slow.

    Rows are stored by the samples of their piece. So other lengths, as after a corpus has grown,
    cost only the pieces that they change.
    """

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        found = entry.read_into(content := BytesIO())
        cuts, sizes = json.loads(content.readline()) if found else ({}, {})
        self._cuts: dict[str, list[tuple[str, float, bool, float]]] = cuts
        """For each digest of lengths: the digest and the `facts` of each piece."""
        self._rows = {name: content.read(size) for name, size in sizes.items()}

    def holds(self, cut: str, identities: Iterable[str]) -> bool:
        pairs = product(self._cuts.get(cut, ()), identities)
        return cut in self._cuts and all(piece[0] + each in self._rows for piece, each in pairs)

    def add(
        self, cut: str, pieces: Sequence[Prepared], frontends: Mapping[str, BaseFrontEnd]
    ) -> None:
        self._cuts[cut] = []
        for piece in pieces:
            name = samples_digest(piece.samples)
            self._cuts[cut].append((name, *piece.facts))
            lacking = {
                name + key: f for key, f in frontends.items() if name + key not in self._rows
            }
            for key, rows in extract_each(lacking, piece.samples).items():
                self._rows[key] = as_bytes(rows)
        index = json.dumps([self._cuts, {name: len(rows) for name, rows in self._rows.items()}])
        self._entry.write(BytesIO(b"".join([index.encode(), b"\n", *self._rows.values()])))

    def rows(self, cut: str, identities: Iterable[str]) -> _Rows:
        pieces = self._cuts[cut]
        rows = {each: [self._rows[piece[0] + each] for piece in pieces] for each in identities}
        return rows | {_PIECES: [as_bytes(np.array([piece[1:] for piece in pieces]))]}


def _chunks(variants: Sequence[_Variant]) -> list[list[_Variant]]:
    """Group the distinct variants of whole recordings into chunks of about `CHUNK_SECONDS`."""
    distinct: dict[str, dict[str, _Variant]] = defaultdict(dict)
    for variant in variants:
        distinct[variant.utterance.digest][variant.key] = variant
    chunks: list[list[_Variant]] = []
    seconds = math.inf
    for recording in by_recording(list({u.digest: u for u, _ in variants}.values())):
        for index, utterance in enumerate(recording):
            if seconds >= (MOST_SECONDS if index else CHUNK_SECONDS):
                chunks.append([])
                seconds = 0
            own = distinct[utterance.digest].values()
            chunks[-1] += [_Variant(utterance, variant.degradation) for variant in own]
            seconds += utterance.seconds * len(own)
    return chunks


def _packed(key: str, cache: Cache) -> Entry:
    return Entry(cache.path("packed", key, ""))


def _unpack(key: str, cache: Cache) -> FrameFile | None:
    frames = read_frames(entry := _packed(key, cache), cache.root)
    return None if frames is None else FrameFile(key, entry, frames)


def _pack(utterances: Iterable[Array], key: str, cache: Cache, *, keep: bool) -> FrameFile:
    """Join rows into this process's own frames. With `keep`, the cache gets them too."""
    entry = _packed(key, cache) if keep else None
    return FrameFile(key, entry, write_frames(utterances, entry, cache.root))
