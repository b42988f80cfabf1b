"""The model as MLflow's pyfunc: a table of audio bytes in, a table of answers out."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types import schema as types

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE, to_wav
from boaw_mlops.corpus.readers.columns import SYNONYMS, plain
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import require_one_speaker
from boaw_mlops.model.predictor import REQUEST_COLUMNS, Model
from boaw_mlops.serving.payloads import looks_like_audio, request_waveforms
from boaw_mlops.serving.timelines import request_timeline


class BadRequest(MlflowException):
    """Gives status 400 and the message alone. MLflow would add the whole payload to it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, INVALID_PARAMETER_VALUE)
        self.reason = reason

    def serialize_as_json(self) -> str:
        return json.dumps({"error_code": self.error_code, "message": self.reason})


@dataclass(frozen=True)
class AudioModel:
    model: Model
    limited: bool = False
    """Whether requests must keep within a server's limits."""

    def get_raw_model(self) -> Model:
        return self.model

    def warmed_up(self) -> Self:
        """Predict once, which compiles the kernels before the first request comes."""
        self.predict(example_request(self.model))
        return self

    def predict(
        self, request: pd.DataFrame, params: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        try:
            return self.answer(_unfolded(request), params or {})
        except InputError as error:
            raise BadRequest(str(error)) from None

    def answer(self, request: pd.DataFrame, params: Mapping[str, Any]) -> pd.DataFrame:
        """Give one row for each row of the request or, with ``timeline``, for each piece."""
        columns = self.model.feature_columns
        _check_columns(request, ["audio", *columns.values()])
        roles = ["start", "end", *(["speaker"] if self.model.uses_speakers else [])]
        _check_misnamed(request, self.model, roles)
        _check_shifted(request)
        clustered = params.get("cluster_speakers") is True

        def judge(rows: pd.DataFrame, waveforms: Iterable[Array]) -> pd.DataFrame:
            return self.model.predict_waveforms(
                waveforms,
                rows.get("speaker", ()),
                cluster_speakers=clustered,
                features={stream: rows[column] for stream, column in columns.items()},
                profile=rows.get("profile", ()),
            )

        if params.get("timeline") is True:
            answers = request_timeline(
                self.model, request, judge, limited=self.limited, clustered=clustered
            )
        else:
            answers = judge(request, request_waveforms(request, limited=self.limited))
        # JSON has no NaN. A gap in a nullable column becomes null.
        gaps = [name for name, column in answers.items() if column.hasnans]
        return answers.astype(dict.fromkeys(gaps, "Float64")) if gaps else answers

    def enrol(self, request: pd.DataFrame) -> str:
        """Give the profile of the request's one speaker. It may have a column ``label``."""
        profiles = self.model.profiles()
        _check_misnamed(request, self.model, ["label"])
        require_one_speaker(request.get("speaker", ()))
        clips = request.drop(columns=["speaker", "label", "profile"], errors="ignore")
        return profiles.write(self.answer(clips, {}), list(request.get("label", ())))


def _unfolded(request: pd.DataFrame) -> pd.DataFrame:
    """MLflow may hand over the columns of ``inputs`` and ``instances`` as the cells of one row."""
    cells = request.iloc[0].to_dict() if len(request) == 1 else {}
    if not isinstance(cells.get("audio"), list | np.ndarray):
        return request
    try:
        return pd.DataFrame(
            {name: list(c) if isinstance(c, np.ndarray) else c for name, c in cells.items()}
        )
    except ValueError:
        raise InputError("The columns differ in length. Give each a value in every row.") from None


def _check_columns(request: pd.DataFrame, needed: Sequence[str]) -> None:
    if not len(request):
        raise InputError("The request has no rows. Send one row for each recording.")
    given = list(request.columns)
    for column in [*needed, *(name for name in REQUEST_COLUMNS if name in given)]:
        if given.count(column) != 1:
            raise InputError(f"The request needs exactly one column {column!r}.")


def _check_misnamed(request: pd.DataFrame, model: Model, roles: Iterable[str]) -> None:
    """Refuse what a manifest's reader would honour, and what would be passed over here."""
    others = {*request.columns, *request.index.names} - {*model.feature_columns.values()}
    for role in roles:
        names = [role, *SYNONYMS[role].split()]
        if role == "end" and "start" in request:
            names += ["duration", "length"]
        alike = sorted(str(name) for name in others if plain(str(name)) in map(plain, names))
        if alike and role not in request:
            raise InputError(
                f"{alike[0][:40]!r} would be ignored: only a column called {role!r} gives the "
                f"{role}. Send that, or leave this one out."
            )


def _check_shifted(request: pd.DataFrame) -> None:
    """MLflow takes the first cells of CSV rows that are longer than the header for an index."""
    for cells in (*request.index.to_frame().to_numpy().T, request.get("speaker", ())):
        if any(map(looks_like_audio, cells)):
            raise InputError(
                "There is audio outside the column `audio`, as when a CSV row has more cells than "
                "the header. Send one row for each recording."
            )


def request_table(
    model: Model, waveforms: Sequence[Array], features: Mapping[str, Sequence[Array]]
) -> pd.DataFrame:
    """Build the request that a client would send. `features` is as for `Model.predict`."""
    columns: dict[str, list[Any]] = {"audio": [to_wav(samples) for samples in waveforms]}
    for stream, table in model.tables.items():
        cells = [(rows if table.frames else rows[0]).tolist() for rows in features[stream]]
        columns[model.feature_columns[stream]] = cells
    return pd.DataFrame(columns)


def example_request(model: Model) -> pd.DataFrame:
    """A tone, because a model travels further than its corpus may."""
    tone = 0.1 * np.sin(2 * np.pi * 220 * np.arange(SAMPLE_RATE // 8) / SAMPLE_RATE)
    features = {stream: [np.zeros((1, model.widths[stream]))] for stream in model.tables}
    return request_table(model, [tone.astype(np.float32)], features)


def signature(model: Model, *, reads_csv: bool = True) -> ModelSignature:
    """Leave the types open, for MLflow refuses or spoils much that the model can read.

    It takes no integer for a double or a string, and makes noise of URL-safe base64 for binary.
    """
    anything = types.AnyType()
    vector = types.Array(anything)
    features = {
        column: types.Array(vector) if model.tables[stream].frames else vector
        for stream, column in model.feature_columns.items()
    }
    inputs = [
        ColSpec(anything, "audio"),
        *(ColSpec(kind, name) for name, kind in features.items()),
        # In CSV, MLflow would read the speakers 01 and 1 as one number, but for a string column.
        ColSpec(
            DataType.string if model.uses_speakers and reads_csv else anything,
            "speaker",
            required=False,
        ),
        *(
            ColSpec(anything, name, required=False)
            for name in ("start", "end", "channel", "profile")
        ),
    ]
    answer = model.answer(np.zeros((1, len(model.members()[0][1].calibration.bias))))
    outputs = [
        ColSpec(DataType.double if kind == np.float64 else DataType.string, str(name))
        for name, kind in answer.dtypes.items()
    ]
    switches = ["timeline", *(["cluster_speakers"] if model.by_speaker else [])]
    params = ParamSchema([ParamSpec(name, DataType.boolean, False) for name in switches])
    return ModelSignature(Schema(inputs), Schema(outputs), params)  # type: ignore[arg-type]
