"""MLflow's scoring server, with a stricter reader of request bodies.

MLflow's own reader holds a body of any size, pads every row of ``inputs`` to the longest, takes
the speaker ``NA`` for none, and answers some malformed requests with 500 or with their payload.
"""

import asyncio
import io
import json
from collections.abc import Callable
from typing import Any

import mlflow
import pandas as pd
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from mlflow.pyfunc import PyFuncModel, scoring_server
from pyarrow import ArrowException
from pyarrow.parquet import ParquetFile
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from boaw_mlops.errors import InputError
from boaw_mlops.model.predictor import REQUEST_COLUMNS, Model
from boaw_mlops.serving.payloads import check_bytes, check_rows
from boaw_mlops.serving.requests import AudioModel, BadRequest

_Parsed = tuple[pd.DataFrame, dict[str, Any]]
"""A request's table and its parameters."""

_LAYOUTS = ("dataframe_records", "dataframe_split", "inputs", "instances")
_EXAMPLE = '{"dataframe_records": [{"audio": "<base64>"}]}'


def scoring_app(model: Model) -> FastAPI:
    served = AudioModel(model, limited=True).warmed_up()

    async def invocations(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in _READERS:
            return _refusal(f"Set Content-Type to one of {', '.join(_READERS)}.", 415)
        try:
            body = await _read_body(request)
        except InputError as error:
            return _refusal(str(error), 413)
        except ClientDisconnect:
            return _refusal("The body was cut short.")
        return await asyncio.to_thread(_answer, served, _READERS[media_type], body)

    app: FastAPI = scoring_server.init(PyFuncModel(mlflow.models.Model(), served))
    app.router.routes.insert(0, Route("/invocations", invocations, methods=["POST"]))
    return app


async def _read_body(request: Request) -> bytes:
    """Refuse a large body unread or, if it comes in chunks, as soon as it is too large."""
    check_bytes(int(request.headers.get("content-length", 0)))
    body = io.BytesIO()
    async for chunk in request.stream():
        check_bytes(body.tell() + len(chunk))
        body.write(chunk)
    return body.getvalue()


def _answer(served: AudioModel, read: Callable[[bytes], _Parsed], body: bytes) -> Response:
    try:
        table, params = read(body)
    except InputError as error:
        return _refusal(str(error))
    # The libraries' messages would quote the payload.
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        OSError,
        ArrowException,
    ):
        return _refusal(f"The body is not a table of its Content-Type. In JSON, send {_EXAMPLE}.")
    try:
        return JSONResponse({"predictions": served.answer(table, params).to_dict("records")})
    except InputError as error:
        return _refusal(str(error))


def _refusal(reason: str, status: int = 400) -> Response:
    return Response(BadRequest(reason).serialize_as_json(), status, media_type="application/json")


def _read_json(body: bytes) -> _Parsed:
    document = json.loads(body, object_pairs_hook=_each_key_once)
    (layout,) = (key for key in _LAYOUTS if key in document)
    content, params = document[layout], dict(document.get("params") or {})
    misplaced = document.keys() & {*REQUEST_COLUMNS, "cluster_speakers"}
    if misplaced or params.keys() - {"cluster_speakers"}:
        raise InputError(
            f"Columns belong in `{layout}`. The one parameter, `cluster_speakers`, belongs in "
            "`params`. Anything else would be ignored."
        )
    if not isinstance(params.get("cluster_speakers", False), bool):
        raise InputError("The parameter `cluster_speakers` must be true or false.")
    if layout == "dataframe_split":
        check_rows(len(content["data"]))
        columns = [str(name) for name in content["columns"]]
        return pd.DataFrame(content["data"], columns=columns, dtype=object), params
    if isinstance(content, dict) and isinstance(content.get("audio"), str):
        content = [content]
    check_rows(len(content))
    return pd.DataFrame(content, dtype=object), params


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise InputError("A JSON object has a key twice. Send one record for each recording.")
    return members


def _read_csv(body: bytes) -> _Parsed:
    """Read the header as a row, or pandas would drop surplus cells and rename repeated columns."""
    try:
        rows = pd.read_csv(
            io.BytesIO(body), header=None, dtype=object, na_filter=False, skip_blank_lines=False
        )
    except pd.errors.ParserError:
        raise InputError(
            "A CSV row has more cells than the header, or an open quote. Send one line for each "
            "recording, and put quotes around a cell with a comma, such as a data: URL."
        ) from None
    return pd.DataFrame(rows[1:].to_numpy(), columns=rows.iloc[0].tolist(), dtype=object), {}


def _read_parquet(body: bytes) -> _Parsed:
    # As a dictionary, a recording that many rows share takes its memory only once.
    file = ParquetFile(io.BytesIO(body), read_dictionary=["audio"])
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_rows(file.metadata.num_rows)
    check_bytes(sum(group.total_byte_size for group in groups))
    return file.read().to_pandas(), {}


_READERS = {
    scoring_server.CONTENT_TYPE_JSON: _read_json,
    scoring_server.CONTENT_TYPE_CSV: _read_csv,
    scoring_server.CONTENT_TYPE_PARQUET: _read_parquet,
}
