"""The page at `/`, in Chromium."""

import io
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import soundfile

import boaw_mlops
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode, to_wav
from boaw_mlops.serving.served import Served
from tests.serving.client import STORED, TOKEN, WAV, assert_same, serving_in_thread
from tests.support import with_classes, with_second_head
from tests.team.stack import chromium

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("serving"),
    pytest.mark.usefixtures("workspace"),
]

DROP = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "<i>dropped</i>.wav"));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def browser(call):
    """Its microphone plays a call."""
    fake = "device-for-media-stream", "ui-for-media-stream"
    microphone = f"--use-file-for-fake-audio-capture={call.path}"
    with chromium(*(f"--use-fake-{part}" for part in fake), microphone) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails the test if a script breaks, or the page asks for anything from elsewhere."""
    faults = []
    with closing(browser.new_page()) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
    assert not faults


def choose(page, audio):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files({"name": "clip.wav", "mimeType": WAV, "buffer": audio})


def test_with_the_token_a_dropped_file_gets_its_posteriors(page, boaw_server, evaluated):
    page.goto(boaw_server.url)
    for token, reply in [("wrong", "not the server's token"), (TOKEN, "Version 1")]:
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")
        page.get_by_text(reply).wait_for()

    page.evaluate(DROP, list(evaluated.audio[0]))
    answer = evaluated.answers.iloc[0]
    assert page.inner_text(".verdict") == answer["label"]
    posteriors = answer.filter(like="p_").sort_values(ascending=False)
    expected = [text for name, p in posteriors.items() for text in (name[2:], f"{p:.0%}")]
    assert page.inner_text(".bars").split() == expected
    assert "equally common" in page.inner_text("#answer")
    assert page.inner_text("h2") == "<i>dropped</i>.wav"

    choose(page, to_wav(np.zeros(SAMPLE_RATE)))
    page.get_by_text("Silence").wait_for()
    assert not page.locator(".bars").count()

    choose(page, b"not audio")
    page.get_by_role("alert").get_by_text("This is not audio").wait_for()
    assert not page.locator(".verdict").count()


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return download.value.path().read_bytes()


def test_a_recording_is_answered_live_and_its_timeline_is_saved(page, finished):
    model = with_classes(boaw_mlops.load_model(finished.model), ("=1+1", 'a,"b"', "größe"))
    with serving_in_thread(Served(model, "live", "1"), TOKEN) as client:
        page.goto(client.url)
        page.get_by_label("token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Record").press("Enter")
        page.locator(".stretches button").nth(1).wait_for()
        assert page.inner_text("#latest") in model.head.task.classes
        assert client.metric("boaw_streams") == 1
        assert page.inner_text(":focus").startswith("Stop")
        page.keyboard.press("Enter")
        rows = pd.read_csv(io.BytesIO(saved(page, "Save the answers")))
        assert len(rows) == page.locator(".stretches button").count() >= 2
        boaw_mlops.predict(
            model, saved(page, "Save the recording"), timeline=True, output=(text := io.StringIO())
        )
        assert_same(rows, pd.read_csv(io.StringIO(text.getvalue())).assign(file="recording.wav"))
        page.get_by_label("Timeline").uncheck()
        page.locator(".bars").wait_for()


def test_a_recording_gets_its_values_or_the_reason_why_not(page, regression):
    with serving_in_thread(regression) as client:
        page.goto(client.url)
        with client.live(), client.live():
            page.get_by_role("button", name="Record").click()
            page.get_by_role("alert").get_by_text("takes 2 streams").wait_for()
        page.get_by_role("button", name="Record").click()
        shown = page.locator(".stretches .key").first.inner_text()
        assert float(shown) == pytest.approx(client.metric("boaw_value_sum"), rel=1e-3)
        page.get_by_role("button", name="Stop").click()


def test_a_narrow_page_keeps_labels_whole_and_follows_playback(page, finished, evaluated):
    model = with_classes(boaw_mlops.load_model(finished.model), ("disappointment", "b", "c"))
    clip = np.pad(decode(evaluated.audio[0]), 8000)
    with serving_in_thread(Served(model, "narrow", "1")) as client:
        page.set_viewport_size({"width": 360, "height": 640})
        page.goto(client.url)
        choose(page, to_wav(clip))
        assert page.locator(".bars").get_by_text("disappointment").bounding_box()["height"] < 30
        choose(page, to_wav(np.tile(clip, 16)))
        last = page.locator(".stretches button").last
        assert last.bounding_box()["height"] < 40
        page.evaluate("void (player.currentTime = player.duration - 1)")
        page.wait_for_function("() => document.querySelector('.stretches').scrollTop > 0")
        page.get_by_label("Channel").select_option("2")
        alert = page.get_by_role("alert")
        assert alert.inner_text().startswith("There is no channel 2")
        assert 0 <= alert.bounding_box()["y"] < 640


def test_a_file_whose_length_the_browser_cannot_tell_gets_a_timeline_if_long(page, regression):
    def sphere(*parts):
        soundfile.write(file := io.BytesIO(), np.concatenate(parts), SAMPLE_RATE, format="NIST")
        return file.getvalue()

    clip, pause = decode(STORED / "clip.flac"), np.zeros(25 * SAMPLE_RATE)
    with serving_in_thread(regression) as client:
        page.goto(client.url)
        choose(page, sphere(clip, pause, clip))
        page.locator(".strip").wait_for()
        choose(page, sphere(clip))
        assert float(page.inner_text(".verdict"))
        choose(page, to_wav(pause))
        page.get_by_text("No speech found").wait_for()


def test_each_target_gets_its_answer_and_its_strip(page, finished, evaluated):
    model, clip = with_second_head(boaw_mlops.load_model(finished.model)), evaluated.audio[0]
    with serving_in_thread(Served(model, "both", "1")) as client:
        (row,) = client.post(clip, WAV).json()["predictions"]
        page.goto(client.url)
        choose(page, clip)
        page.locator(".bars").wait_for()
        assert page.locator("h3").all_inner_texts() == ["mood", "level"]
        label, value = page.locator(".verdict").all_inner_texts()
        assert label == row["mood.label"]
        assert float(value) == pytest.approx(row["level.value"], rel=1e-3)
        page.get_by_label("Timeline").check()
        page.locator(".stretches").wait_for()
        assert page.locator(".strip").count() == 2
        assert f"mood {label}" in page.inner_text(".stretches")


def played_from(page, seconds):
    """Let it play past these seconds, and tell where it began."""
    page.wait_for_function("seconds => player.currentTime > seconds + 0.2", arg=seconds)
    return page.evaluate("player.pause(), player.played.start(player.played.length - 1)")


def test_a_timeline_plays_from_where_it_is_clicked_and_labels_stay_text(page, finished, evaluated):
    model = boaw_mlops.load_model(finished.model)
    model = with_classes(model, ("<img src=x>", "<img src=y>", "<img src=z>"))
    samples = np.zeros(40 * SAMPLE_RATE, np.float32)
    for second, clip in zip([1, 12], map(decode, evaluated.audio[::7]), strict=False):
        samples[second * SAMPLE_RATE :][: len(clip)] = clip

    with serving_in_thread(Served(model, "<img>", "1")) as client:
        rows = client.post(to_wav(samples), WAV, timeline="true").json()["predictions"]
        page.goto(client.url)
        choose(page, to_wav(samples))
        page.locator(".strip").wait_for()
        lines = page.locator(".stretches button")
        assert [line.split("\n")[1:] for line in lines.all_inner_texts()] == [
            [row["label"], f"{row['p_' + row['label']]:.0%}"] for row in rows
        ]
        assert not page.locator("img").count()

        lines.last.click()
        assert played_from(page, rows[-1]["start"]) == pytest.approx(rows[-1]["start"], abs=0.01)
        width = page.locator(".strip").bounding_box()["width"]
        page.locator(".strip").click(position={"x": 0.75 * width, "y": 5})
        assert played_from(page, 30) == pytest.approx(30, abs=0.1)

        page.get_by_label("Channel").select_option("2")
        page.get_by_role("alert").get_by_text("There is no channel 2").wait_for()
        choose(page, evaluated.audio[0])
        assert page.inner_text(".verdict") in model.head.task.classes
        assert not page.locator("img").count()
