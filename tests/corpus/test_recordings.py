import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.corpus.audio import decode
from boaw_mlops.corpus.loading import measure
from boaw_mlops.corpus.recordings import by_recording, cut_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from tests.corpus.samples import mention, noise, write_audio, write_silent_flac

SIGNAL = noise(0, 40)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("audio") / "talk.wav", SIGNAL)


def segment(path, start=None, end=None, row=0):
    return Utterance(file=path.name, path=path, start=start, end=end, row=row)


@given(st.lists(st.tuples(st.integers(0, 390), st.none() | st.integers(1, 400)), min_size=1))
def test_segments_equal_slices_in_any_order_and_overlap(recording, spans):
    spans = [(start, length and min(start + length, 400)) for start, length in spans]
    utterances = [
        segment(recording, start / 10, end and end / 10, i) for i, (start, end) in enumerate(spans)
    ]
    read = {u.row: samples for u, samples in read_recording(utterances)}
    for i, (start, end) in enumerate(spans):
        assert np.array_equal(read[i], SIGNAL[start * 1600 : end and end * 1600])


def test_a_file_is_opened_once_for_all_its_segments(recording, monkeypatch):
    opened, real_open = [], av.open
    monkeypatch.setattr(av, "open", lambda *a, **k: opened.append(a) or real_open(*a, **k))
    assert len(list(read_recording([segment(recording, t, t + 1) for t in range(30, 0, -1)]))) == 30
    assert len(opened) == 1


def test_by_recording_groups_by_path_in_order_of_time(tmp_path):
    late, early = segment(tmp_path / "s1/001.wav", 5, 6), segment(tmp_path / "s1/001.wav", 1, 2)
    other = segment(tmp_path / "s2/001.wav")
    assert by_recording([late, other, early]) == [[early, late], [other]]


def test_an_end_that_is_rounded_up_is_cut_to_fit(recording):
    ((_, samples),) = read_recording([segment(recording, 39, 40.2)])
    np.testing.assert_array_equal(samples, SIGNAL[-16_000:])


def test_all_bad_segments_are_listed(recording, cache, workers):
    spans = [(1, 2), (3, 3.05), (38, 45), (1500, 2500), (50, None), (0, 8000)]
    with pytest.raises(InputError) as error:
        measure(
            [segment(recording, *span, row) for row, span in enumerate(spans, 1)], cache, workers
        )
    lines = [line for line in str(error.value).splitlines() if line.startswith("  row")]
    causes = ["too short", "ends at 40.00 s", "ends at 40.00 s", "ends at 40.00 s", "too long"]
    for row, (line, cause) in enumerate(zip(lines, causes, strict=True), 2):
        mention(line, f"row {row} ", cause)


def test_reading_names_the_bad_row(tmp_path):
    with pytest.raises(InputError, match=r"row 3 \(gone.wav\): The file cannot be read"):
        list(read_recording([segment(tmp_path / "gone.wav", row=3)]))


def test_segments_of_a_long_recording_take_little_memory(tmp_path):
    path = write_silent_flac(tmp_path / "long.flac", 12)
    utterances = [segment(path, start, start + 20) for start in [*range(0, 300, 10), 700]]
    tracemalloc.start()
    try:
        lengths = {len(samples) for _, samples in read_recording(utterances)}
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert lengths == {20 * 16_000}
    assert peak < 12e6  # The recording takes 46 MB.


@pytest.mark.slow
def test_an_hour_is_an_utterance_and_more_than_two_need_segments(tmp_path, cache, workers):
    assert len(decode(write_silent_flac(tmp_path / "hour.flac", 60))) == 3600 * 16_000
    path = write_silent_flac(tmp_path / "longer.flac", 121)
    with pytest.raises(InputError, match="`start` and `end`"):
        measure([segment(path)], cache, workers)
    assert measure([segment(path, 7250, 7255)], cache, workers)[0].seconds == 5


def test_segments_are_cut_from_bytes_as_from_the_file(tmp_path):
    write_audio(path := tmp_path / "a.wav", noise(0, 1))
    group = [Utterance(file="", path=tmp_path / "absent.wav", start=0.25, end=0.5)]
    ((samples, _),) = cut_recording(group, path.read_bytes())
    np.testing.assert_array_equal(samples, decode(path)[4000:8000])
