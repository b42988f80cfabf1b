"""Requests to real `mlflow models serve` and `boaw serve` processes."""

import base64
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.serving.payloads import MAX_REQUEST_BYTES, MAX_REQUEST_ROWS
from tests.serving.client import CSV, JSON, PARQUET, ROUTES, assert_same, body_for, silent_flac

pytestmark = pytest.mark.xdist_group("serving")


def assert_still_works(client, evaluated):
    assert_same(client.predict(evaluated.audio[:1]), evaluated.answers[:1])


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_evaluations_posteriors(client, evaluated, route):
    assert_same(client.predict(evaluated.audio, route), evaluated.answers)


@pytest.mark.parametrize("layout", ["inputs", "instances"])
def test_one_recording_may_come_without_a_list(client, evaluated, layout):
    document = {layout: {"audio": base64.encodebytes(evaluated.audio[0]).decode()}}
    answer = client.post(json.dumps(document), JSON).json()["predictions"]
    assert_same(pd.DataFrame(answer), evaluated.answers[:1])


def test_an_answer_does_not_depend_on_its_neighbours(client, evaluated):
    short = to_wav(decode(evaluated.audio[0])[:8000])
    long = to_wav(np.resize(decode(evaluated.audio[-1]), 8 * 16_000))
    alone = client.predict([short])
    assert_same(client.predict([short, long])[:1], alone, atol=1e-9)
    assert_same(client.predict([long, short])[1:], alone, atol=1e-9)


@pytest.mark.parametrize("route", ROUTES)
def test_no_request_opens_a_file_or_a_connection(client, evaluated, route):
    """The file is real audio, so a server that opened it would answer 200."""
    path = evaluated.paths[0]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.wav"
        playlists = [
            f"ffconcat version 1.0\nfile '{path}'\n",
            *(
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
                for target in (path, url)
            ),
        ]
        for text in [str(path), path.as_uri(), url, *playlists]:
            client.refusal([text], route)
            assert "not audio" in client.refusal([text.encode()], route)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("route", ROUTES)
def test_a_bad_row_is_named_and_not_echoed(client, evaluated, route):
    good = evaluated.audio[0]
    for bad, cause in [(b"not audio", "not audio, or"), (to_wav(np.zeros(160)), "too short")]:
        message = client.refusal([good, bad], route)
        assert message.startswith("Row 1 (counting from 0)")
        assert cause in message
        assert len(message) < 150
    client.refusal([], route)
    assert_still_works(client, evaluated)


def test_boaw_serve_names_the_row_even_where_mlflow_would_not(boaw_server, evaluated):
    for value in ("not audio", None, 7):
        message = boaw_server.refusal([evaluated.audio[0], value], "dataframe_records")
        assert message.startswith("Row 1 ")
    assert "no rows" in boaw_server.refusal([], "dataframe_records")


MALFORMED = [
    (b'{"inputs": ["PAYLOAD"', JSON),
    (b'"PAYLOAD"', JSON),
    (b"\xff\xfePAYLOAD", JSON),
    (b'{"PAYLOAD": 1}', JSON),
    (b'{"prompt": "PAYLOAD"}', JSON),
    (b'{"inputs": {"sound": ["PAYLOAD"]}}', JSON),
    (b'{"inputs": {"audio": ["PAYLOAD"], "speaker": ["a", "b"]}}', JSON),
    (b'{"inputs": [{"audio": "PAYLOAD"}], "instances": []}', JSON),
    (b'{"inputs": [{"audio": "PAYLOAD"}], "params": 3}', JSON),
    (b'{"dataframe_records": [{"audio": "PAYLOAD", "speaker": [1, 2]}]}', JSON),
    (b'{"dataframe_split": {"columns": ["audio", "audio"], "data": [["PAYLOAD", "x"]]}}', JSON),
    (b"", JSON),
    (b"", CSV),
    (b'audio\n"PAYLOAD', CSV),
    (b"audio\n\xffPAYLOAD", CSV),
    (b"PAR1PAYLOADPAR1", PARQUET),
    (b"PAYLOAD", "audio/wav"),
    (b"PAYLOAD", "multipart/form-data"),
    (b"PAYLOAD", "multipart/form-data; boundary=x"),
    (b"--x\r\nContent-Disposition: PAYLOAD\r\n\r\n1\r\n--x--", "multipart/form-data; boundary=x"),
]
MALFORMED_BEYOND_MLFLOW = [(b"PAYLOAD", None), (b'{"PAYLOAD":' + b"[" * 100_000, JSON)]
"""MLflow answers these with 500, before the model sees them."""


