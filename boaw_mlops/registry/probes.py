"""The check before registration: the packaged model, from raw audio, against the evaluation."""

import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pandas as pd

import boaw_mlops
from boaw_mlops.base.records import Array, Record
from boaw_mlops.corpus.recordings import by_recording, read_recording
from boaw_mlops.corpus.utterances import Corpus, Utterance
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.learning.decision import OK
from boaw_mlops.model.model import Model
from boaw_mlops.model.tables import answer_table, column_prefixes
from boaw_mlops.serving.requests import request_table
from boaw_mlops.tracking.connection import project_folder
from boaw_mlops.tracking.flavor import load_pyfunc
from boaw_mlops.tracking.loading import CODE
from boaw_mlops.training.assessing import Assessor
from boaw_mlops.training.variants import Extractor, Variants

_N_ALONE = 12
_TOLERANCE = 1e-4
_ROUNDED_TOLERANCE = 0.03
"""For an encoder in integers, whose features may have come from another kind of processor. A
quarter of the probes may differ by more, as where a near tie flips."""
_PACKAGE = Path(boaw_mlops.__file__).parent
_FIRST_IMPORT = time.time() - logging.makeLogRecord({}).relativeCreated / 1000
"""When this process imported `logging`, which it does along with the first of our modules."""

_SERVE_ONCE = """
import pickle, sys
from pathlib import Path

code, answers = map(Path, sys.argv[1:])
sys.path.insert(0, str(code))
import boaw_mlops, mlflow.pyfunc

if not Path(boaw_mlops.__file__).is_relative_to(code):
    sys.exit("The package is incomplete.")
model = mlflow.pyfunc.load_model(str(code.parent))
answers.write_bytes(pickle.dumps(model.predict(pickle.load(sys.stdin.buffer))))
"""


class Probe(Record):
    """An utterance and the evaluation's answer for it. The audio itself never goes to MLflow."""

    file: str
    path: Path
    start: float | None
    end: float | None
    channel: int | None = None
    speaker: str
    """Empty if the utterance was answered by itself."""
    expected: dict[str, str | float]

    def fault(
        self, answer: Mapping[Any, object], tolerance: float, spreads: Mapping[str, float] = {}
    ) -> str | None:
        """The `tolerance` of a number counts in deviations of its labels: its `spreads`."""
        status = self.expected.get("status", OK)
        # The probes that 0.2.0 stored have posteriors even if they were declined.
        for column, expected in self.expected.items() if status == OK else [("status", status)]:
            if not _agree(
                given := answer.get(column), expected, tolerance * spreads.get(column, 1)
            ):
                return (
                    f"for {self.file} it gives {column} = {given!r}, but the evaluation had "
                    f"{expected!r}"
                )
        return None


class Probes(Record):
    probes: tuple[Probe, ...]

    @classmethod
    def of(cls, model: Model, corpus: Corpus, extractor: Extractor) -> Self:
        """Pick some utterances by themselves and, with speaker scaling, one whole speaker."""
        features = extractor.extract(Variants.of(corpus), model.lengths)
        assessors = {name: Assessor(model.only(name), features, extractor) for name in model.heads}

        def probes(rows: range | Array, speakers: Sequence[str] = ()) -> Iterator[Probe]:
            answers = {name: each.answers(speakers) for name, each in assessors.items()}
            table = answer_table(model.heads, answers)
            for row in rows:
                expected = {str(name): cell for name, cell in table.iloc[row].dropna().items()}
                speaker = speakers[row] if speakers else ""
                yield Probe(**_place(corpus.utterances[row]), speaker=speaker, expected=expected)

        found = list(probes(range(0, len(corpus), -(-len(corpus) // _N_ALONE))))
        first = next(iter(assessors.values()))
        if scaled := first.model.head.speakers_to_scale(first.answers(), corpus.speakers):
            found += probes(min(scaled, key=len), corpus.speakers)
        return cls(probes=tuple(found))

    def verify(self, model: Model, folder: Path) -> None:
        """Load the model as a server would, and raise unless it gives the expected answers."""
        utterances = [
            replace(Utterance(**_place(probe), row=row), path=_find(probe.path))
            for row, probe in enumerate(self.probes)
        ]
        audio = {u.row: x for group in by_recording(utterances) for u, x in read_recording(group)}
        features = {
            stream: table.rows_for(utterances) for stream, table in model.feature_tables.items()
        }
        request = request_table(model, [audio[row] for row in sorted(audio)], features)
        answers = bundled_answers(folder, request.assign(speaker=[p.speaker for p in self.probes]))
        rounds = any(frontend.rounds for frontend in model.frontends.values())
        tolerance = _ROUNDED_TOLERANCE if rounds else _TOLERANCE
        spreads = {
            f"{prefix}value": task.deviation
            for name, prefix in column_prefixes(model.heads).items()
            if (task := model.heads[name].task).kind == "regression"
        }
        faults = [
            fault
            for probe, answer in zip(self.probes, answers.to_dict("records"), strict=True)
            if (fault := probe.fault(answer, tolerance, spreads))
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


def bundled_answers(folder: Path, request: pd.DataFrame) -> pd.DataFrame:
    """Predict with the bundled code: in a new process, unless this one runs the very same."""
    if _is_running(folder / CODE / _PACKAGE.name):
        return pd.DataFrame(load_pyfunc(folder).predict(request))
    with TemporaryDirectory() as scratch:
        answers = Path(scratch, "answers")
        command = [sys.executable, "-P", "-c", _SERVE_ONCE, str(folder / CODE), str(answers)]
        done = subprocess.run(
            command, input=pickle.dumps(request), capture_output=True, check=False
        )
        if done.returncode:
            lines = done.stderr.decode(errors="replace").strip().splitlines()
            raise BoawError(
                "The model was not registered, because the code that it carries fails. Has "
                f"{_PACKAGE} changed since this command began?\n" + "\n".join(lines[-5:])
            )
        return pd.DataFrame(pd.read_pickle(answers))


def _is_running(bundled: Path) -> bool:
    """Whether it equals our files, byte for byte, and none has changed since we imported any."""
    changes = (file.stat() for file in _files(_PACKAGE))
    untouched = all(max(each.st_mtime, each.st_ctime) < _FIRST_IMPORT for each in changes)
    return untouched and _contents(bundled) == _contents(_PACKAGE)


def _files(package: Path) -> list[Path]:
    found = (file for file in package.rglob("*") if file.is_file())
    return [file for file in found if "__pycache__" not in file.relative_to(package).parts]


def _contents(package: Path) -> dict[Path, bytes]:
    return {file.relative_to(package): file.read_bytes() for file in _files(package)}
