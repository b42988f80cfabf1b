"""The report's play buttons, in Chromium."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from boaw_mlops.report.page import write_report
from tests.report.synthetic import make_results
from tests.team.stack import chromium

pytestmark = pytest.mark.slow

SPY = """
const play = Audio.prototype.play;
Audio.prototype.play = function () { window.played = this; return play.call(this); };
"""


def test_a_segment_plays_from_the_chosen_folder_and_never_from_a_namesake(tmp_path):
    for folder, seconds in (("corpus", 2), ("other", 3)):
        (tmp_path / folder / "a b").mkdir(parents=True)
        soundfile.write(tmp_path / folder / "a b" / '"x#.wav', np.zeros((seconds * 8000, 2)), 8000)
    results, file = make_results(members=(1,), sizes=(64,)), 'a b/"x#.wav'
    place = {"file": file, "path": tmp_path / "corpus" / file, "start": 1, "end": 1.2, "channel": 2}
    rows = [replace(utterance, **place) for utterance in results.test.utterances]
    write_report({"": replace(results, test=replace(results.test, utterances=rows))}, "x", tmp_path)
    assert str(tmp_path) not in (tmp_path / "report.html").read_text(encoding="utf-8")

    with chromium() as browser:
        page = browser.new_page()
        page.add_init_script(SPY)
        page.goto((tmp_path / "report.html").as_uri())

        def play_from(folder):
            with page.expect_file_chooser() as chooser:
                page.get_by_role("button", name="Play").first.click()
            chooser.value.set_files(tmp_path / folder)

        play_from("other")
        assert "no file of this name and size" in page.get_by_role("alert").inner_text()
        play_from("corpus")
        page.wait_for_function("() => window.played?.paused && played.played.length")
        start, end = page.evaluate("[played.played.start(0), played.played.end(0)]")
        assert start == pytest.approx(1, abs=0.01)
        assert end >= 1.2
        assert page.get_by_role("alert").count() == 0
