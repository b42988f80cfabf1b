"""A scoring server, as its clients see it."""

import base64
import http.client
import io
import json
import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import psutil
import requests
import uvicorn
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PyFuncModel
from mlflow.pyfunc.scoring_server import invocations
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from boaw_mlops.serving.server import Server
from tests.support import BIN, free_port, server

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"
ROUTES = ["dataframe_split", "dataframe_records", "inputs", "instances", "csv", "parquet"]
STORED = Path(__file__).parents[1] / "model/format-1"
WAV = "audio/wav"
TOKEN = "sesame-5f1c"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}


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
    process: psutil.Process | None = None
    folder: Path | None = None
    """Holds the server's log."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def call(self, method, path, headers=(), **options):
        headers = {**AUTHORISED, **dict(headers)}
        return requests.request(method, self.url + path, headers=headers, timeout=300, **options)

    def post(self, body, content_type, **query):
        headers = {"Content-Type": content_type}
        return self.call("POST", "/invocations", headers, data=body, params=query)

    @contextmanager
    def posting(self, body, content_type, length=None):
        """Send a request, or its beginning, and hang up at the end of the block."""
        headers = {"Content-Type": content_type, "Content-Length": length or len(body)}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as link:
            link.request("POST", "/invocations", body, AUTHORISED | headers)
            yield link

    def metric(self, name, /, **labels):
        """Sum the samples that have these labels."""
        families = text_string_to_metric_families(self.call("GET", "/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def live(self, query="rate=16000", headers=AUTHORISED, **options):
        url = f"ws://127.0.0.1:{self.port}/live?{query}"
        return connect(url, additional_headers=headers, proxy=None, **options)

    def stream(self, packets, query="rate=16000", **options):
        """Send all packets, and only then read the rows."""
        with self.live(query, max_queue=None, **options) as link:
            for packet in [*packets, "end"]:
                link.send(packet)
            return pd.DataFrame(map(json.loads, link))

    def log(self):
        return (self.folder / "server.log").read_text()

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
def serving(program, model, folder: Path, *options, **environment):
    port = free_port()
    arguments = {
        "boaw": ["serve", model],
        "mlflow": ["models", "serve", "-m", model, "--env-manager", "local", "--host", "127.0.0.1"],
    }
    command = [BIN / program, *arguments[program], "--port", port, *options]
    with server(command, port, folder / "server.log", cwd=folder, env=environment) as process:
        yield Client(port, process, folder)


@contextmanager
def serving_in_thread(served, token=None, timeout=None, origins=()):
    """The real server, for a model that a test has tampered with."""
    app = Server(served, threads=1, queue=1, streams=2, timeout=timeout).app(token, origins)
    program = uvicorn.Server(
        uvicorn.Config(app, log_config=None, lifespan="off", ws="websockets-sansio")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=program.run, args=([listener],), daemon=True)
        client = Client(listener.getsockname()[1])
        thread.start()
        try:
            yield client
        finally:
            program.should_exit = True
            thread.join(60)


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
