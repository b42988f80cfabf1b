"""`boaw label` through its real server, with the functionals in place of the encoder."""

import errno
import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import requests

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode, to_wav
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.labelling.table import LabelTable
from boaw_mlops.serving.connections import HttpServer
from tests.support import PATIENCE, free_port, read_rows, tiny

CLASSES = "excited,tired"


class Page:
    """Asks as the page's script does."""

    def __init__(self, port):
        self.url, self.state = f"http://127.0.0.1:{port}", None

    def load(self, until=lambda state: state["clip"] or state["finished"]):
        deadline = time.monotonic() + PATIENCE
        while not until(state := requests.get(f"{self.url}/state").json()):
            assert time.monotonic() < deadline, state
            time.sleep(0.02)
        self.state = state
        return self

    def settled(self):
        return self.load(lambda state: not state["progress"]["encoding"]).load()

    def press(self, action, name="", **options):
        body = {"turn": self.state["turn"], "name": name}
        reply = requests.post(f"{self.url}/{action}", json=body, **options)
        self.state = reply.json() if reply.ok else self.state
        return reply

    def label(self, truth, count):
        for _ in range(count):
            assert self.press("label", truth[Path(self.file).name]).ok

    @property
    def file(self):
        return self.state["clip"]["file"]


@contextmanager
def labelling(data, classes=CLASSES, **changes):
    port, servers, run = free_port(), [], HttpServer.run
    options = {"classes": classes, "port": port, "jobs": 1}
    thread = threading.Thread(target=boaw_mlops.label, args=(data, tiny(changes)), kwargs=options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HttpServer, "run", lambda self, on: servers.append(self) or run(self, on))
        thread.start()
        while not servers:
            assert thread.is_alive()
            time.sleep(0.01)
    try:
        yield Page(port).load()
    finally:
        servers[0].should_exit = True
        thread.join()


def saved():
    return [(row["file"], row["label"]) for row in read_rows("labels.csv")]


def test_labels_skips_and_classes_are_on_disk_at_once_and_resume(recordings, truth):
    (recordings.parent / "-a.wav").write_bytes((recordings / min(truth)).read_bytes())
    (recordings / min(truth)).unlink()
    data, truth = [recordings, "-a.wav"], truth | {"-a.wav": "=1+1"}
    with labelling(data) as page:
        skipped = page.settled().file
        assert page.press("skip").ok
        assert page.press("class", " =1+1").ok
        assert "only in spelling" in page.press("class", "Tired").text
        page.label(truth, 16)
        before = saved()
        assert len(before) == 16
        picked = [row["picked"] for row in read_rows("labels.csv")]
        assert set(picked[:8]) == {"random"}
        assert "model" not in str(page.state)
        with pytest.raises(InputError, match="Another `boaw label`"):
            boaw_mlops.label(data, tiny(), classes=CLASSES)
    with labelling(data, classes="") as page:
        assert [each["name"] for each in page.state["classes"]] == ["excited", "tired", "=1+1"]
        assert page.press("undo").ok
        assert (page.file, saved()) == (before[-1][0].removeprefix("./"), before[:-1])
        page.settled().label(truth, 20)
        assert page.load().state["finished"]
        assert page.press("skipped").ok
        assert page.file == skipped
        page.label(truth, 1)
    assert {u.path.name: u.label for u in list_audio("labels.csv", DataSettings())} == {
        name: label for name, label in truth.items() if name != min(set(truth) - {"-a.wav"})
    }
    assert ("./-a.wav", "'=1+1") in saved()


