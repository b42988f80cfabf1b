"""A model's answers along recordings of any length: one for each piece, as it is found."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.recordings import AudioReader
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import RowError
from boaw_mlops.model.predictor import Model
from boaw_mlops.waveform.pieces import PACKET, find_pieces

log = logging.getLogger(__name__)

_BATCH_SECONDS, _SPEAKER_BATCH_SECONDS = 20, 300
"""About so much is judged at once. Speaker scaling works within a batch, so it gets more."""
_UNCLEAR_SECONDS, _UNCLEAR_SHARE = 10, 0.1
"""Less than both is a stray noise, and needs no warning."""


class Found(NamedTuple):
    """A piece of the audio that some row asks for. Times are in seconds of the recording."""

    row: int
    start: float
    end: float
    samples: Array


Judge = Callable[[list[int], list[Array]], pd.DataFrame]
"""Gives the model's table for waveforms, each with the other columns of the row that it is from."""
Runner = Callable[
    [Callable[[list[Found]], pd.DataFrame], Iterable[list[Found]]], Iterable[pd.DataFrame]
]
"""Like `map`."""


def require_audio_only(model: Model) -> None:
    if model.tables:
        raise InputError(
            "This model needs your own features, which no table has for a timeline's pieces. "
            "Give the segments yourself, with `start` and `end`."
        )


def read_pieces(
    model: Model, tape: AudioReader, row: int, segment: Utterance, watch: Callable[[Array], None]
) -> Iterator[Found]:
    """Read a segment once. `watch` sees each packet of its audio, and may refuse it."""

    def packets() -> Iterator[Array]:
        for packet in tape.packets(segment.start or 0, segment.end, PACKET):
            watch(packet)
            yield packet

    first, seconds, unclear = round((segment.start or 0) * SAMPLE_RATE), 0.0, []
    for piece in find_pieces(packets(), model.lengths):
        start, end = (first + piece.start) / SAMPLE_RATE, (first + piece.end) / SAMPLE_RATE
        seconds += end - start
        unclear += [] if piece.clear else [(start, end)]
        yield Found(row, start, end, piece.samples)
    if sum(end - start for start, end in unclear) > min(_UNCLEAR_SECONDS, _UNCLEAR_SHARE * seconds):
        log.warning(
            "Cannot tell speech from background in %s, between %.0f and %.0f s. There, rows may "
            "hold only noise, and speech may be missed.",
            segment.place if segment.file else f"row {row} of a request",
            math.floor(unclear[0][0]),
            math.ceil(unclear[-1][1]),
        )


def answer_pieces(
    model: Model, pieces: Iterable[Found], speakers: Sequence[str], judge: Judge, run: Runner = map
) -> pd.DataFrame:
    """Give ``row``, ``start``, ``end`` and the model's columns, in the order of rows and time.

    For speaker scaling, `speakers` has each row's name, and a speaker's pieces come together.
    """

    def judged(batch: list[Found]) -> pd.DataFrame:
        rows, starts, ends, waveforms = map(list, zip(*batch, strict=True))
        try:
            answers = judge(rows, waveforms)
        except RowError as error:
            raise RowError(rows[error.row], error.reason) from None
        return pd.DataFrame({"row": rows, "start": starts, "end": ends}).join(answers)

    by_speaker = groupby(pieces, lambda piece: speakers[piece.row] if speakers else "")
    size = _batch_size(model)
    answers = list(run(judged, (batch for _, own in by_speaker for batch in _batches(own, size))))
    # Without any piece, a second of silence shows which columns there would be.
    answers = answers or [judged([Found(0, 0.0, 1.0, np.zeros(SAMPLE_RATE, np.float32))])[:0]]
    return pd.concat(answers).sort_values(["row", "start"], ignore_index=True)


def _batch_size(model: Model) -> int:
    if model.task.per_speaker:  # It would give all of a speaker's pieces in a batch one answer.
        return 1
    if model.by_speaker:
        size = math.ceil(_SPEAKER_BATCH_SECONDS / model.lengths.usual)
        return max(size, 2 * model.by_speaker.min_utterances)
    return math.ceil(_BATCH_SECONDS / model.lengths.usual)


def _batches(pieces: Iterator[Found], size: int) -> Iterator[list[Found]]:
    """Let the last batch have at least half of the size, so that it can be scaled too."""
    batch = list(islice(pieces, size))
    while 2 * len(following := list(islice(pieces, size))) >= size:
        yield batch
        batch = following
    yield batch + following
