"""`boaw predict MODEL - --timeline`."""

import io
import signal
import subprocess
from functools import partial
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.corpus.decoding.pipes import read_pipe
from tests.serving.client import assert_same
from tests.support import BIN

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture(scope="module")
def model(finished):
    return boaw_mlops.load_model(finished.model)


class Pipe(io.BytesIO):
    """It gives a few bytes at a time."""

    def __init__(self, content, sizes):
        super().__init__(content)
        self.sizes = cycle(sizes)

    def read1(self, size):
        return self.read(min(size, next(self.sizes)))


@pytest.fixture
def piped(monkeypatch):
    def pipe(content, sizes=(1, 777, 5000)):
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=(made := Pipe(content, sizes))))
        return made

    return pipe


def encoded(call, kind, codec, rate=16_000, gap=0):
    """Give the call's first 5 s. After 2.7 s, the timestamps jump by `gap` seconds."""
    with av.open(file := io.BytesIO(), "w", kind) as container:
        stream = container.add_stream(codec, rate, layout="stereo")
        samples = call.samples[:80_000].astype(np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(samples, "flt", "stereo")
        frame.sample_rate, frame.pts = 16_000, 0
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            if gap and packet.pts * packet.time_base > 2.7:
                packet.dts = packet.pts = packet.pts + round(gap / packet.time_base)
            container.mux(packet)
    return file.getvalue()


@pytest.mark.parametrize(
    "form",
    [
        ("wav", "pcm_s16le", 44_100),
        ("flac", "flac"),
        ("adts", "aac"),
        ("webm", "libopus", 48_000, 2.5),
    ],
)
def test_a_pipe_gives_the_rows_of_the_file(model, call, piped, form):
    piped(content := encoded(call, *form))
    expected = boaw_mlops.predict(model, content, timeline=True)
    assert len(expected) == 2
    assert_same(boaw_mlops.predict(model, "-", timeline=True), expected.assign(file="<stdin>"))


@pytest.mark.parametrize("form", [("mpegts", "mp2"), ("adts", "aac"), ("flv", "aac")])
def test_a_format_that_is_made_for_streams_is_decoded_as_it_comes(call, form):
    pipe = Pipe(content := encoded(call, *form), [100])
    frames = read_pipe(pipe)
    seconds = next(frames)[1].samples / 16_000
    assert pipe.tell() < len(content) / 3
    assert seconds + sum(frame.samples for _, frame in frames) / 16_000 == pytest.approx(5, abs=0.2)


def test_each_side_gets_its_row_within_a_second_of_audio(model, call, piped):
    pipe, heard = piped(content := call.path.read_bytes(), [640]), []

    class Timed(io.StringIO):
        def flush(self):
            heard.extend([pipe.tell() / 64_000] * (self.getvalue().count("\n") - 1 - len(heard)))

    kept = boaw_mlops.predict(model, "-", timeline=True, channel=[1, 2], output=(text := Timed()))
    rows = pd.read_csv(io.StringIO(text.getvalue()))
    expected = boaw_mlops.predict(model, content, timeline=True, channel=[1, 2])
    assert_same(rows, expected.assign(file="<stdin>").sort_values("start"))
    ends = sorted(end for spans in call.spans.values() for _, end in spans)
    assert 0 < min(np.subtract(heard, ends)) < max(np.subtract(heard, ends)) < 1
    assert kept.empty


def test_a_wav_stream_may_outlast_the_size_that_its_recorder_claims(model, call, piped):
    content = bytearray(call.path.read_bytes())
    content[4:8], content[40:44] = (0x7FFFF024).to_bytes(4, "little"), (64).to_bytes(4, "little")
    piped(bytes(content))
    assert len(boaw_mlops.predict(model, "-", timeline=True)) == 5


def test_wav_files_that_follow_each_other_are_all_heard(model, call, piped):
    first, second = (encoded(call, "wav", "pcm_s16le", rate) for rate in (44_100, 8000))
    expected = boaw_mlops.predict(model, piped(first + second).getvalue(), timeline=True)
    assert expected["end"].max() > 6
    assert_same(boaw_mlops.predict(model, "-", timeline=True), expected.assign(file="<stdin>"))
    piped(first + second[100:])
    with pytest.raises(InputError, match="goes on after the end"):
        boaw_mlops.predict(model, "-", timeline=True)


def test_without_a_timeline_the_pipe_is_one_recording(model, call, piped):
    piped(content := encoded(call, "flac", "flac"))
    assert_same(boaw_mlops.predict(model, "-"), boaw_mlops.predict(model, content))


@pytest.mark.parametrize(
    ("content", "inputs", "options", "message"),
    [
        (b"", ["-"], {}, "is empty"),
        (bytes(9000), ["-"], {}, "Samples need a header"),
        (b"ffconcat version 1.0\nfile a.wav\n", ["-"], {}, "not audio"),
        (b"", ["-", "a.wav"], {}, "Give - alone"),
        (b"", ["-"], {"cluster_speakers": True}, "cannot wait"),
    ],
)
def test_what_cannot_be_heard_live_is_refused(model, piped, content, inputs, options, message):
    piped(content)
    with pytest.raises(InputError, match=message):
        boaw_mlops.predict(model, *inputs, timeline=True, **options)


@pytest.mark.slow
def test_rows_are_printed_while_the_pipe_is_open_and_ctrl_c_ends_it_cleanly(finished, call):
    command = [BIN / "boaw", "predict", finished.model, "-", "--timeline", "--channel=1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # Background jobs ignore it.
    with subprocess.Popen(command, preexec_fn=listen, **pipes) as process:
        process.stdin.write(call.path.read_bytes()[: 4 * 64_000])
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"file,start,end,label")
        assert process.stdout.readline().endswith(b",ok,1\n")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_ctrl_c_while_a_row_is_written_ends_the_stream_and_keeps_the_row(
    model, call, piped, request
):
    class Interrupted(io.StringIO):
        def write(self, text):
            if not self.tell():
                signal.raise_signal(signal.SIGINT)
            return super().write(text)

    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, inherited))
    pipe = piped(content := encoded(call, "wav", "pcm_s16le"))
    boaw_mlops.predict(model, "-", timeline=True, output=(output := Interrupted()))
    first = boaw_mlops.predict(model, content, timeline=True)["end"][0]
    assert pd.read_csv(io.StringIO(output.getvalue()))["end"][0] == first
    assert pipe.tell() < len(content)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_stream_can_be_saved_as_a_textgrid(model, call, piped):
    piped(encoded(call, "flac", "flac"))
    rows = boaw_mlops.predict(model, "-", timeline=True, output="call.TextGrid")
    assert f'"{rows["label"][0]}"' in Path("call.TextGrid").read_text()
