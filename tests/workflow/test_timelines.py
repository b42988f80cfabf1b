"""`boaw predict --timeline`, and the files that `--output` writes."""

import io
import re
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import soundfile
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.corpus import recordings
from boaw_mlops.report.canvas import PALETTE
from boaw_mlops.report.textgrid import textgrid
from tests.support import BIN, read_rows, with_classes
from tests.timelines import RATE, SECONDS, assert_around

pytestmark = pytest.mark.usefixtures("workspace")

STORED = Path(__file__).parents[1] / "model/format-1"
ODD_LABELS = ('=say "ä"', '$\\bad{"$', "007")


@pytest.fixture(scope="module")
def model(finished):
    return boaw_mlops.load_model(finished.model)


@pytest.fixture(scope="module")
def odd(model):
    return with_classes(model, ODD_LABELS)


def timeline(model, *inputs, **options):
    return boaw_mlops.predict(model, *inputs, timeline=True, **options)


def listing(**columns):
    pd.DataFrame(columns).to_csv("rows.csv", index=False)
    return "rows.csv"


def tiers(path):
    """Read Praat's long format, without the library that wrote it."""
    text = r'"((?:[^"]|"")*)"'
    interval = rf"xmin = (\S+)\s+xmax = (\S+)\s+text = {text}"
    return {
        re.search(f"name = {text}", tier)[1]: [
            (float(a), float(b), t.replace('""', '"')) for a, b, t in re.findall(interval, tier)
        ]
        for tier in Path(path).read_text(encoding="utf-8").split('"IntervalTier"')[1:]
    }


def test_pieces_lie_on_the_speech_and_get_the_answers_of_those_segments(model, call):
    answers = timeline(model, call.path, channel=[1, "B"])
    assert list(answers)[:4] == ["file", "start", "end", "label"]
    assert_around(answers, call.spans[1] + call.spans[2])
    assert answers["channel"].tolist() == [1, 1, 1, 2, 2]
    assert set(answers["status"]) == {"ok"}
    rows = listing(**answers[["start", "end", "channel"]], file=call.path)
    data = boaw_mlops.load_settings(changes={"data.channel_column": "channel"}).data
    segments = boaw_mlops.predict(model, rows, data=data)
    pd.testing.assert_frame_equal(answers[list(segments)[1:]], segments.iloc[:, 1:], atol=1e-5)


def test_segments_in_any_order_keep_the_times_of_their_recording(model, call):
    rows = listing(file=call.path, start=[10.005, 0.5, 0], end=[None, 13, 4])
    first, second, third = call.spans[1]
    assert_around(timeline(model, rows, channel=1), [third, first, second, third, first])


def test_a_gap_in_the_container_counts_as_time(model, call):
    with av.open("gap.mka", "w", "matroska") as container:
        stream = container.add_stream("pcm_s16le", RATE, layout="mono")
        for second, samples in enumerate(call.samples[:, 0].reshape(SECONDS, 1, RATE)):
            frame = av.AudioFrame.from_ndarray((samples * 2**15).astype(np.int16), "s16", "mono")
            frame.sample_rate, frame.pts = RATE, RATE * (second + 100 * (second >= 9))
            container.mux(stream.encode(frame))
    assert_around(timeline(model, "gap.mka"), np.add(call.spans[1], [[0], [0], [100]]))


def test_memory_does_not_grow_past_the_limit_of_an_utterance(model, call):
    def peak(minutes):
        """Speech in each of the first minutes, then a gap of the container, then speech."""
        with av.open(name := f"{minutes}.mka", "w", "matroska") as container:
            stream = container.add_stream("pcm_s16le", RATE, layout="mono")
            for minute in [*range(4), minutes]:
                samples = (call.samples[None, :, 0] * 2**15).astype(np.int16, order="C")
                frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
                frame.sample_rate, frame.pts = RATE, RATE * 60 * minute
                container.mux(stream.encode(frame))
        tracemalloc.start()
        try:
            assert timeline(model, name, jobs=1)["end"].max() > 60 * minutes
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(121) < 1.5 * peak(4)


def test_long_speech_is_cut_to_the_length_of_the_training_utterances(model, manifest):
    rows = read_rows(manifest)
    clips = [soundfile.read(manifest.parent / r["file"])[0] for r in rows if r["split"] == "train"]
    median = np.median([len(clip) / RATE for clip in clips])
    assert model.lengths.usual == pytest.approx(median, abs=0.15)
    soundfile.write("long.wav", np.concatenate(clips[:24]), RATE)
    of_010 = boaw_mlops.load_model(STORED / "regression")
    for each, seconds in [(model, median), (of_010, 4)]:
        answers = timeline(each, "long.wav")
        assert (answers["end"] - answers["start"])[:-1].between(seconds / 2, 2.05 * seconds).all()
        assert len(answers) > 3


