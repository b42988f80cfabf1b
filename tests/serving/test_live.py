"""The WebSocket `/live`."""

import io
import json
import socket
import time

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus

import boaw_mlops
from boaw_mlops.serving.served import Served
from tests.serving.client import TOKEN, WAV, assert_same, serving_in_thread
from tests.support import PATIENCE, with_second_head

pytestmark = pytest.mark.xdist_group("serving")

APP = "https://app.example.org"


@pytest.fixture(scope="module")
def both(finished):
    served = Served(with_second_head(boaw_mlops.load_model(finished.model)), "both", "1")
    with serving_in_thread(served, TOKEN, origins=[APP]) as client:
        yield client


def pcm(call, rate=16_000, seconds=5):
    samples = soxr.resample(call.samples[: seconds * 16_000].mean(axis=1), 16_000, rate)
    return (32768 * samples).astype("<i2")


def closing_error(link):
    """Give the code with which the server closes, and its last message."""
    messages = []
    with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
        while True:
            messages.append(json.loads(link.recv(PATIENCE)))
    return closed.value.rcvd.code, messages[-1]["message"] if messages else ""


def wait_for(client, value, name, **labels):
    deadline = time.monotonic() + 30
    while client.metric(name, **labels) != value:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@settings(max_examples=4)
@given(st.sampled_from([8000, 16_000, 44_100]), st.booleans(), st.lists(st.floats(0, 1)))
def test_a_stream_gives_the_rows_of_a_file_however_it_is_cut(both, call, rate, floats, cuts):
    samples = pcm(call, rate, seconds=4)  # It ends in mid-speech.
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV")
    expected = pd.DataFrame(both.post(file.getvalue(), WAV, timeline="true").json()["predictions"])
    content = ((samples / 32768).astype("<f4") if floats else samples).view(np.uint8)
    packets = np.split(content, sorted([1, 4, *(round(cut * len(content)) for cut in cuts)]))
    query = f"rate={rate}&encoding={'f32le' if floats else 's16le'}"
    assert len(expected) == 2
    assert_same(both.stream(map(bytes, packets), query), expected.drop(columns="row"))


def test_a_row_comes_while_the_stream_goes_on_and_is_counted(boaw_server, call):
    """The first clip ends a second before the audio that is sent."""
    names = ("boaw_answers_total", {}), ("boaw_requests_total", {"route": "/live", "code": "200"})
    answers, requests = (boaw_server.metric(name, **labels) for name, labels in names)
    with boaw_server.live() as link:
        link.send(pcm(call)[: round((call.spans[1][0][1] + 1) * 16_000)].tobytes())
        assert json.loads(link.recv(PATIENCE))["start"] == pytest.approx(0.9, abs=0.15)
        assert link.response.headers["X-Model-Version"]
        assert boaw_server.metric("boaw_answers_total") == answers + 1
        link.send("end")
        list(link)
    wait_for(boaw_server, requests + 1, names[1][0], **names[1][1])
    with boaw_server.live() as link:
        link.send(bytes(2**20 + 2))
        assert closing_error(link)[0] == 1009


def test_a_profile_is_used(boaw_server, finished, evaluated, call):
    profile = boaw_mlops.load_model(finished.model).enrol(evaluated.audio[:3])
    soundfile.write(file := io.BytesIO(), pcm(call), 16_000, format="WAV")
    reply = boaw_server.post(file.getvalue(), WAV, timeline="true", profile=profile)
    rows = boaw_server.stream([pcm(call).tobytes()], f"rate=16000&profile={profile}")
    assert_same(rows, pd.DataFrame(reply.json()["predictions"]).drop(columns="row"))
    assert not np.allclose(rows["p_calm"], boaw_server.stream([pcm(call).tobytes()])["p_calm"])


def test_it_needs_the_token_and_a_known_site(both):
    for options in {}, {"subprotocols": ["boaw", "bearer.00"]}:
        with pytest.raises(InvalidStatus, match="401"):
            both.stream([], headers={}, **options)
    subprotocols = ["boaw", f"bearer.{TOKEN.encode().hex()}"]
    for origin in APP, both.url:
        assert both.stream([], headers={}, subprotocols=subprotocols, origin=origin).empty
    with both.live(origin="https://other.example.org") as link:
        assert closing_error(link)[0] == 4403


@pytest.mark.parametrize(
    ("query", "packet", "message"),
    [
        ("", None, "Give the samples' rate"),
        ("rate=16000&channels=2", None, "nothing else"),
        ("rate=16000&encoding=mulaw", None, "s16le or f32le"),
        ("rate=16", None, "The sample rate is 16 Hz"),
        ("rate=16000&profile=x", None, "one target"),
        ("rate=16000", "hello", "binary messages"),
        ("rate=16000", b"RIFF1234WAVE", "This is a file"),
        ("rate=16000&encoding=f32le", np.full(9, np.nan, "<f4").tobytes(), "NaN"),
    ],
)
def test_a_bad_stream_is_told_why(both, query, packet, message):
    with both.live(query) as link:
        if packet:
            link.send(packet)
        code, reason = closing_error(link)
    assert code == 4400
    assert message in reason


def test_streams_are_limited_and_a_lost_one_frees_its_place(both):
    wait_for(both, 0, "boaw_streams")
    with both.live() as lost, both.live():
        with both.live() as third:
            assert closing_error(third)[0] == 4503
        lost.socket.shutdown(socket.SHUT_RDWR)
        wait_for(both, 1, "boaw_streams")
        assert both.stream([]).empty


def test_an_idle_stream_is_closed(regression):
    with serving_in_thread(regression, timeout=0.2) as client:
        with client.live() as link:
            assert closing_error(link)[0] == 4504
        wait_for(client, 1, "boaw_requests_total", route="/live", code="504")
        assert client.metric("boaw_streams") == 0


def test_a_failure_closes_the_stream_and_quotes_nothing(both, call, monkeypatch):
    monkeypatch.setattr(Served, "answer_live", lambda *_: {}["secret"])
    with both.live() as link:
        link.send(pcm(call).tobytes())
        assert closing_error(link) == (4500, "The server has failed. Its log says where.")
