"""A model's answers along recordings of any length.

A recording is read twice: `survey` finds its windows, and `answer_windows` judges a few at a time.
So bad audio is refused before the costly part, and a window gets the answer of that segment.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.decoding.containers import Source
from boaw_mlops.corpus.recordings import Tape
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import RowError
from boaw_mlops.model.predictor import Model
from boaw_mlops.waveform.windows import PIECE, find_windows

_USUAL_SECONDS = 4.0
"""For a model that has not stored the length of its training utterances."""
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1.0, 30.0
_BATCH_SECONDS, _SPEAKER_BATCH_SECONDS = 20, 300
"""About so much is judged at once. Speaker scaling works within a batch, so it gets more."""

Judge = Callable[[list[int], list[Array]], pd.DataFrame]
"""Gives the model's table for waveforms, each with the other columns of the row that it is from."""
_Batch = tuple[list[int], list[Array]]
Runner = Callable[[Callable[[_Batch], pd.DataFrame], Iterable[_Batch], int], Iterable[pd.DataFrame]]
"""Like `map`, and is also told how many batches there are."""


class Survey(NamedTuple):
    """What a recording holds, or the part of it that one row asks for. Times are in seconds."""

    source: Source
    channel: int | None
    start: float
    end: float
    windows: list[tuple[float, float]]


class _Window(NamedTuple):
    row: int
    start: float
    end: float


def window_seconds(model: Model) -> float:
    """Give about the length to which long stretches are cut."""
    return min(max(model.utterance_seconds or _USUAL_SECONDS, _SHORTEST_SECONDS), _LONGEST_SECONDS)


def require_audio_only(model: Model) -> None:
    if model.tables:
        raise InputError(
            "This model needs your own features, which no table has for a timeline's windows. "
            "Give the segments yourself, with `start` and `end`."
        )


def survey(
    model: Model,
    tape: Tape,
    start: float | None,
    end: float | None,
    watch: Callable[[Iterator[Array]], Iterable[Array]],
) -> Survey:
    """Find the windows. The audio passes through `watch`, which may show progress or refuse it."""
    first = last = round((start or 0) * SAMPLE_RATE)

    def pieces() -> Iterator[Array]:
        nonlocal last
        for piece in watch(tape.pieces(start or 0, end, PIECE)):
            last += len(piece)
            yield piece

    found = find_windows(pieces(), round(window_seconds(model) * SAMPLE_RATE))
    windows = [((first + a) / SAMPLE_RATE, (first + b) / SAMPLE_RATE) for a, b in found]
    return Survey(tape.source, tape.channel, first / SAMPLE_RATE, last / SAMPLE_RATE, windows)


def answer_windows(
    model: Model,
    surveys: Sequence[Survey],
    speakers: Sequence[str],
    judge: Judge,
    run: Runner = lambda task, batches, _: map(task, batches),
) -> pd.DataFrame:
    """Give ``row``, ``start``, ``end`` and the model's columns, in the order of rows and time.

    `speakers` has a name for each survey, or none at all.
    """

    def judged(batch: _Batch) -> pd.DataFrame:
        try:
            return judge(*batch)
        except RowError as error:
            raise RowError(batch[0][error.row], error.reason) from None

    batches = _batches(model, surveys, speakers)
    windows = [window for batch in batches for window in batch]
    waveforms = _waveforms(windows, surveys)
    work = (([w.row for w in batch], list(islice(waveforms, len(batch)))) for batch in batches)
    answers = list(run(judged, work, len(batches)))
    # Without any window, a second of silence shows which columns there would be.
    answers = answers or [judged(([0], [np.zeros(SAMPLE_RATE, np.float32)]))[:0]]
    places = pd.DataFrame(windows, columns=_Window._fields, dtype=float).astype({"row": int})
    table = pd.concat([places, pd.concat(answers, ignore_index=True)], axis="columns")
    return table.sort_values(["row", "start"], ignore_index=True)


def _batches(
    model: Model, surveys: Sequence[Survey], speakers: Sequence[str]
) -> list[list[_Window]]:
    """Divide each speaker's windows evenly, in the order in which they are quickest to read."""
    size = math.ceil(_BATCH_SECONDS / window_seconds(model))
    if model.by_speaker:
        size = math.ceil(_SPEAKER_BATCH_SECONDS / window_seconds(model))
        size = max(size, 2 * model.by_speaker.min_utterances)
    if model.task.per_speaker:  # It would give all of a speaker's windows in a batch one answer.
        size = 1
    tracks: dict[tuple[Source, int | None], int] = {}
    order = [(tracks.setdefault((s.source, s.channel), len(tracks)), s.start) for s in surveys]
    by_speaker: dict[str, list[_Window]] = defaultdict(list)
    for row in sorted(range(len(surveys)), key=order.__getitem__):
        speaker = speakers[row] if model.by_speaker and speakers else ""
        by_speaker[speaker] += [_Window(row, *times) for times in surveys[row].windows]
    return [
        own[part[0] : part[-1] + 1]
        for own in filter(None, by_speaker.values())
        for part in np.array_split(range(len(own)), math.ceil(len(own) / size))
    ]


def _waveforms(windows: Iterable[_Window], surveys: Sequence[Survey]) -> Iterator[Array]:
    for track, own in groupby(windows, lambda w: (surveys[w.row].source, surveys[w.row].channel)):
        with closing(Tape(*track)) as tape:
            yield from (tape.cut(window.start, window.end)[0] for window in own)
