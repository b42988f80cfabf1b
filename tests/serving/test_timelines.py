"""Both servers and pyfunc give the timelines of `boaw predict`."""

import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.serving.requests import AudioModel
from boaw_mlops.tracking.flavor import load_pyfunc
from tests.serving.client import ROUTES, STORED, assert_same, silent_flac
from tests.support import working_in
from tests.timelines import assert_around

pytestmark = pytest.mark.xdist_group("serving")

TIMELINE = {"timeline": True}


@pytest.fixture(scope="module")
def sides(finished, call):
    """The timelines of the second channel and of the first."""
    answers = boaw_mlops.predict(finished.model, call.path, timeline=True, channel=[2, 1])
    return answers.assign(file=2 - answers.pop("channel")).rename(columns={"file": "row"})


@pytest.mark.parametrize("route", ROUTES[:4])
def test_a_timeline_is_that_of_the_command(client, call, sides, route):
    audio = [call.path.read_bytes()] * 2
    assert_same(client.predict(audio, route, params=TIMELINE, channel=["B", "1"]), sides)


def test_a_part_keeps_its_times_and_silence_has_no_rows(client, call):
    audio = [silent_flac(1), call.path.read_bytes()]
    answers = client.predict(audio, params=TIMELINE, start=[None, 4], channel=[None, 1])
    assert answers["row"].tolist() == [1, 1]
    assert_around(answers, call.spans[1][1:])
    assert client.send(audio[:1], params=TIMELINE).json()["predictions"] == []


def test_a_channel_needs_no_timeline(client, finished, call, tmp_path):
    with working_in(tmp_path):
        expected = boaw_mlops.predict(finished.model, call.path, channel=[1, 2]).iloc[:, 1:-1]
    assert_same(client.predict([call.path.read_bytes()] * 2, channel=[1, 2]), expected)


@pytest.mark.parametrize(("channel", "message"), [(3, "the file has 2"), ("phone", "'phone'")])
def test_a_bad_channel_is_refused_with_its_row(client, call, channel, message):
    refusal = client.refusal([call.path.read_bytes()] * 2, params=TIMELINE, channel=[1, channel])
    assert refusal.startswith("Row 1 ")
    assert message in refusal


def test_each_piece_gets_the_profile_of_its_row(finished, manifest, call, sides, tmp_path):
    with working_in(tmp_path):
        profile = boaw_mlops.enrol(finished.model, *manifest.parent.glob("audio/s6_calm_*.wav"))
    adapted = boaw_mlops.predict(
        finished.model, call.path, timeline=True, channel=1, profile=profile
    )
    served = AudioModel(boaw_mlops.load_model(finished.model))
    request = pd.DataFrame({"audio": call.path.read_bytes(), "channel": [2, 1]})
    answers = served.answer(request.assign(profile=["", profile]), TIMELINE)
    assert_same(answers[:2], sides[:2])
    assert_same(answers[2:].iloc[:, 1:], adapted.iloc[:, 1:-1])
    assert (answers["p_calm"] - sides["p_calm"]).abs().max() > 1e-3
    with pytest.raises(InputError, match=r"^Row 1 .* damaged"):
        served.answer(request.assign(profile=["", "boaw1"]), TIMELINE)


def test_a_server_limits_the_audio_of_all_rows_together(finished, call, monkeypatch):
    monkeypatch.setattr("boaw_mlops.serving.requests.MAX_REQUEST_SECONDS", 20)
    model = boaw_mlops.load_model(finished.model)
    request = pd.DataFrame({"audio": [call.path.read_bytes()] * 2})
    assert set(AudioModel(model).answer(request, TIMELINE)["row"]) == {0, 1}
    with pytest.raises(InputError, match=r"Row 1 .* past"):
        AudioModel(model, limited=True).answer(request, TIMELINE)
    with pytest.raises(InputError, match="Over 10 hours"):
        AudioModel(model, limited=True).answer(request.assign(start=6 * 3600), TIMELINE)


def test_a_model_of_010_gives_timelines_and_its_pieces_keep_their_speakers(call):
    request = pd.DataFrame({"audio": call.path.read_bytes(), "channel": [1, 2], "speaker": ["", 7]})
    answers = load_pyfunc(STORED / "classifier").predict(request, params=TIMELINE)
    assert_around(answers, call.spans[1] + call.spans[2])
    assert answers["scaling"].tolist() == 3 * ["global"] + 2 * ["speaker"]
