"""The model as MLflow's pyfunc: a table of audio bytes in, a table of answers out."""

import base64
import binascii
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types import schema as types

from boaw_mlops.corpus.audio import MAX_SECONDS, SAMPLE_RATE, decode, to_wav
from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import Model
from boaw_mlops.records import Array

MAX_REQUEST_ROWS = 5000
MAX_REQUEST_BYTES = 256 * 2**20
MAX_REQUEST_SECONDS = 70 * 60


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

    def get_raw_model(self) -> Model:
        return self.model

    def warmed_up(self) -> Self:
        """Predict once, which compiles the kernels before the first request comes."""
        self.predict(example_request(self.model))
        return self

    def predict(
        self, request: pd.DataFrame, params: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        tables = self.model.tables
        try:
            _check_columns(request, ["audio", *(table.name for table in tables.values())])
            return self.model.predict(
                _audio(request["audio"].tolist()),
                ["" if pd.isna(name) else str(name).strip() for name in request.get("speaker", [])],
                cluster_speakers=(params or {}).get("cluster_speakers") is True,
                features={
                    stream: _feature_rows(request[table.name].tolist(), table.name)
                    for stream, table in tables.items()
                },
            )
        except InputError as error:
            raise BadRequest(str(error)) from None


def _check_columns(request: pd.DataFrame, needed: Sequence[str]) -> None:
    if not len(request):
        raise InputError("The request has no rows. Send one row for each recording.")
    for column in needed:
        if list(request.columns).count(column) != 1:
            raise InputError(f"The request needs exactly one column {column!r}.")


def check_rows(n_rows: int) -> None:
    if n_rows > MAX_REQUEST_ROWS:
        raise InputError(
            f"A request holds up to {MAX_REQUEST_ROWS} rows, not {n_rows}. Send several requests."
        )


def check_bytes(n_bytes: int) -> None:
    if n_bytes > MAX_REQUEST_BYTES:
        raise InputError(
            f"A request holds up to {MAX_REQUEST_BYTES >> 20} MiB. Send several requests."
        )


def _audio(values: Sequence[object]) -> Iterable[Array]:
    """A server must guard its memory, while a script may pass a whole corpus."""
    if os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT") != "true":
        return _waveforms(values, np.inf)
    check_rows(len(values))
    check_bytes(sum(len(value) for value in values if isinstance(value, bytes | str)))
    # Decoding costs far less than features, so a bad last row is refused before any are extracted.
    return list(_waveforms(values, MAX_REQUEST_SECONDS))


def _waveforms(values: Sequence[object], budget: float) -> Iterator[Array]:
    seconds = 0.0
    for row, value in enumerate(values):
        try:
            samples = decode(_file_content(value), max_seconds=min(budget, MAX_SECONDS))
        except InputError as error:
            raise InputError(f"Row {row} (counting from 0): {error}") from None
        seconds += len(samples) / SAMPLE_RATE
        if seconds > budget:
            raise InputError(
                f"Row {row} (counting from 0) takes the request past {budget / 60:g} minutes of "
                "audio. Send several requests."
            )
        yield samples


def _file_content(value: object) -> bytes:
    """Give a request value as bytes, so that nothing can take it for a path or a URL.

    MLflow decodes base64 on some routes only. No audio file is itself valid base64.
    """
    content = value.encode(errors="replace") if isinstance(value, str) else value
    if not isinstance(content, bytes | bytearray):
        raise InputError("`audio` must hold the bytes of an audio file, in base64 over HTTP.")
    try:
        return base64.b64decode(content.translate(None, b"\r\n"), validate=True)
    except binascii.Error:
        return bytes(content)


def _feature_rows(values: Sequence[Any], column: str) -> list[Array]:
    rows: list[Array] = []
    for row, value in enumerate(values):
        try:
            rows.append(np.atleast_2d(np.array(list(value), dtype=np.float32)))
            if not (np.isfinite(rows[-1]).all() and rows[-1].shape[1:] == rows[0].shape[1:]):
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(
                f"Row {row} (counting from 0): {column!r} must hold finite numbers, as many as "
                "the model was trained on."
            ) from None
    return rows


def request_table(
    model: Model, waveforms: Sequence[Array], features: Mapping[str, Sequence[Array]]
) -> pd.DataFrame:
    """Build the request that a client would send. `features` is as for `Model.predict`."""
    columns: dict[str, list[Any]] = {"audio": [to_wav(samples) for samples in waveforms]}
    for stream, table in model.tables.items():
        columns[table.name] = [(r if table.frames else r[0]).tolist() for r in features[stream]]
    return pd.DataFrame(columns)


def example_request(model: Model) -> pd.DataFrame:
    """A tone, because a model travels further than its corpus may."""
    tone = 0.1 * np.sin(2 * np.pi * 220 * np.arange(SAMPLE_RATE // 8) / SAMPLE_RATE)
    features = {stream: [np.zeros((1, model.widths[stream]))] for stream in model.tables}
    return request_table(model, [tone.astype(np.float32)], features)


def signature(model: Model) -> ModelSignature:
    vector = types.Array(DataType.double)
    features = {t.name: types.Array(vector) if t.frames else vector for t in model.tables.values()}
    inputs = [
        ColSpec(DataType.binary, "audio"),
        *(ColSpec(kind, name) for name, kind in features.items()),
        ColSpec(DataType.string, "speaker", required=False),
    ]
    answer = model.answer(np.zeros((1, len(model.members()[0][1].calibration.bias))))
    outputs = [
        ColSpec(DataType.double if kind == np.float64 else DataType.string, str(name))
        for name, kind in answer.dtypes.items()
    ]
    clustering = ParamSchema([ParamSpec("cluster_speakers", DataType.boolean, False)])
    return ModelSignature(Schema(inputs), Schema(outputs), clustering if model.by_speaker else None)  # type: ignore[arg-type]
