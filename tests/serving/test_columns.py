"""Every column of a request is honoured or refused, however it is written."""

import base64
import shutil
import textwrap
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import mlflow
import numpy as np
import pandas as pd
import pytest
import soundfile
from mlflow.exceptions import MlflowException
from scipy.spatial.distance import pdist

import boaw_mlops
from boaw_mlops.corpus.audio import decode
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.flavor import load_pyfunc
from tests.serving.client import CSV, JSON, ROUTES, STORED, InProcess, assert_same, silent_flac
from tests.support import working_in

pytestmark = pytest.mark.xdist_group("serving")

TEXT_ROUTES = ROUTES[:5]


def text(audio):
    return base64.b64encode(audio).decode()


@pytest.fixture(scope="module")
def segments(finished, evaluated, tmp_path_factory):
    """Segments of two recordings, out of order, and the answers for a manifest of them."""
    with working_in(tmp_path_factory.mktemp("segments")):
        for name, paths in [("a.wav", evaluated.paths[:9:3]), ("b.flac", evaluated.paths[:8:-3])]:
            soundfile.write(name, np.concatenate([decode(path) for path in paths]), 22_050)
        files = ["a.wav", "a.wav", "b.flac", "a.wav", "a.wav"]
        start, end = [1, 0, 0.125, None, 1], [2, 1, 1.234, None, None]
        pd.DataFrame({"file": files, "start": start, "end": end}).to_csv("m.csv", index=False)
        answers = boaw_mlops.predict(finished.model, "m.csv").drop(columns=["file", "start", "end"])
        audio = [Path(file).read_bytes() for file in files]
    assert pdist(answers.filter(like="p_"), "chebyshev").min() > 1e-4
    return SimpleNamespace(audio=audio, start=start, end=end, answers=answers)


@pytest.mark.parametrize("route", ROUTES)
def test_segments_get_the_answers_of_a_manifests(client, segments, route):
    answers = client.predict(segments.audio, route, start=segments.start, end=segments.end)
    assert_same(answers, segments.answers)
    whole_seconds = client.predict(segments.audio[:2], route, start=[1, 0], end=[2, 1])
    assert_same(whole_seconds, segments.answers[:2])


def test_pyfunc_cuts_segments(finished, segments):
    model = load_pyfunc(finished.model)
    request = pd.DataFrame({"audio": segments.audio, "start": segments.start, "end": segments.end})
    assert_same(model.predict(request), segments.answers)
    assert_same(model.predict(request.convert_dtypes()), segments.answers)
    assert_same(model.predict(request[4:].drop(columns="end")), segments.answers[4:])
    assert_same(model.predict(request[1:2].drop(columns="start")), segments.answers[1:2])
    with pytest.raises(MlflowException, match="'start' would be ignored"):
        model.predict(request.set_index(["start", "end"]))


def test_the_evaluator_sees_segments_though_the_stored_signature_has_none(
    finished, segments, workspace
):
    model = load_pyfunc(STORED / "classifier")
    table = pd.DataFrame({"audio": segments.audio, "start": 0, "end": 99, "true": "calm"})
    shutil.copy(finished.folder / "mlflow.db", workspace)
    with connect(), pytest.raises(Exception, match="before the segment does"):
        mlflow.models.evaluate(
            model, table, targets="true", model_type="classifier", evaluators="boaw"
        )


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (1, 0.5, "start before the end"),
        (-1, 1, "as seconds"),
        ("0:01", 2, "as seconds"),
        (True, 2, "as seconds"),
        ([0], 2, "as seconds"),
        (500, 1500, "recording ends at"),
        (1, 1.01, "too short"),
    ],
)
def test_unusable_times_are_refused_with_their_row(client, segments, start, end, cause):
    message = client.refusal(segments.audio[:2], start=[1, start], end=[2, end])
    assert message.startswith("Row 1 ")
    assert cause in message


def test_segments_cannot_make_a_server_decode_for_hours(client):
    audio = [silent_flac(1), silent_flac(2)] * 2
    assert "10 hours" in client.refusal(audio, start=[10_000] * 4, end=[10_001] * 4)


@pytest.mark.parametrize(
    "columns", [{"start_time": [1]}, {"End": [1]}, {" start": [1]}, {"start": [0], "duration": [1]}]
)
def test_times_under_another_name_are_refused(boaw_server, segments, columns):
    assert "would be ignored" in boaw_server.refusal(segments.audio[:1], "csv", **columns)


def test_columns_that_change_nothing_are_passed_over(client, evaluated):
    columns = {"file": ["a.wav"], "speaker_id": ["x"], "duration": [1.0], "label": ["calm"]}
    assert_same(client.predict(evaluated.audio[:1], **columns), evaluated.answers[:1])


