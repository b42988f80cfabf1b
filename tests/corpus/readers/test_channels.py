"""One side of a call."""

import numpy as np
import pytest

from boaw_mlops.corpus.audio import decode
from boaw_mlops.corpus.loading import list_audio, load_test_corpus
from boaw_mlops.corpus.recordings import read_recording
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable
from tests.corpus.samples import audio_bytes, mention, noise, write_csv

LEFT, RIGHT = noise(0, 1), noise(1, 1)
MIX = (LEFT + RIGHT) / 2


@pytest.fixture
def call(tmp_path):
    path = tmp_path / "the call.sph"
    path.write_bytes(audio_bytes(np.stack([LEFT, RIGHT], axis=1), container="NIST"))
    return path


def waveforms(source, **settings):
    utterances = list_audio(source, DataSettings(**settings))
    samples = {u.row: x for u, x in read_recording(utterances)}
    return [samples[u.row] for u in utterances]


def sides(call, *cells):
    return write_csv(call.with_name("m.csv"), [{"file": call.name, "channel": c} for c in cells])


def test_a_named_column_picks_the_channel(call):
    table = sides(call, "1", "B", "", "left", "2.0")
    np.testing.assert_array_equal(
        waveforms(table, channel_column="channel"), [LEFT, RIGHT, MIX, LEFT, RIGHT]
    )
    np.testing.assert_array_equal(decode(call, channel=2), RIGHT)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("0", "Unknown channels"), ("phone", "'phone'"), ("3", "no channel 3.*the file has 2")],
)
def test_a_channel_that_does_not_exist_is_refused(call, cell, cause):
    with pytest.raises(InputError, match=cause):
        waveforms(sides(call, cell), channel_column="channel")


def test_a_column_that_is_only_called_channel_picks_nothing(call, caplog):
    np.testing.assert_array_equal(waveforms(sides(call, "phone", "2")), [MIX, MIX])
    assert not caplog.text
    utterances = list_audio(sides(call, "A", "B"), DataSettings())
    assert [u.extras for u in utterances] == [{"channel": "A"}, {"channel": "B"}]
    mention(caplog.text, "--channel-column 'channel'")


def test_the_fifth_field_of_kaldi_segments_counts_channels_from_zero(tmp_path, call):
    (tmp_path / "wav.scp").write_text(f"rec {call}\n")
    (tmp_path / "segments").write_text("a rec 0 .5 0\nb rec 0 .5 1\nc rec .5 1 B\nd rec .5 -1\n")
    expected = [LEFT[:8000], RIGHT[:8000], RIGHT[8000:], MIX[8000:]]
    np.testing.assert_array_equal(waveforms(tmp_path), expected)
    (tmp_path / "segments").write_text("a rec 0 1 x\nb rec 0 1 0 1\n")
    with pytest.raises(InputError, match=r"Unusable segments \(2\)"):
        waveforms(tmp_path)


def test_sph2pipe_entries_are_read_without_running_them(tmp_path, call):
    (tmp_path / "wav.scp").write_text(
        f"a /nowhere/sph2pipe_v2.5/sph2pipe -f wav -p -c 1 '{call}' |\n"
        f'b sph2pipe -c 2 -f wav "{call.name}"|\n'
        f"c sph2pipe -f wav '{call}' |\n"
    )
    np.testing.assert_array_equal(waveforms(tmp_path), [LEFT, RIGHT, MIX])
    (tmp_path / "segments").write_text("u b 0 0.5 0\n")
    np.testing.assert_array_equal(waveforms(tmp_path), [RIGHT[:8000]])


@pytest.mark.parametrize("rest", ["-t 0:1 a.sph |", "a.sph | sox - -t wav - trim 1 |", "$A |"])
def test_sph2pipe_entries_that_do_more_are_refused(tmp_path, rest):
    (tmp_path / "wav.scp").write_text(f"a sph2pipe -f wav {rest}\n")
    with pytest.raises(InputError, match="never run"):
        waveforms(tmp_path)


def test_the_sides_of_a_call_may_differ_in_label_but_cannot_share_feature_rows(
    call, cache, workers
):
    rows = [{"file": call.name, "side": side, "label": side} for side in "AB"]
    table, settings = write_csv(call.with_name("m.csv"), rows), DataSettings(channel_column="side")
    corpus = load_test_corpus(table, settings, task="classification", cache=cache, workers=workers)
    assert {(u.channel, u.label) for u in corpus.utterances} == {(1, "A"), (2, "B")}
    features = write_csv(call.with_name("f.csv"), [{"file": call.name, "x": 1}])
    with pytest.raises(InputError, match=f"Two channels of {call.name} have the same times"):
        FeatureTable(path=features).rows_for(corpus.utterances)