def test_malformed_requests_are_the_clients_fault(client, evaluated):
    for body, content_type in MALFORMED:
        assert client.post(body, content_type).status_code in (400, 415), body
    assert_still_works(client, evaluated)


def test_boaw_serve_echoes_no_malformed_request(boaw_server):
    for body, content_type in MALFORMED + MALFORMED_BEYOND_MLFLOW:
        response = boaw_server.post(body, content_type)
        assert response.status_code in (400, 415), body[:100]
        assert "PAYLOAD" not in response.json()["message"]
    assert "PAYLOAD" not in boaw_server.log()


KEYS = st.sampled_from(["audio", "speaker", "data", "columns", "cluster_speakers"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(ROUTES[:4]), VALUES, st.none() | VALUES)
def test_boaw_serve_refuses_any_json_without_audio(boaw_server, layout, content, params):
    response = boaw_server.post(json.dumps({layout: content, "params": params}), JSON)
    assert response.status_code == 400


@contextmanager
def memory_cap(client, extra):
    """Let the server's address space grow by `extra` bytes, and no more."""
    if sys.platform != "linux":
        pytest.skip("Only Linux can limit another process")
    worker = client.worker
    limits = worker.rlimit(psutil.RLIMIT_AS)
    worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms + extra, limits[1]))
    try:
        yield
    finally:
        worker.rlimit(psutil.RLIMIT_AS, limits)


def test_hours_in_a_small_file_and_too_many_rows_are_refused_in_little_memory(client, evaluated):
    hours = silent_flac(3 * 60)
    assert len(hours) < 100_000
    assert_still_works(client, evaluated)
    with memory_cap(client, 200 * 2**20):  # Decoded, 70 minutes alone would take more.
        message = client.refusal([evaluated.audio[0], hours])
        assert message.startswith("Row 1 ")
        assert "too long" in message
        for route in ROUTES:
            assert "up to 5000 rows" in client.refusal([b"x"] * (MAX_REQUEST_ROWS + 1), route)
    assert_still_works(client, evaluated)


def test_boaw_serve_refuses_a_large_body_unread(boaw_server):
    with boaw_server.posting(b"", JSON, length=MAX_REQUEST_BYTES + 1) as link:
        response = link.getresponse()
        assert response.status == 413
        assert b"256 MiB" in response.read()


@pytest.mark.slow
def test_boaw_serve_holds_no_more_of_a_chunked_body_than_the_limit(boaw_server, evaluated):
    chunks = (b" " * 2**20 for _ in range(3 * MAX_REQUEST_BYTES >> 20))
    with memory_cap(boaw_server, 2 * MAX_REQUEST_BYTES):
        assert boaw_server.post(chunks, JSON).status_code == 413
    body, _ = body_for("inputs", evaluated.audio[:1])
    assert boaw_server.post(iter([body[:99], body[99:]]), JSON).status_code == 200


@pytest.mark.slow
def test_a_thousand_requests_from_eight_clients(mlflow_server, evaluated, record_property):
    client = mlflow_server

    def ask(number):
        row, route = number % len(evaluated.audio), ROUTES[number // 10 % len(ROUTES)]
        if number % 10 == 9:
            assert client.refusal([b"not audio"], route).startswith("Row 0 ")
            return
        response = client.post(*bodies[row, route])
        assert response.status_code == 200, response.text
        assert response.json()["predictions"] == [pytest.approx(expected[row], abs=1e-5)]

    expected = evaluated.answers.to_dict("records")
    bodies = {(n, r): body_for(r, [a]) for n, a in enumerate(evaluated.audio) for r in ROUTES}
    megabytes = []
    with ThreadPoolExecutor(8) as clients:
        for start in range(0, 1000, 200):
            list(clients.map(ask, range(start, start + 200)))
            megabytes.append(client.worker.memory_info().rss / 1e6)
    record_property("megabytes", megabytes)
    # Keeping each request's audio would add over 40 MB after the first 200.
    assert megabytes[-1] - min(megabytes) < 30, megabytes


@pytest.mark.slow
def test_the_limit_on_minutes_covers_the_whole_request(client, evaluated):
    message = client.refusal([silent_flac(25)] * 3)
    assert "Row 2 (counting from 0) takes the request past 70 minutes" in message
    assert_still_works(client, evaluated)


@pytest.mark.slow
def test_the_limit_on_bytes_covers_what_a_small_body_unpacks_to(boaw_server):
    large = [bytes([n]) * (MAX_REQUEST_BYTES // 32) for n in range(33)]
    assert "up to 256 MiB" in boaw_server.refusal(large, "parquet")
    with memory_cap(boaw_server, 200 * 2**20):
        assert "up to 256 MiB" in boaw_server.refusal(large[:1] * 33, "parquet")