@pytest.mark.parametrize(
    "body",
    ["audio\n{0},{0}\n", "audio\n{0},{0},{0}\n", "speaker,audio\nann,{0},{0}\n"],
)
def test_a_csv_row_with_more_cells_than_the_header_is_refused(client, evaluated, body):
    response = client.post(body.format(text(evaluated.audio[0])), CSV)
    assert response.status_code == 400
    assert "more cells than the header" in response.json()["message"]


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("audio,audio\nCLIP,CLIP\n", CSV),
        ("audio,speaker,speaker\nCLIP,a,b\n", CSV),
        ('{"inputs": {"audio": "CLIP", "audio": "CLIP"}}', JSON),
        ('{"inputs": [{"audio": "CLIP"}], "inputs": [{"audio": "CLIP"}]}', JSON),
        ('{"inputs": [{"audio": "CLIP"}], "start": 0.5}', JSON),
        ('{"inputs": [{"audio": "CLIP"}], "params": {"start": 0.5}}', JSON),
    ],
)
def test_boaw_serve_drops_no_part_of_a_body(boaw_server, evaluated, body, content_type):
    response = boaw_server.post(body.replace("CLIP", text(evaluated.audio[0])), content_type)
    assert response.status_code == 400


@pytest.mark.parametrize("route", TEXT_ROUTES)
def test_every_dialect_of_base64_gives_the_same_answer(client, evaluated, route):
    audio = next(each for each in evaluated.audio if len(each) % 3)
    standard, safe = text(audio), base64.urlsafe_b64encode(audio).decode()
    dialects = [
        f"data:audio/wav;base64,{standard}",
        f"DATA:audio/webm;codecs=opus,vp8;base64,{safe}",
        f"data:audio/wav;base64,{quote(standard)}",
        standard.rstrip("="),
        safe,
        safe.rstrip("="),
        " " + " \t".join(textwrap.wrap(standard, 70)) + "\r\n",
    ]
    expected = evaluated.answers.loc[[evaluated.audio.index(audio)] * len(dialects)]
    assert_same(client.predict(dialects, route), expected)


def test_base64_that_has_lost_its_plus_signs_is_refused(client, evaluated):
    assert "in place of '+'" in client.refusal([text(evaluated.audio[0]).replace("+", " ")])


@pytest.mark.parametrize("speaker", [["a", "b"], ["a"], [], {"id": 1}])
@pytest.mark.parametrize("route", ["dataframe_records", "instances"])
def test_a_list_or_an_object_is_no_speaker(client, evaluated, route, speaker):
    assert "`speaker`" in client.refusal(evaluated.audio[:1], route, speaker=[speaker])


@pytest.fixture(scope="module")
def scaling(tmp_path_factory):
    """A model that scales any speaker with two rows."""
    folder = tmp_path_factory.mktemp("scaling")
    boaw_mlops.save_model(boaw_mlops.load_model(STORED / "classifier"), folder, standalone=False)
    return load_pyfunc(folder)


def test_pyfunc_cuts_segments_though_the_stored_signature_has_none(scaling, segments):
    request = pd.DataFrame({"audio": segments.audio, "start": segments.start, "end": segments.end})
    assert_same(load_pyfunc(STORED / "classifier").predict(request), scaling.predict(request))


@pytest.mark.parametrize(
    "speakers",
    [[7, 7, 8], [7, 7, None], pd.Categorical(["a", "a", None]), pd.array([7, 7, None], "Int64")],
)
def test_speakers_may_be_numbers_or_categories(finished, scaling, evaluated, speakers):
    request = pd.DataFrame({"audio": evaluated.audio[:3], "speaker": speakers})
    assert_same(load_pyfunc(finished.model).predict(request), evaluated.answers[:3])
    answers = scaling.predict(request)
    assert list(answers["scaling"]) == ["speaker", "speaker", "global"]


@pytest.mark.parametrize("route", ROUTES)
def test_speakers_that_are_text_stay_text(scaling, evaluated, route, tmp_path, monkeypatch):
    boaw_mlops.save_model(scaling.get_raw_model(), tmp_path, standalone=False)
    monkeypatch.setenv("_MLFLOW_IS_IN_SERVING_ENVIRONMENT", "true")
    answers = InProcess(model=load_pyfunc(tmp_path)).predict(
        evaluated.audio[:3], route, speaker=["01", "01", "1"]
    )
    assert list(answers["scaling"]) == ["speaker", "speaker", "global"]


def test_speakers_under_another_name_are_refused_where_they_matter(scaling, evaluated):
    request = pd.DataFrame({"audio": evaluated.audio[:2]}, pd.Index(["a", "a"], name="speaker_id"))
    with pytest.raises(MlflowException, match="'speaker_id' would be ignored"):
        scaling.predict(request)