def test_a_second_tab_a_full_disk_and_a_users_edit_lose_nothing(recordings, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with labelling(recordings) as page:
        first, other = page.file, Page(page.url.rpartition(":")[2]).load()
        page.press("label", "tired")
        assert [other.press(key, "excited").status_code for key in ("label", "undo")] == [409] * 2
        second = page.file
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            assert "No space left" in page.press("label", "tired").text
        assert (page.load().file, saved()) == (second, [(first, "tired")])
        Path("labels.csv").write_text(f"\ufeffFile;Label;Picked;Speaker\n{first};calm;random;Ann\n")
        assert page.press("label", "tired").ok
    assert saved() == [(first, "calm"), (second, "tired")]
    assert list(read_rows("labels.csv")[0].values()) == [first, "calm", "random", "Ann"]


def test_only_its_own_page_is_answered_and_only_with_the_clip(recordings):
    with labelling(recordings) as page:
        audio = f"{page.url}/audio/{page.state['clip']['name']}"
        np.testing.assert_array_equal(decode(requests.get(audio).content), decode(page.file))
        for headers in (
            {"Origin": "http://example.org"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
            {"Host": "example.org"},
        ):
            assert requests.get(audio, headers=headers).status_code in (400, 403)
            assert page.press("label", "tired", headers=headers).status_code in (400, 403)
        for name in ("labels.csv", "..%2Flabels.csv", page.file):
            assert requests.get(f"{page.url}/audio/{name}").status_code == 404
        assert page.press("label", "unheard of").status_code == 400
        assert page.press("class", "x" * 5000).status_code == 413
    assert not saved()


def test_a_labelled_corpus_has_its_wrong_label_offered_and_stays_as_it_is(recordings, truth):
    wrong, tested = "s1_tired_0.wav", "s5_tired_0.wav"
    rows = truth | {wrong: "excited", tested: "excited"}
    text = "path,emotion,split\n" + "".join(
        f"recordings/{name},{label},{'test' if name.startswith('s5') else 'train'}\n"
        for name, label in rows.items()
    )
    Path("own.csv").write_text(text)
    with labelling("own.csv", classes="") as page:
        offered = []
        while page.load().state["clip"]:
            offered.append(Path(page.file).name)
            page.label(truth, 1)
    assert wrong in offered[:2]
    assert tested not in offered
    assert len(offered) < 8
    written = {Path(row["file"]).name: row for row in read_rows("labels.csv")}
    assert {name: row["label"] for name, row in written.items()} == rows | {wrong: "tired"}
    assert (written[wrong]["label_before"], written[tested]["split"]) == ("excited", "test")
    assert not any(row["picked"] for row in written.values())
    for data in ("own.csv", recordings):
        with pytest.raises(InputError, match="Choose another --output"):
            boaw_mlops.label(data, tiny(), classes=CLASSES, output="own.csv")
    assert Path("own.csv").read_text() == text


def test_a_long_recording_is_cut_and_other_sound_is_passed_over(recordings, truth):
    (folder := Path("calls")).mkdir()
    rng = np.random.default_rng(0)
    clips = [decode(recordings / name) for name in list(truth)[:12]]
    sounds = [*clips[:6], rng.normal(0, 0.1, SAMPLE_RATE), *clips[6:]]
    parts = [part for sound in sounds for part in (np.zeros(SAMPLE_RATE), sound)]
    middles = np.cumsum(list(map(len, parts)))[1::2] / SAMPLE_RATE - 0.5
    (folder / "call.wav").write_bytes(to_wav(np.concatenate(parts)))
    (folder / "silent.wav").write_bytes(to_wav(np.zeros(SAMPLE_RATE)))
    (folder / "damaged.wav").write_text("no audio")
    with labelling(folder, decline_unfamiliar=True) as page:
        progress = page.settled().state["progress"]
        assert (progress["passed_over"], progress["unusable"]) == (2, 1)
        while page.load().state["clip"]:
            heard = decode(requests.get(f"{page.url}/audio/{page.state['clip']['name']}").content)
            start, end = (round(page.state["clip"][key] * SAMPLE_RATE) for key in ("start", "end"))
            np.testing.assert_array_equal(heard, decode(folder / "call.wav")[start:end])
            page.press("label", "tired")
    spans = sorted((float(row["start"]), float(row["end"])) for row in read_rows("labels.csv"))
    for (start, end), middle in zip(spans, np.delete(middles, 6), strict=True):
        assert middle - 1 < start < middle < end < middle + 1


def test_columns_that_had_no_role_get_none_and_a_mistyped_class_goes(recordings, truth):
    Path("own.csv").write_text(
        "file,label,speaker,start,end,channel,split\n"
        f"recordings/{min(truth)},+ve,@ann,61,62,phone,A\n"
    )
    (row,) = given = list_audio(
        "own.csv", DataSettings(start_column="", end_column="", split_column="")
    )
    LabelTable(path := Path("labels.csv").resolve(), given, ["clam"]).save()
    resumed = LabelTable(path, given, ["calm"])
    assert resumed.classes == ["calm", "+ve"]
    assert [(u.span, u.label, u.speaker) for u in resumed.labelled()] == [(row.span, "+ve", "@ann")]
    assert resumed.labelled()[0].extras["own_channel"] == "phone"


def test_the_command_to_train_names_the_channels(recordings, truth):
    Path("own.csv").write_text(f"file,label,side\nrecordings/{min(truth)},calm,left\n")
    given = list_audio("own.csv", DataSettings(channel_column="side"))
    command = LabelTable(Path("my labels.csv").resolve(), given, []).training_command()
    assert command == "boaw run 'my labels.csv' --channel-column channel"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ""}, "Name the classes"),
        ({"classes": "calm,NA"}, "missing label"),
        ({"output": "labels.xlsx"}, "ends in .csv"),
        ({"output": "recordings/manifest.csv"}, "never overwritten"),
    ],
)
def test_refusals_name_their_cause(recordings, options, message):
    with pytest.raises(InputError, match=message):
        boaw_mlops.label(recordings, tiny(), **{"classes": CLASSES} | options)
