"""A model's answers along recordings of any length: one for each piece, as it is found."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.recordings import AudioReader
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import RowError
from boaw_mlops.model.model import Model
from boaw_mlops.waveform.pieces import PACKET, find_pieces

log = logging.getLogger(__name__)

_BATCH_SECONDS, _SPEAKER_BATCH_SECONDS = 20, 300
"""About so much is answered at once. Speaker scaling works within a batch, so it gets more."""
_UNCLEAR_SECONDS, _UNCLEAR_SHARE = 10, 0.1
"""Less than both is a stray noise, and needs no warning."""


class TimedPiece(NamedTuple):
    """A piece of the audio that some row asks for. Times are in seconds of the recording."""

    row: int
    start: float
    end: float
    samples: Array


Predict = Callable[[list[int], list[Array]], pd.DataFrame]
"""Gives the table of answers for some pieces, from the rows that they are of and their samples."""
Map = Callable[
    [Callable[[list[TimedPiece]], pd.DataFrame], Iterable[list[TimedPiece]]], Iterable[pd.DataFrame]
]
"""Python's `map`, or one that uses several cores."""


def timeline_speakers(
    model: Model, speakers: Sequence[str], *, cluster_speakers: bool
) -> list[str]:
    """Keep the rows' speakers only for speaker scaling, so that no two pieces share a decision."""
    return [name if model.clustering and not cluster_speakers else "" for name in speakers]


def require_audio_only(model: Model) -> None:
    if model.feature_tables:
        raise InputError(
            "This model needs your own features, which no table has for a timeline's pieces. "
            "Give the segments yourself, with `start` and `end`."
        )


def read_pieces(
    model: Model, audio: AudioReader, row: int, segment: Utterance, watch: Callable[[Array], None]
) -> Iterator[TimedPiece]:
    """Read a segment once. `watch` sees each packet of its audio, and may refuse it."""

    def packets() -> Iterator[Array]:
        for packet in audio.packets(segment.start or 0, segment.end, PACKET):
            watch(packet)
            yield packet

    first, seconds, unclear = round((segment.start or 0) * SAMPLE_RATE), 0.0, []
    for piece in find_pieces(packets(), model.lengths):
        start, end = (first + piece.start) / SAMPLE_RATE, (first + piece.end) / SAMPLE_RATE
        seconds += end - start
        unclear += [] if piece.clear else [(start, end)]
        yield TimedPiece(row, start, end, piece.samples)
    if sum(end - start for start, end in unclear) > min(_UNCLEAR_SECONDS, _UNCLEAR_SHARE * seconds):
        log.warning(
            "Cannot tell speech from background in %s, between %.0f and %.0f s. There, rows may "
            "hold only noise, and speech may be missed.",
            segment.place if segment.file else f"row {row} of a request",
            math.floor(unclear[0][0]),
            math.ceil(unclear[-1][1]),
        )


def answer_pieces(
    model: Model,
    pieces: Iterable[TimedPiece],
    speakers: Sequence[str],
    predict: Predict,
    run: Map = map,
) -> pd.DataFrame:
    """Give ``row``, ``start``, ``end`` and the model's columns, in the order of rows and time.

    `speakers` is from `timeline_speakers`. Each speaker's pieces must come together.
    """

    def answered(batch: list[TimedPiece]) -> pd.DataFrame:
        rows = [piece.row for piece in batch]
        try:
            return _table(batch, predict(rows, [piece.samples for piece in batch]))
        except RowError as error:
            raise RowError(rows[error.row], error.reason) from None

    by_speaker = groupby(pieces, lambda piece: speakers[piece.row])
    size = _batch_size(model)
    answers = list(run(answered, (batch for _, own in by_speaker for batch in _batches(own, size))))
    answers = answers or [_table([], model.blank_table(1)[:0])]
    return pd.concat(answers).sort_values(["row", "start"], ignore_index=True)


def _table(pieces: Sequence[TimedPiece], answers: pd.DataFrame) -> pd.DataFrame:
    places = pd.DataFrame([piece[:3] for piece in pieces], columns=["row", "start", "end"])
    return places.astype({"row": int, "start": float, "end": float}).join(answers)


def _batch_size(model: Model) -> int:
    if minima := [
        h.speaker_scaling.min_utterances for h in model.heads.values() if h.speaker_scaling
    ]:
        return max(math.ceil(_SPEAKER_BATCH_SECONDS / model.lengths.usual), 2 * max(minima))
    return math.ceil(_BATCH_SECONDS / model.lengths.usual)


def _batches(pieces: Iterator[TimedPiece], size: int) -> Iterator[list[TimedPiece]]:
    """Let the last batch have at least half of the size, so that it can be scaled too."""
    batch = list(islice(pieces, size))
    while 2 * len(following := list(islice(pieces, size))) >= size:
        yield batch
        batch = following
    yield batch + following
