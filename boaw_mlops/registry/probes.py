"""The check before registration: the packaged model, from raw audio, against the evaluation."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd

from boaw_mlops.base.records import Record
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.model.predictor import Model
from boaw_mlops.model.screening import OK
from boaw_mlops.registry.bundle import bundled_answers
from boaw_mlops.serving.requests import request_table
from boaw_mlops.tracking.connection import project_folder

_TOLERANCE = 1e-4
_ROUNDED_TOLERANCE = 0.03
"""For an encoder in integers, whose features may have come from another kind of processor. A
quarter of the probes may differ by more, as where a near tie flips."""


class Probe(Record):
    """An utterance and the evaluation's answer for it. The audio itself never goes to MLflow."""

    file: str
    path: Path
    start: float | None
    end: float | None
    channel: int | None = None
    speaker: str
    """Empty if the utterance was judged by itself."""
    expected: dict[str, str | float]

    @classmethod
    def of(cls, utterance: Utterance, expected: "pd.Series[float]", *, by_speaker: bool) -> Self:
        return cls(
            **_place(utterance),
            speaker=utterance.speaker if by_speaker else "",
            expected={str(column): value for column, value in expected.dropna().items()},
        )

    def fault(self, answer: Mapping[Any, object], tolerance: float) -> str | None:
        status = self.expected.get("status", OK)
        # The probes that 0.2.0 stored have posteriors even if they were declined.
        for column, expected in self.expected.items() if status == OK else [("status", status)]:
            if not _agree(given := answer.get(column), expected, tolerance):
                return (
                    f"for {self.file} it gives {column} = {given!r}, but the evaluation had "
                    f"{expected!r}"
                )
        return None


class Probes(Record):
    probes: tuple[Probe, ...]

    def verify(self, model: Model, folder: Path) -> None:
        """Load the model as a server would, and raise unless it gives the expected answers."""
        utterances = [
            replace(Utterance(**_place(probe), row=row), path=_find(probe.path))
            for row, probe in enumerate(self.probes)
        ]
        audio = {u.row: x for group in by_recording(utterances) for u, x in read_recording(group)}
        features = {stream: table.rows_for(utterances) for stream, table in model.tables.items()}
        request = request_table(model, [audio[row] for row in sorted(audio)], features)
        answers = bundled_answers(folder, request.assign(speaker=[p.speaker for p in self.probes]))
        rounds = any(frontend.rounds for frontend in model.frontends.values())
        unit = model.task.deviation if model.task.kind == "regression" else 1
        tolerance = unit * (_ROUNDED_TOLERANCE if rounds else _TOLERANCE)
        faults = [
            fault
            for probe, answer in zip(self.probes, answers.to_dict("records"), strict=True)
            if (fault := probe.fault(answer, tolerance))
        ]
        if len(faults) > (len(self.probes) // 4 if rounds else 0):
            raise BoawError(
                f"The model was not registered: {faults[0]}. Has the audio or a library changed "
                "since the run?"
            )


def _place(audio: Utterance | Probe) -> dict[str, Any]:
    return {name: getattr(audio, name) for name in ("file", "path", "start", "end", "channel")}


def _find(path: Path) -> Path:
    """Find a file where it was, or else where it has gone with the project's folder."""
    moved = (
        folder.joinpath(*path.parts[depth:])
        for depth in range(1, len(path.parts))
        for folder in (project_folder(), Path.cwd())
    )
    if found := next(filter(os.path.isfile, chain([path], moved)), None):
        return found
    raise InputError(
        f"A model is checked against its corpus before it is registered, but {path} is not "
        "there. Register it where the corpus is, or put the corpus back. If the audio lies in "
        "a Parquet file, `boaw check` unpacks it again."
    )


def _agree(given: object, expected: str | float, tolerance: float) -> bool:
    if isinstance(given, float) and isinstance(expected, float):
        return abs(given - expected) <= tolerance
    return given == expected
