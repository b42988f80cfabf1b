"""Timelines of listed audio, on all cores. Nothing here is cached, for windows hardly recur."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.base.workers import Workers, with_progress
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.findings import Fault, Findings
from boaw_mlops.corpus.measuring import MISSING, UNUSABLE
from boaw_mlops.corpus.recordings import Tape, by_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import Model
from boaw_mlops.model.timeline import Survey, answer_windows, survey
from boaw_mlops.waveform.windows import PIECE

log = logging.getLogger(__name__)

_SURVEYING = "Finding speech"


def survey_all(
    model: Model, listed: Sequence[Utterance], workers: Workers, *, skip_bad: bool
) -> tuple[list[Utterance], list[Survey]]:
    """Give the usable rows and their surveys, in the given order. One error lists all bad audio."""
    groups, findings = by_recording(listed), Findings(skip_bad)
    if len(listed) == 1:  # Then there are no rows to count, so its pieces show the progress.
        results = [_survey_recording(model, groups[0], shown=True)]
    else:
        results = workers.map(partial(_survey_recording, model), groups, _SURVEYING)
    outcomes = dict(zip(map(id, chain(*groups)), chain(*results), strict=True))
    rows, surveys = [], []
    for row in listed:
        if isinstance(outcome := outcomes[id(row)], Survey):
            rows.append(row)
            surveys.append(outcome)
            if not outcome.windows:
                log.warning("Found no speech in %s.", row.place)
        else:
            findings.fault(outcome[0], row.row, f"{row.place}: {outcome[1]}")
    for warning in findings.conclude("some of the audio"):
        log.warning(warning)
    return rows, surveys


def _survey_recording(
    model: Model, group: Sequence[Utterance], *, shown: bool = False
) -> list[Survey | tuple[Fault, str]]:
    def watch(pieces: Iterator[Array]) -> Iterable[Array]:
        unit = f" × {PIECE // SAMPLE_RATE} s"
        return with_progress(pieces, _SURVEYING, None, unit) if shown else pieces

    if not os.path.isfile(path := group[0].path):  # noqa: PTH113  As in `corpus.measuring`.
        return [(MISSING, f"tried {path}")] * len(group)
    outcomes: list[Survey | tuple[Fault, str]] = []
    with closing(Tape(path, group[0].channel)) as tape:
        for row in group:
            try:
                outcomes.append(survey(model, tape, row.start, row.end, watch))
            except InputError as error:
                outcomes.append((UNUSABLE, str(error)))
    return outcomes


def answer_along(
    model: Model,
    rows: Sequence[Utterance],
    surveys: Sequence[Survey],
    workers: Workers,
    profile: str,
    *,
    cluster_speakers: bool,
) -> pd.DataFrame:
    """Give the table of `answer_windows`."""
    for frontend in model.frontends.values():
        frontend.check()
    speakers = [row.speaker for row in rows]

    def judge(sources: list[int], waveforms: list[Array]) -> pd.DataFrame:
        own = [speakers[row] for row in sources]
        return model.predict_waveforms(
            waveforms, own, cluster_speakers=cluster_speakers, features={}, profile=profile
        )

    run = partial(workers.stream, description="Answering")
    return answer_windows(model, surveys, () if cluster_speakers else speakers, judge, run)
