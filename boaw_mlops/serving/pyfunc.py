"""The model as MLflow's pyfunc. `boaw serve` does without this, and so without MLflow."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types import schema as types

from boaw_mlops.errors import InputError
from boaw_mlops.model.model import Model
from boaw_mlops.serving.requests import AudioModel, switches


class BadRequest(MlflowException):
    """Gives status 400 and the message alone. MLflow would add the whole payload to it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, INVALID_PARAMETER_VALUE)
        self.reason = reason

    def serialize_as_json(self) -> str:
        return json.dumps({"error_code": self.error_code, "message": self.reason})


class Pyfunc(AudioModel):
    def get_raw_model(self) -> Model:
        return self.model

    def predict(
        self, request: pd.DataFrame, params: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        try:
            return self.answer(_unfolded(request), params or {})
        except InputError as error:
            raise BadRequest(str(error)) from None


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


def signature(model: Model, *, reads_csv: bool = True) -> ModelSignature:
    """Leave the types open, for MLflow refuses or spoils much that the model can read.

    It takes no integer for a double or a string, and makes noise of URL-safe base64 for binary.
    """
    anything = types.AnyType()
    vector = types.Array(anything)
    features = {
        column: types.Array(vector) if model.feature_tables[stream].frames else vector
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
    outputs = [
        ColSpec(DataType.double if kind == np.float64 else DataType.string, str(name))
        for name, kind in model.blank_table(1).dtypes.items()
    ]
    params = ParamSchema([ParamSpec(name, DataType.boolean, False) for name in switches(model)])
    return ModelSignature(Schema(inputs), Schema(outputs), params)  # type: ignore[arg-type]
