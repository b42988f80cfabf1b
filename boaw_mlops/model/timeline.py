"""A model's answers along recordings of any length: one for each piece, as it is found."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import pandas as pd

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.recordings import AudioReader
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.drift import Observer
from boaw_mlops.model.inputs import RowError
from boaw_mlops.model.model import Model
from boaw_mlops.model.tables import answer_table
from boaw_mlops.waveform.pieces import PACKET, Finder, Piece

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


class Listener:
    """Finds the pieces of one row's audio, which it is given in packets of any size."""

    def __init__(self, model: Model, place: str, row: int = 0, start: float = 0.0) -> None:
        self._finder, self._place, self._row = Finder(model.lengths), place, row
        self._first = round(start * SAMPLE_RATE)
        self._seconds = self._unclear_seconds = 0.0
        self._unclear = math.inf, 0.0

    def feed(self, packet: Array) -> list[TimedPiece]:
        return list(map(self._timed, self._finder.feed(packet)))

    def finish(self) -> list[TimedPiece]:
        pieces = list(map(self._timed, self._finder.finish()))
        if self._unclear_seconds > min(_UNCLEAR_SECONDS, _UNCLEAR_SHARE * self._seconds):
            log.warning(
                "Cannot tell speech from background in %s, between %.0f and %.0f s. There, rows "
                "may hold only noise, and speech may be missed.",
                self._place,
                math.floor(self._unclear[0]),
                math.ceil(self._unclear[1]),
            )
        return pieces

    def _timed(self, piece: Piece) -> TimedPiece:
        start, end = ((self._first + at) / SAMPLE_RATE for at in (piece.start, piece.end))
        self._seconds += end - start
        if not piece.clear:
            self._unclear_seconds += end - start
            self._unclear = min(self._unclear[0], start), end
        return TimedPiece(self._row, start, end, piece.samples)


def read_pieces(
    model: Model, audio: AudioReader, row: int, segment: Utterance, watch: Callable[[Array], None]
) -> Iterator[TimedPiece]:
    """Read a segment once. `watch` sees each packet of its audio, and may refuse it."""
    place = segment.place if segment.file else f"row {row} of a request"
    listener = Listener(model, place, row, segment.start or 0)
    for packet in interruptible(audio.packets(segment.start or 0, segment.end, PACKET)):
        watch(packet)
        yield from listener.feed(packet)
    yield from listener.finish()


def answer_now(
    model: Model, pieces: Sequence[TimedPiece], offset: Array | None, observe: Observer
) -> pd.DataFrame:
    """As `answer_pieces`, for live audio, where no piece can wait for its speaker's others."""
    if not pieces:
        return timeline_table(model, [])
    answers = model.answer_waveforms([p.samples for p in pieces], (), offset, observe=observe)
    return _table(pieces, answer_table(model.heads, answers))


def answer_pieces(
    model: Model,
    pieces: Iterable[TimedPiece],
    speakers: Sequence[str],
    predict: Predict,
    run: Map = map,
) -> Iterable[pd.DataFrame]:
    """Give ``row``, ``start``, ``end`` and the model's columns, for some pieces at a time.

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
    return run(answered, (batch for _, own in by_speaker for batch in _batches(own, size)))


def timeline_table(model: Model, parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join the tables of `answer_pieces`, in the order of rows and time."""
    tables = list(parts) or [_table([], model.blank_table(1)[:0])]
    return pd.concat(tables).sort_values(["row", "start"], ignore_index=True)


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
