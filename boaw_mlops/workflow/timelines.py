"""Timelines of listed audio, on all cores. Nothing here is cached, for pieces hardly recur."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.findings import Fault, Findings
from boaw_mlops.corpus.measuring import MISSING, UNUSABLE
from boaw_mlops.corpus.recordings import Tape
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import Model
from boaw_mlops.model.timeline import Found, answer_pieces, read_pieces

log = logging.getLogger(__name__)


def answer_along(
    model: Model,
    listed: Sequence[Utterance],
    workers: Workers,
    profile: str,
    *,
    cluster_speakers: bool,
    skip_bad: bool,
) -> tuple[pd.DataFrame, dict[int, Utterance]]:
    """Give the table of `answer_pieces`, and each usable row with the times that were read.

    One error lists all bad audio.
    """
    for frontend in model.frontends.values():
        frontend.check()
    scaled = model.by_speaker and not cluster_speakers
    speakers = [row.speaker if scaled else "" for row in listed]

    def judge(rows: list[int], waveforms: list[Array]) -> pd.DataFrame:
        own = [speakers[row] for row in rows]
        return model.predict_waveforms(
            waveforms, own, cluster_speakers=cluster_speakers, features={}, profile=profile
        )

    reader = _Reader(model, listed, Findings(skip_bad))
    run = partial(workers.stream, total=None, description="Answering")
    answers = answer_pieces(model, reader.pieces(speakers), speakers, judge, run)
    for warning in reader.findings.conclude("some of the audio"):
        log.warning(warning)
    for row in sorted(reader.read.keys() - set(answers["row"])):
        log.warning("Found no speech in %s.", listed[row].place)
    return answers[answers["row"].isin(reader.read)].reset_index(drop=True), reader.read


@dataclass(frozen=True)
class _Reader:
    model: Model
    listed: Sequence[Utterance]
    findings: Findings
    read: dict[int, Utterance] = field(default_factory=dict)
    """The rows that have been read to their end."""

    def pieces(self, speakers: Sequence[str]) -> Iterator[Found]:
        """After a fault that stops the work, the rest is still read, for more faults."""
        places = [(s, u.path, u.channel or 0) for s, u in zip(speakers, self.listed, strict=True)]
        order = sorted(range(len(places)), key=lambda r: (places[r], self.listed[r].start or 0))
        recordings = [list(rows) for _, rows in groupby(order, places.__getitem__)]
        for rows in list(filter(self._opens, recordings)):
            with closing(self._tape(rows[0])) as tape:
                for row in rows:
                    yield from (x for x in self._segment(tape, row) if not self.findings.failed)

    def _opens(self, rows: Sequence[int]) -> bool:
        """Most bad files show at their start, so they are found before the costly part."""
        if not os.path.isfile(path := self.listed[rows[0]].path):  # noqa: PTH113  As in measuring.
            self._fault(rows, MISSING, f"tried {path}")
            return False
        try:
            with closing(self._tape(rows[0])) as tape:
                next(tape.packets(0, None, SAMPLE_RATE))
        except InputError as error:
            self._fault(rows, UNUSABLE, str(error))
            return False
        return True

    def _segment(self, tape: Tape, row: int) -> Iterator[Found]:
        segment, sizes = self.listed[row], []

        def counted(packet: Array) -> None:
            sizes.append(len(packet))

        try:
            yield from read_pieces(self.model, tape, row, segment, counted)
        except InputError as error:
            self._fault([row], UNUSABLE, str(error))
        else:
            start = segment.start or 0.0
            self.read[row] = replace(segment, start=start, end=start + sum(sizes) / SAMPLE_RATE)

    def _tape(self, row: int) -> Tape:
        return Tape(self.listed[row].path, self.listed[row].channel)

    def _fault(self, rows: Sequence[int], fault: Fault, reason: str) -> None:
        for segment in (self.listed[row] for row in rows):
            self.findings.fault(fault, segment.row, f"{segment.place}: {reason}")
