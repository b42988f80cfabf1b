"""From a folder to a model, by keyboard in Chromium."""

import shutil
from contextlib import closing
from itertools import cycle
from pathlib import Path

import pytest

import boaw_mlops
from tests.support import BOAW_ONLY, free_port, logged_table, read_rows, server, tiny
from tests.team.stack import chromium

pytestmark = pytest.mark.slow

NEW_CLASS = "<b>tired</b>"
SMALLEST = {"streams.boaw.N": [16], "streams.boaw.members": 1, "outer_folds": 2}
PLAYING = "() => player.currentTime > 0 && spectrogram.height === 160"


def test_label_kill_resume_and_train(manifest, workspace):
    shutil.copytree(manifest.parent / "audio", "recordings")
    truth = {Path(row["file"]).name: row["label"] for row in read_rows(manifest)}
    port, faults = free_port(), []
    command = f"boaw label recordings --classes other --preset quick --port {port}".split()

    def label_of(file):
        return NEW_CLASS if truth[Path(file).name] == "tired" else "other"

    def press(key):
        """Give the file that was shown when the key went down."""
        file = page.inner_text("#file")
        page.keyboard.press(key)
        page.get_by_text(file).wait_for(state="hidden")
        return file

    def label(count):
        for _ in range(count):
            page.locator("#clip").wait_for()
            name = label_of(page.inner_text("#file"))
            given[press("12"[name == NEW_CLASS])] = name
            assert {row["file"]: row["label"] for row in read_rows("labels.csv")} == given

    with chromium() as browser, closing(browser.new_page()) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        with server(command, port, Path("first.log"), health="/state"):
            page.goto(f"http://127.0.0.1:{port}")
            page.locator("#clip").wait_for()
            page.keyboard.press("n")
            page.keyboard.type(f"{NEW_CLASS}\n")
            page.get_by_role("button", name=NEW_CLASS).wait_for()
            page.locator("#progress", has_not_text="so far").wait_for()
            given, mistaken = {}, press("1")
            page.wait_for_function(PLAYING)
            press("u")
            assert press("s") == mistaken
            label(5)
        page.keyboard.press("1")  # The server has been killed.
        page.get_by_text("Not saved").wait_for()

        # A key costs far more than a row, so most labels are typed into the table.
        typed = sorted({f"recordings/{name}" for name in truth} - {*given, mistaken})[5:]
        given |= {file: label_of(file) for file in typed}
        with Path("labels.csv").open("a") as table:
            for file, how in zip(typed, cycle(["random", "model"])):
                table.write(f"{file},{given[file]},{how}\n")

        with server(command, port, Path("second.log"), health="/state"):
            page.locator("#problem").wait_for(state="hidden")
            page.locator("#progress", has_not_text="so far").wait_for()
            label(5)
            page.get_by_text("No clips left").wait_for()
            assert "not for new voices" in page.inner_text("#scores")
            assert page.locator("#curve polygon").is_visible()
            page.set_viewport_size({"width": 320, "height": 640})
            page.wait_for_function("() => document.documentElement.scrollWidth <= 320")
    assert not faults
    assert mistaken not in given

    summary = boaw_mlops.run("labels.csv", tiny(BOAW_ONLY, SMALLEST), name="labelled", jobs=1)
    drawn = {row["file"] for row in read_rows("labels.csv") if row["picked"] == "random"}
    assert 0 < len(drawn) < len(given)
    assert set(logged_table(summary, "predictions_nested.csv")["file"]) == drawn
    assert set(logged_table(summary, "predictions_cv.csv")["file"]) == set(given)
    assert summary.test is None
    assert summary.nested > 0.6
    assert "not for new voices" in str(summary)
