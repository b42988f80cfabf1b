"""A request with the parameter ``timeline``."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import each_row, naming_row, speaker_name
from boaw_mlops.model.predictor import Model
from boaw_mlops.model.timeline import Found, answer_pieces, read_pieces, require_audio_only
from boaw_mlops.serving.payloads import MAX_REQUEST_SECONDS, request_readers


def request_timeline(
    model: Model,
    request: pd.DataFrame,
    judge: Callable[[pd.DataFrame, Iterable[Array]], pd.DataFrame],
    *,
    limited: bool,
    clustered: bool,
) -> pd.DataFrame:
    """`judge` gets pieces with their rows of the request, so that every column reaches it.

    All work stays in the caller's thread, where a server can count it and call it off.
    """
    require_audio_only(model)
    names = list(each_row(speaker_name, request.get("speaker", ())))
    speakers = names if model.by_speaker and not clustered else []
    pieces: Iterable[Found] = _pieces(model, request, limited=limited)
    # Finding costs far less than judging, so a server refuses a bad last row before it judges any.
    if limited or speakers:
        pieces = sorted(pieces, key=lambda piece: speakers[piece.row] if speakers else "")
    return answer_pieces(
        model, pieces, speakers, lambda rows, waveforms: judge(request.iloc[rows], waveforms)
    )


def _pieces(model: Model, request: pd.DataFrame, *, limited: bool) -> Iterator[Found]:
    seconds = 0.0

    def within_limit(packet: Array) -> None:
        nonlocal seconds
        seconds += len(packet) / SAMPLE_RATE
        if limited and seconds > MAX_REQUEST_SECONDS:
            raise InputError(
                f"It takes the request past {MAX_REQUEST_SECONDS / 60:g} minutes of "
                "audio. Ask for a part at a time, with `start` and `end`."
            )

    for tape, segments in request_readers(request, limited=limited):
        with closing(tape):
            for segment in segments:
                with naming_row(segment.row):
                    yield from read_pieces(model, tape, segment.row, segment, within_limit)
