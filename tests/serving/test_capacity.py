"""`boaw serve` when there is more to do than it can."""

import logging
import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import pandas as pd
import pytest

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.corpus.audio import to_wav
from boaw_mlops.serving import server
from boaw_mlops.serving.capacity import SHORT_BYTES, Bodies
from boaw_mlops.serving.payloads import lasts_over
from boaw_mlops.serving.requests import AudioModel
from tests.serving.client import WAV, assert_same, body_for, serving_in_thread, silent_flac
from tests.support import wait_until

pytestmark = pytest.mark.xdist_group("serving")


def load(client):
    return [client.metric(name, lane="long") for name in ("boaw_running", "boaw_waiting")]


def test_long_requests_hold_up_no_short_one_and_end_with_their_clients(boaw_server, evaluated):
    long = body_for("parquet", evaluated.audio[:1] * 2000)
    assert len(long[0]) < 200_000
    answered = boaw_server.metric("boaw_answers_total")
    with boaw_server.posting(*long), boaw_server.posting(*long):
        wait_until(lambda: load(boaw_server) == [1, 1])
        assert_same(boaw_server.predict(evaluated.audio[:1]), evaluated.answers[:1])
        refused = boaw_server.post(*long)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
        assert load(boaw_server) == [1, 1]
    wait_until(lambda: load(boaw_server) == [0, 0])
    assert boaw_server.metric("boaw_answers_total") == answered + 1
    assert boaw_server.metric("boaw_requests_total", code="499") == 2
    assert boaw_server.metric("boaw_body_bytes") == 0


def test_refused_requests_leave_no_audio_in_memory(boaw_server):
    audio = to_wav(np.zeros(5_000_000))
    megabytes = []
    for _ in range(12):
        assert "recording ends" in boaw_server.post(audio, WAV, start=999).json()["message"]
        megabytes.append(boaw_server.process.memory_info().rss / 1e6)
    assert megabytes[-1] - megabytes[2] < 90, "Each body has 20 MB"


def test_length_is_measured_in_seconds_of_audio(evaluated):
    minute, clip = silent_flac(1), evaluated.audio[0]
    assert len(minute) < len(clip)
    for audio, long in [
        ([clip], False),
        ([minute], True),
        ([b"x", minute], True),
        ([7] * 31, True),
    ]:
        assert lasts_over(pd.DataFrame({"audio": audio}), 30) == long


def test_at_the_timeout_work_stops_whether_it_runs_waits_or_is_still_sent(regression, monkeypatch):
    def endless(*_):
        for _ in interruptible(count()):
            time.sleep(0.01)

    monkeypatch.setattr(AudioModel, "answer", endless)
    with serving_in_thread(regression, timeout=0.5) as client, ExitStack() as stack:
        links = [stack.enter_context(client.posting(b"x", WAV, length)) for length in (1, 1, 2)]
        assert [link.getresponse().status for link in links] == [504] * 3
        wait_until(lambda: client.metric("boaw_running") + client.metric("boaw_waiting") == 0)


def test_large_bodies_share_a_budget_and_leave_room_for_short_ones(
    regression, evaluated, monkeypatch
):
    monkeypatch.setattr(server, "Bodies", lambda: Bodies(room=3 * SHORT_BYTES))
    large = bytes(2 * SHORT_BYTES - 1)
    with serving_in_thread(regression) as client:
        with client.posting(large, WAV, length=len(large) + 1):
            wait_until(lambda: client.metric("boaw_body_bytes") == len(large))
            assert client.post(large, WAV).status_code == 503
            assert client.post(iter([large]), WAV).status_code == 503
            assert client.post(evaluated.audio[0], WAV).status_code == 200
        wait_until(lambda: client.metric("boaw_body_bytes") == 0)
        assert client.post(large, WAV).status_code == 400


def test_a_failure_is_logged_without_its_message_and_frees_its_thread(
    regression, monkeypatch, caplog
):
    def fail(model, request, params):
        raise KeyError(request["audio"][0])

    monkeypatch.setattr(AudioModel, "answer", fail)
    monkeypatch.setattr(logging.getLogger("boaw_mlops"), "propagate", True)
    with serving_in_thread(regression) as client:
        responses = [client.post(b"SECRET", WAV) for _ in range(2)]
    assert [response.json()["error_code"] for response in responses] == ["INTERNAL_ERROR"] * 2
    assert "KeyError" in caplog.text
    assert "SECRET" not in caplog.text
