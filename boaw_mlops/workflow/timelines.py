"""Timelines of listed audio, on all cores.

The answers are cached, so that a repeated command resumes. Features are not, for pieces hardly
recur.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, Record, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.findings import Fault, Findings
from boaw_mlops.corpus.measuring import MISSING, UNUSABLE
from boaw_mlops.corpus.recordings import AudioReader
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.drift import Observer
from boaw_mlops.model.model import Model
from boaw_mlops.model.tables import answer_table
from boaw_mlops.model.timeline import (
    TimedPiece,
    answer_pieces,
    read_pieces,
    timeline_speakers,
    timeline_table,
)
from boaw_mlops.workflow.batches import batches, with_skipped

log = logging.getLogger(__name__)


def answer_along(
    model: Model,
    listed: Sequence[Utterance],
    cache: Cache,
    workers: Workers,
    offset: Array | None,
    observe: Observer,
    *,
    cluster_speakers: bool,
    skip_bad: bool,
) -> Iterator[tuple[pd.DataFrame, list[Utterance]]]:
    """Give the `timeline_table` in parts, each with the usable rows that it ends, and their times.

    One error lists all bad audio.
    """
    for frontend in model.frontends.values():
        frontend.check()
    names = [row.speaker for row in listed]
    speakers = timeline_speakers(model, names, cluster_speakers=cluster_speakers)
    identities = [f.identity() for f in model.needed_frontends(cluster_speakers=True).values()]
    method = digest(scoring_digest(), model, identities, offset, cluster_speakers)

    def predict(rows: list[int], waveforms: list[Array]) -> pd.DataFrame:
        own = [speakers[row] for row in rows]

        def compute() -> _CachedTable:
            seen: list[Array] = []
            answers = model.answer_waveforms(
                waveforms, own, offset, {}, cluster_speakers, seen.append
            )
            table = answer_table(model.heads, answers)
            columns = {str(name): np.array(column.tolist()) for name, column in table.items()}
            return _CachedTable(columns=columns, residuals=seen)

        found = cache.get_or_compute(
            "answers", digest(method, own, waveforms), _CachedTable, compute
        )
        for residuals in found.residuals:
            observe(residuals)
        return pd.DataFrame(found.columns)

    reader = _Reader(model, listed, speakers, Findings(skip_bad))
    run = partial(workers.stream, label="answering", unit="minutes of speech", size=_minutes)
    readable = reader.readable()
    for batch in batches(model, listed, cluster_speakers=cluster_speakers):
        recordings = reader.recordings(row for row in batch if row in readable)
        parts = answer_pieces(model, reader.pieces(recordings), speakers, predict, run)
        order, answered = [row for rows in recordings for row in rows], set()
        # Rows can go out at once, unless they must be sorted, or taken back if the audio is bad.
        if order == sorted(order) and not skip_bad:
            for part in parts:
                answered |= set(part["row"])
                yield part, []
            parts = []
        answers = timeline_table(model, parts)
        if reader.findings.failed:
            continue
        read = {row: reader.read[row] for row in batch if row in reader.read}
        for row in sorted(read.keys() - answered - set(answers["row"])):
            log.warning("Found no speech in %s.", listed[row].place)
        answers = answers[answers["row"].isin(read)].reset_index(drop=True)
        if skip_bad:
            answers = with_skipped(model, answers, [row for row in batch if row not in read])
        yield answers, list(read.values())
    for warning in reader.findings.conclude("some of the audio"):
        log.warning(warning)


def _minutes(pieces: Sequence[TimedPiece]) -> float:
    return sum(piece.end - piece.start for piece in pieces) / 60


class _CachedTable(Record):
    columns: dict[str, Array]
    residuals: list[Array]


@dataclass(frozen=True)
class _Reader:
    model: Model
    listed: Sequence[Utterance]
    speakers: Sequence[str]
    findings: Findings
    read: dict[int, Utterance] = field(default_factory=dict)
    """The rows that have been read to their end."""

    def readable(self) -> set[int]:
        recordings = self.recordings(row for row, u in enumerate(self.listed) if not u.skipped)
        return {row for rows in recordings if self._opens(rows) for row in rows}

    def pieces(self, recordings: Iterable[list[int]]) -> Iterator[TimedPiece]:
        """After a fault that stops the work, the rest is still read, for more faults."""
        for rows in recordings:
            with closing(self._audio(rows[0])) as audio:
                for row in rows:
                    yield from (x for x in self._segment(audio, row) if not self.findings.failed)

    def recordings(self, rows: Iterable[int]) -> list[list[int]]:
        """Give each recording's rows by time. Only speakers change the recordings' order."""
        found: dict[str, dict[object, list[int]]] = {}
        for row in rows:
            track = self.listed[row].path, self.listed[row].channel
            found.setdefault(self.speakers[row], {}).setdefault(track, []).append(row)
        tracks = (track for own in found.values() for track in own.values())
        return [sorted(track, key=lambda row: self.listed[row].start or 0) for track in tracks]

    def _opens(self, rows: Sequence[int]) -> bool:
        """Most bad files show at their start, so they are found before the costly part."""
        if not os.path.isfile(path := self.listed[rows[0]].path):  # noqa: PTH113  As in measuring.
            self._fault(rows, MISSING, f"tried {path}")
            return False
        try:
            with closing(self._audio(rows[0])) as audio:
                next(audio.packets(0, None, SAMPLE_RATE))
        except InputError as error:
            self._fault(rows, UNUSABLE, str(error))
            return False
        return True

    def _segment(self, audio: AudioReader, row: int) -> Iterator[TimedPiece]:
        segment, sizes = self.listed[row], []

        def counted(packet: Array) -> None:
            sizes.append(len(packet))

        try:
            yield from read_pieces(self.model, audio, row, segment, counted)
        except InputError as error:
            self._fault([row], UNUSABLE, str(error))
        else:
            start = segment.start or 0.0
            self.read[row] = replace(segment, start=start, end=start + sum(sizes) / SAMPLE_RATE)

    def _audio(self, row: int) -> AudioReader:
        return AudioReader(self.listed[row].path, self.listed[row].channel)

    def _fault(self, rows: Sequence[int], fault: Fault, reason: str) -> None:
        for segment in (self.listed[row] for row in rows):
            self.findings.fault(fault, segment.row, f"{segment.place}: {reason}")
