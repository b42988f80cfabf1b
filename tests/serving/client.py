"""A scoring server, as its clients see it."""

import base64
import io
import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import psutil
import requests
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PyFuncModel
from mlflow.pyfunc.scoring_server import invocations

from tests.support import BIN, free_port, server

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"
ROUTES = ["dataframe_split", "dataframe_records", "inputs", "instances", "csv", "parquet"]


def body_for(route, audio, params=None, **columns):
    """Give a body and its type. Bytes are sent as the route wants them, and text as it is."""
    if route == "parquet":
        return pd.DataFrame({"audio": audio, **columns}).to_parquet(), PARQUET
    text = [base64.b64encode(each).decode() if isinstance(each, bytes) else each for each in audio]
    table = pd.DataFrame({"audio": text, **columns}, dtype=object)
    if route == "csv":
        return table.to_csv(index=False).encode(), CSV
    orient = {"dataframe_split": "split", "inputs": "list"}.get(route, "records")
    document = {route: table.to_dict(orient)} | ({"params": params} if params else {})
    return json.dumps(document).encode(), JSON


@dataclass(frozen=True)
class Client:
    port: int
    process: psutil.Process

    def post(self, body, content_type):
        url = f"http://127.0.0.1:{self.port}/invocations"
        return requests.post(url, body, headers={"Content-Type": content_type}, timeout=300)

    def send(self, audio, route="dataframe_split", **columns):
        return self.post(*body_for(route, audio, **columns))

    def predict(self, audio, route="dataframe_split", **columns):
        response = self.send(audio, route, **columns)
        assert response.status_code == 200, response.text
        return pd.DataFrame(response.json()["predictions"])

    def refusal(self, audio, route="dataframe_split", **columns):
        response = self.send(audio, route, **columns)
        assert response.status_code == 400, response.text[:500]
        return response.json()["message"]

    @property
    def worker(self):
        """The process that holds the model. `mlflow models serve` only starts it."""
        return [self.process, *self.process.children()][-1]


@contextmanager
def serving(program, model, folder: Path, **environment):
    port = free_port()
    arguments = {
        "boaw": ["serve", model],
        "mlflow": ["models", "serve", "-m", model, "--env-manager", "local", "--host", "127.0.0.1"],
    }
    command = [BIN / program, *arguments[program], "--port", port]
    with server(command, port, folder / "server.log", cwd=folder, env=environment) as process:
        yield Client(port, process)


def silent_flac(minutes):
    """Give a file of some kilobytes that decodes to so many minutes."""
    file = io.BytesIO()
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", 4000, {"frame_size": "60000"}, layout="mono")
        for _ in range(minutes):
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 240_000), np.int16), "s16", "mono")
            frame.sample_rate = 4000
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()


@dataclass(frozen=True)
class InProcess(Client):
    """All that `mlflow models serve` does with a body, without the seconds to start it."""

    port: int = 0
    process: None = None
    model: PyFuncModel | None = None

    def post(self, body, content_type):
        schema = self.model.metadata.get_input_schema()
        try:
            text, status = invocations(body, content_type, self.model, schema).response, 200
        except MlflowException as error:
            text, status = error.serialize_as_json(), error.get_http_status_code()
        return SimpleNamespace(status_code=status, text=text, json=lambda: json.loads(text))


def assert_same(answers, expected, atol=1e-5):
    answers, expected = answers.reset_index(drop=True), expected.reset_index(drop=True)
    pd.testing.assert_frame_equal(answers, expected, atol=atol, rtol=0, check_dtype=False)
