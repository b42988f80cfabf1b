"""Run front ends over a corpus, through the cache, into files that can be memory-mapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib.format import write_array_header_1_0

from boaw_mlops.cache import Cache, atomic_write
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable, FrontEnd
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.records import Array, digest
from boaw_mlops.workers import Workers

TASK_SECONDS = 60
"""Audio in a task: enough to outweigh sending it, little enough to keep all workers busy."""
_DAMAGED = (OSError, EOFError, ValueError)


def extract(
    utterances: Sequence[Utterance], frontends: Sequence[FrontEnd], cache: Cache, workers: Workers
) -> list[FrameFile]:
    """Give each front end's rows for these measured utterances, in their order.

    A recording is decoded once for all front ends, and not at all if its rows are cached.
    """
    files: list[FrameFile] = []
    unpacked: dict[FrameFile, _Entries] = {}
    audio = digest([utterance.digest for utterance in utterances])
    for frontend in frontends:
        if isinstance(frontend, FeatureTable):
            files.append(_pack_table(frontend, utterances, cache))
            continue
        entries = _Entries(frontend, digest(frontend.identity()), cache)
        files.append(_frame_file(digest(audio, entries.identity), cache))
        if not _is_packed(files[-1]):
            unpacked[files[-1]] = entries
    if unpacked:
        workers.map(partial(_fill, list(unpacked.values())), _chunks(utterances), "Extracting")
    for file, entries in unpacked.items():
        _pack(map(entries.rows, utterances), file)
    return files


@dataclass(frozen=True)
class _Entries:
    """One front end's rows in the cache, a file for each distinct utterance."""

    frontend: FrontEnd
    identity: str
    cache: Cache

    def path(self, audio: str) -> Path:
        return self.cache.path("frames", digest(audio, self.identity), ".npy")

    def read(self, utterance: Utterance) -> Array | None:
        """Give None if the entry is absent or damaged."""
        try:
            return np.asarray(np.load(self.path(utterance.digest)))
        except _DAMAGED:
            return None

    def write(self, audio: str, samples: Array) -> None:
        rows = self.frontend.extract(samples)
        with atomic_write(self.path(audio)) as file:
            np.save(file, rows)

    def rows(self, utterance: Utterance) -> Array:
        """Read an entry, which may have been lost since its task wrote it."""
        if (rows := self.read(utterance)) is None:
            _fill([self], [[utterance]])
            rows = self.read(utterance)
        if rows is None:
            raise InputError(f"{utterance.path} has changed since it was checked. Run again.")
        return rows


def _fill(targets: Sequence[_Entries], recordings: list[list[Utterance]]) -> None:
    """Write the entries that these recordings lack."""
    for recording in recordings:
        lacking = {u.digest: [t for t in targets if t.read(u) is None] for u in recording}
        if wanted := [u for u in recording if lacking[u.digest]]:
            for utterance, samples in read_recording(wanted):
                # Filed by what was really read, lest a file edited just now spoil later runs.
                audio = samples_digest(samples)
                for entries in lacking[utterance.digest]:
                    entries.write(audio, samples)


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


def _frame_file(key: str, cache: Cache) -> FrameFile:
    return FrameFile(
        key, cache.path("packed", key, ".npy"), cache.path("packed", key, ".offsets.npy")
    )


def _is_packed(file: FrameFile) -> bool:
    try:
        file.open()
    except _DAMAGED:
        return False
    return True


def _pack_table(table: FeatureTable, utterances: Sequence[Utterance], cache: Cache) -> FrameFile:
    # Its rows follow file names, not audio.
    names = [(u.file, u.start, u.end) for u in utterances]
    file = _frame_file(digest(table.identity(), names), cache)
    if not _is_packed(file):
        _pack(table.rows_for(utterances), file)
    return file


def _pack(utterances: Iterable[Array], file: FrameFile) -> None:
    """Join the utterances' rows on disk, holding one utterance at a time."""
    with atomic_write(file.values) as values:
        offsets = _write_joined(utterances, values)
    with atomic_write(file.offsets) as output:
        np.save(output, np.array(offsets, np.int64))


def _write_joined(utterances: Iterable[Array], output: BinaryIO) -> list[int]:
    def write_header(*shape: int) -> None:
        output.seek(0)
        write_array_header_1_0(output, {"descr": "<f4", "fortran_order": False, "shape": shape})

    # The header is padded to 128 bytes for any matrix, so it can be corrected in place.
    write_header(0, 0)
    offsets, width = [0], 0
    for rows in utterances:
        output.write(np.ascontiguousarray(rows, "<f4").data)
        offsets.append(offsets[-1] + len(rows))
        width = rows.shape[1]
    write_header(offsets[-1], width)
    return offsets
