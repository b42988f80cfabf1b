"""Audio files sent to `boaw serve` as they are, alone or in a form."""

import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops.serving.served import Served
from tests.serving.client import JSON, STORED, WAV, assert_same, body_for, serving_in_thread

pytestmark = pytest.mark.xdist_group("serving")


def answers(response):
    assert response.status_code == 200, response.text
    return pd.DataFrame(response.json()["predictions"])


def post_form(client, files, fields=(), **query):
    return client.call("POST", "/invocations", files=files, data=fields, params=query)


@pytest.mark.parametrize("kind", [WAV, "Audio/MPEG; x=y", "video/webm", "application/octet-stream"])
def test_the_content_alone_gives_a_raw_bodys_format(boaw_server, evaluated, kind):
    assert_same(answers(boaw_server.post(evaluated.audio[0], kind)), evaluated.answers[:1])


def test_each_file_of_a_form_is_a_row(boaw_server, evaluated):
    files = list(zip(["audio", "file", "audio"], evaluated.audio[::7], strict=True))
    assert_same(answers(post_form(boaw_server, files)), evaluated.answers[::7])


def test_columns_may_come_in_the_query_or_the_form(boaw_server, evaluated):
    audio = evaluated.audio[:2]
    expected = boaw_server.predict(audio, start=[0.25, 0.5], end=[1, 1])
    assert not expected.equals(boaw_server.predict(audio))
    assert_same(answers(boaw_server.post(audio[0], WAV, start=0.25, end=1)), expected[:1])
    body = body_for("inputs", audio, start=[0.25, 0.5])
    assert_same(answers(boaw_server.post(*body, end=1)), expected)
    files = [*(("audio", each) for each in audio), ("end", b"1\n")]
    assert_same(answers(post_form(boaw_server, files, {"start": [0.25, 0.5]})), expected)


def test_parameters_may_come_in_the_query_or_the_form(evaluated):
    files = [("audio", each) for each in evaluated.audio]
    with serving_in_thread(
        Served(boaw_mlops.load_model(STORED / "classifier"), "a", "1")
    ) as client:
        expected = client.predict(evaluated.audio, params={"cluster_speakers": True})
        assert "speaker" in set(expected["scaling"])
        assert_same(answers(post_form(client, files, cluster_speakers="true")), expected)
        assert_same(answers(post_form(client, files, {"cluster_speakers": "1"})), expected)
        alone = answers(post_form(client, files, cluster_speakers="false"))
        assert set(alone["scaling"]) == {"global"}


@pytest.mark.parametrize(
    ("fields", "query", "cause"),
    [
        ({}, {"strat": 1}, "Optional columns: "),
        ({"strat": 1}, {}, "Optional columns: "),
        ({"start": 0}, {"start": 0}, "given twice"),
        ({}, {"cluster_speakers": [1, 0]}, "given twice"),
        ({"start": [0, 0, 0]}, {}, "once for each"),
        ({}, {"cluster_speakers": "maybe"}, "true or false"),
    ],
)
def test_no_field_is_passed_over(boaw_server, evaluated, fields, query, cause):
    files = [("audio", each) for each in evaluated.audio[:2]]
    response = post_form(boaw_server, files, fields, **query)
    assert response.status_code == 400
    assert cause in response.json()["message"]


def test_a_profile_is_enrolled_and_sent_back(boaw_server, finished, evaluated):
    model, audio, labels = boaw_mlops.load_model(finished.model), evaluated.audio[:2], ["tired", ""]
    files = [("audio", each) for each in audio]
    profile = boaw_server.call("POST", "/enrol", files=files, data={"label": labels}).json()[
        "profile"
    ]
    assert profile == model.enrol(audio, labels) != model.enrol(audio)
    expected = model.predict(audio, profile=profile)
    assert not np.allclose(expected["p_calm"], evaluated.answers["p_calm"][:2], atol=1e-4)
    assert_same(answers(post_form(boaw_server, [*files, ("profile", f"{profile}\n")])), expected)
    assert_same(answers(boaw_server.post(audio[0], WAV, profile=profile)), expected[:1])
    assert post_form(boaw_server, files, {"label": labels}).status_code == 400
    refused = boaw_server.call("POST", "/enrol", files=files, data={"label": "cross"})
    assert "does not know the label" in refused.json()["message"]


def test_enrolling_passes_over_no_labels(boaw_server, evaluated):
    body, kind = body_for("csv", evaluated.audio[:2], emotion=["calm", "tired"])
    refused = boaw_server.call("POST", "/enrol", {"Content-Type": kind}, data=body)
    assert "'emotion' would be ignored" in refused.json()["message"]


def test_a_form_that_is_cut_short_loses_no_row(boaw_server, evaluated):
    part = b'--x\r\nContent-Disposition: form-data; name="audio"\r\n\r\n%b\r\n' % evaluated.audio[0]
    form = "multipart/form-data; boundary=x"
    assert len(answers(boaw_server.post(2 * part + b"--x--\r\n", form))) == 2
    assert "cut short" in boaw_server.post(2 * part, form).json()["message"]


def test_what_curl_sends_without_a_type_is_told_the_types(boaw_server, evaluated):
    response = boaw_server.post(evaluated.audio[0], "application/x-www-form-urlencoded")
    assert response.status_code == 415
    assert all(kind in response.json()["message"] for kind in ("audio/*", JSON))