def test_pieces_are_scaled_by_their_rows_speakers(call):
    scaling = boaw_mlops.load_model(STORED / "classifier")
    rows = listing(file=call.path, start=[0, 4, 10], end=[4, 10, 14], speaker=["a", "", "a"])
    answers = timeline(scaling, rows, channel=1)
    assert answers["scaling"].tolist() == ["speaker", "global", "speaker"]
    rows = listing(**answers[["start", "end"]], file=call.path, speaker=["a", "", "a"])
    segments = boaw_mlops.predict(scaling, rows, channel=1)
    np.testing.assert_allclose(answers.filter(like="p_"), segments.filter(like="p_"), atol=1e-5)


@pytest.mark.parametrize("name", ["a.csv", "a.TextGrid", "a.png"])
def test_silence_has_no_rows(model, name, caplog, monkeypatch):
    monkeypatch.setattr("boaw_mlops.workflow.timelines.log.handlers", [caplog.handler])
    soundfile.write("silence.wav", np.zeros(5 * RATE), RATE)
    answers = timeline(model, "silence.wav", output=name)
    assert (len(answers), list(answers)[-1]) == (0, "status")
    assert "no speech in" in caplog.text
    assert Path(name).stat().st_size


def test_all_bad_audio_is_listed_or_skipped(model, call):
    Path("bad.wav").write_text("no audio")
    files = ["bad.wav", "lost.wav", call.path, call.path]
    rows = listing(file=files, start=[0, 0, 99, 10], end=None)
    with pytest.raises(InputError, match=r"(?s)bad\.wav.*before the segment does.*lost\.wav"):
        timeline(model, rows)
    data = boaw_mlops.load_settings(changes={"data.skip_bad": True}).data
    answers = timeline(model, rows, data=data)
    assert answers["status"].tolist() == ["skipped"] * 3 + ["ok"]
    assert answers["file"][:2].tolist() == files[:2]
    assert answers[:3].drop(columns=["file", "label", "status"]).isna().all(axis=None)
    assert_around(answers[3:], call.spans[1][2:])
    rows = listing(file=call.path, start=[10, 99], end=[14, 100])
    timeline(model, rows, data=data, output="a.TextGrid")
    assert [text for *_, text in tiers("a.TextGrid")["status"] if text] == ["ok"]


def test_an_interrupted_timeline_judges_only_what_is_left(model, call, monkeypatch):
    soundfile.write("long.wav", np.tile(call.samples[:, 0], 12), RATE)
    judged, limit, predict = [], 1, type(model).answer_waveforms

    def counted(self, waveforms, *arguments, **options):
        if len(judged) == limit:
            raise KeyboardInterrupt
        judged.append(len(waveforms))
        return predict(self, waveforms, *arguments, **options)

    monkeypatch.setattr(type(model), "answer_waveforms", counted)
    with pytest.raises(KeyboardInterrupt):
        timeline(model, "long.wav", jobs=1)
    limit = None
    answers = timeline(model, "long.wav", jobs=1)
    assert len(judged) > 1
    assert sum(judged) == len(answers) == 36
    pd.testing.assert_frame_equal(timeline(model, "long.wav"), answers)


@pytest.mark.parametrize("name", ["a.TextGrid", "a.csv"])
def test_an_output_is_replaced_until_someone_corrects_it(model, odd, call, name):
    timeline(odd, call.path, output=name)
    label = timeline(model, call.path, output=name)["label"][0]
    draft = Path(name).read_text(encoding="utf-8")
    assert label in draft
    for path in (Path(name), Path(f"own-{name}")):
        path.write_text(corrected := draft.replace(label, "bored"), encoding="utf-8")
        with pytest.raises(InputError, match="may hold corrections"):
            timeline(model, call.path, output=path)
        assert path.read_text(encoding="utf-8") == corrected
    assert not list(Path().glob("*.partial"))


@pytest.mark.parametrize(("channel", "message"), [(3, "the file has 2"), (0, "Write 1, A or")])
def test_an_unknown_channel_is_refused(model, call, channel, message):
    with pytest.raises(InputError, match=message):
        timeline(model, call.path, channel=channel)


def test_the_command_writes_csv_in_place_of_printing(finished, model, call):
    flags = ["--timeline", "--channel", "right", "--output", "new/answers.csv"]
    command = [BIN / "boaw", "predict", finished.model, call.path, *flags]
    assert subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout == b""
    expected = timeline(model, call.path, channel=2)
    pd.testing.assert_frame_equal(pd.read_csv("new/answers.csv"), expected, check_dtype=False)


def test_csv_needs_no_timeline_and_holds_no_formula(odd, manifest):
    boaw_mlops.predict(odd, manifest.parent / "audio/s0_calm_0.wav", output="a.csv")
    assert read_rows("a.csv")[0]["label"] == "'" + ODD_LABELS[0]


