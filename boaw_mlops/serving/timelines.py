"""A request with the parameter ``timeline``."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import each_row, naming_row, speaker_name
from boaw_mlops.model.predictor import Model
from boaw_mlops.model.timeline import Survey, answer_windows, require_audio_only, survey
from boaw_mlops.serving.payloads import MAX_REQUEST_SECONDS, request_tapes


def request_timeline(
    model: Model,
    request: pd.DataFrame,
    judge: Callable[[pd.DataFrame, Iterable[Array]], pd.DataFrame],
    *,
    limited: bool,
    clustered: bool,
) -> pd.DataFrame:
    """`judge` gets windows with their rows of the request, so that every column reaches it.

    All work stays in the caller's thread, where a server can count it and call it off.
    """
    require_audio_only(model)
    speakers = [] if clustered else list(each_row(speaker_name, request.get("speaker", ())))
    surveys = _surveys(model, request, limited=limited)
    return answer_windows(
        model, surveys, speakers, lambda rows, waveforms: judge(request.iloc[rows], waveforms)
    )


def _surveys(model: Model, request: pd.DataFrame, *, limited: bool) -> list[Survey]:
    seconds = 0.0

    def within_limit(pieces: Iterator[Array]) -> Iterator[Array]:
        nonlocal seconds
        for piece in pieces:
            seconds += len(piece) / SAMPLE_RATE
            if limited and seconds > MAX_REQUEST_SECONDS:
                raise InputError(
                    f"It takes the request past {MAX_REQUEST_SECONDS / 60:g} minutes of "
                    "audio. Ask for a part at a time, with `start` and `end`."
                )
            yield piece

    found = {}
    for tape, rows in request_tapes(request, limited=limited):
        with closing(tape):
            for row in rows:
                with naming_row(row.row):
                    found[row.row] = survey(model, tape, row.start, row.end, within_limit)
    return [found[row] for row in range(len(request))]
