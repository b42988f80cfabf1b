"""Segments lie where a player shows them."""

import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest

from boaw_mlops.corpus.audio import decode
from boaw_mlops.corpus.recordings import read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from tests.corpus.samples import noise

SIGNAL = noise(0, 3)
LOSSLESS = [("mkv", "pcm_s16le"), ("mp4", "alac")]


def record(path, codec, times, *, video_at=None, pace=1):
    """Write SIGNAL, whose three seconds begin at these times."""
    with av.open(path, "w") as output:
        audio = output.add_stream(codec, rate=16_000, layout="mono")
        if video_at is not None:
            video = output.add_stream("mpeg4", rate=10, width=16, height=16)
            for i in range(50):
                picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                picture.pts = 10 * video_at + i
                output.mux(video.encode(picture))
            output.mux(video.encode(None))
        for at in range(0, len(SIGNAL), 320):
            frame = av.AudioFrame.from_ndarray(SIGNAL[None, at : at + 320], "flt", "mono")
            frame.sample_rate, frame.time_base = 16_000, Fraction(1, 16_000)
            frame.pts = round(times[at // 16_000] * 16_000) + round(pace * (at % 16_000))
            output.mux(audio.encode(frame))
        output.mux(audio.encode(None))
    return path


def cut(path, start, end):
    ((_, samples),) = read_recording([Utterance(file=path.name, path=path, start=start, end=end)])
    return samples


@pytest.mark.parametrize(("suffix", "codec"), LOSSLESS)
@pytest.mark.parametrize("origin", [0, 7])
def test_sound_that_starts_late_in_a_video(tmp_path, suffix, codec, origin):
    path = record(tmp_path / f"a.{suffix}", codec, origin + np.arange(1, 4), video_at=origin)
    np.testing.assert_array_equal(cut(path, 0.5, 2), np.r_[np.zeros(8000), SIGNAL[:16_000]])
    np.testing.assert_array_equal(cut(path, 3, None), SIGNAL[32_000:])
    np.testing.assert_array_equal(decode(path), SIGNAL)


@pytest.mark.parametrize(("suffix", "codec"), [("webm", "libopus"), ("m4a", "aac"), *LOSSLESS])
def test_a_gap_is_silence_and_moves_what_follows(tmp_path, suffix, codec):
    path = record(tmp_path / f"a.{suffix}", codec, [0, 3, 4])
    found = np.correlate(decode(path), cut(path, 4.2, 4.4)).argmax() / 16_000
    assert found == pytest.approx(2.2, abs=0.01)
    assert not cut(path, 1.5, 2.5).any()


@pytest.mark.parametrize(
    ("suffix", "codec", "start", "video_at"),
    [
        *[("mp4", "aac", 0, 0), ("mkv", "libopus", 0, 0), ("mp3", "libmp3lame", 0, None)],
        *[("m4a", "aac", 5, None), ("webm", "libopus", 5, None), ("ogg", "libopus", 5, None)],
    ],
)
def test_priming_and_a_late_clock_shift_nothing(tmp_path, suffix, codec, start, video_at):
    path = record(tmp_path / f"a.{suffix}", codec, start + np.arange(3), video_at=video_at)
    np.testing.assert_array_equal(cut(path, 0, 2.5), decode(path)[:40_000])


def test_sound_that_runs_ahead_of_the_clock_keeps_to_the_clock(tmp_path):
    path = record(tmp_path / "a.mkv", "pcm_s16le", [0, 0.9, 1.8], pace=0.9)
    found = np.correlate(SIGNAL, cut(path, 2.25, 2.35)).argmax() / 16_000
    assert found == pytest.approx(2.5, abs=0.08)


def test_a_gap_of_days_takes_no_memory(tmp_path):
    path = record(tmp_path / "a.mkv", "pcm_s16le", [0, 500_000, 500_001])
    tracemalloc.start()
    try:
        np.testing.assert_array_equal(cut(path, 500_001, None), SIGNAL[32_000:])
        np.testing.assert_array_equal(cut(path, None, None), SIGNAL)
        with pytest.raises(InputError, match="too long"):
            cut(path, 1, None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5e6