def test_a_textgrid_covers_the_recording_with_tiers_for_each_channel(odd, call):
    answers = timeline(odd, call.path, channel=[1, 2], output="a.TextGrid")
    grid = tiers("a.TextGrid")
    assert list(grid)[:4] == [
        "channel 1 label", "channel 1 posterior", "channel 1 status", "channel 2 label",
    ]  # fmt: skip
    assert any('"' in label for label in answers["label"])
    for channel, own in answers.groupby("channel"):
        intervals = grid[f"channel {channel} label"]
        expected = own[["start", "end", "label"]].itertuples(index=False, name=None)
        assert [each for each in intervals if each[2]] == list(expected)
        starts, ends, _ = zip(*intervals, strict=True)
        assert [*starts, SECONDS] == [0, *ends]


def test_a_textgrid_of_a_regression_has_its_values(call):
    answers = timeline(STORED / "regression", call.path, output="a.textgrid")
    values = [float(text) for *_, text in tiers("a.textgrid")["value"] if text]
    assert values == pytest.approx(answers["value"].tolist(), rel=1e-5)


@pytest.mark.parametrize("columns", [{"value": np.nan}, {"label": "", "p_a": np.nan}])
def test_a_declined_piece_has_only_its_status_in_a_textgrid(columns):
    answers = pd.DataFrame([{"start": 1.0, "end": 2.0, **columns, "status": "unfamiliar"}])
    Path("a.TextGrid").write_bytes(textgrid({"": answers}, 3))
    written = [each for tier in tiers("a.TextGrid").values() for each in tier if each[2]]
    assert written == [(1, 2, "unfamiliar")]


def test_a_textgrid_has_the_posterior_of_the_label_that_a_threshold_chose():
    answers = pd.DataFrame([{"start": 0.0, "end": 1.0, "label": "a", "p_a": 0.2, "p_b": 0.8}])
    Path("a.TextGrid").write_bytes(textgrid({"": answers}, 1))
    assert tiers("a.TextGrid")["posterior"] == [(0, 1, "0.20")]


def test_the_picture_has_each_label_in_its_colour_at_its_time(odd, call):
    answers = timeline(odd, call.path, output="a.png")
    pixels = imread(io.BytesIO(Path("a.png").read_bytes()))[..., :3]
    spans = answers.groupby("label").agg({"start": "min", "end": "max"})
    assert len(spans) > 1
    edges = []
    for label in spans.index:
        colour = to_rgb(PALETTE[ODD_LABELS.index(label)])
        edges += [
            *np.flatnonzero((np.abs(pixels - colour).max(axis=2) < 0.01).any(axis=0))[[0, -1]]
        ]
    assert np.corrcoef(edges, spans.to_numpy().ravel())[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("inputs", "output", "message"),
    [
        (["a.wav"], "a.wav", "format of a.wav is unknown"),
        (["a.wav", "b.wav"], "a.png", "one recording, but there are 2"),
        (["a.wav", "a.wav"], "a.TextGrid", "overlap"),
        (["manifest.csv"], "link.csv", "also an input"),
        (["."], "manifest.csv", "lies in an input folder"),
        (["a.wav"], "b.wav/a.csv", "Cannot write"),
    ],
)
def test_an_output_is_refused_before_anything_is_written(model, call, inputs, output, message):
    for name in ("a.wav", "b.wav"):
        shutil.copy(call.path, name)
    Path("manifest.csv").write_text("file\na.wav\n")
    Path("link.csv").hardlink_to("manifest.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match=message):
        timeline(model, *inputs, output=output)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_output_may_lie_in_the_home_folder(model, call, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    timeline(model, call.path, output="~/answers.csv")
    assert read_rows(workspace / "answers.csv")


def test_a_picture_needs_a_timeline(model, call):
    with pytest.raises(InputError, match="Add --timeline"):
        boaw_mlops.predict(model, call.path, output="a.png")


def test_a_recording_is_read_once_and_a_background_that_hides_speech_is_named(
    model, call, caplog, monkeypatch
):
    monkeypatch.setattr("boaw_mlops.model.timeline.log.handlers", [caplog.handler])
    speech, noise = call.samples[:, 0], np.random.default_rng(0).normal(size=SECONDS * RATE)
    decoded, decode_blocks = [], recordings.decode_blocks
    monkeypatch.setattr(
        recordings,
        "decode_blocks",
        lambda *x, **y: (decoded.append(len(b.samples)) or b for b in decode_blocks(*x, **y)),
    )
    timeline(model, (np.tile(speech, 6), RATE))
    assert sum(decoded) < 1.2 * 6 * len(speech)
    assert not caplog.text
    timeline(model, (speech / 10 + noise / 10, RATE))
    assert "Cannot tell speech from background" in caplog.text
