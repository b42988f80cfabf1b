"""Windows are compared with where bursts of a voice-like sound were put."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.waveform.windows import PIECE, find_windows

RATE = 16_000
MARGIN, TOLERANCE = 0.2, 0.06


def voice(seconds, decibels=-20):
    """Five syllables a second, on a pitch of 140 Hz."""
    time = np.arange(round(seconds * RATE)) / RATE
    syllables = 0.05 + np.cos(np.pi * 5 * time) ** 2
    return 10 ** (decibels / 20) * syllables * np.sin(2 * np.pi * 140 * time)


def noise(seconds, decibels):
    return np.random.default_rng(0).normal(0, 10 ** (decibels / 20), round(seconds * RATE))


def placed(background, *sounds):
    recording = background.copy()
    for start, sound in sounds:
        recording[round(start * RATE) :][: len(sound)] += sound
    return recording


def windows(recording, length=4):
    pieces = np.split(recording.astype(np.float32), range(PIECE, len(recording), PIECE))
    return np.reshape(list(find_windows(pieces, round(length * RATE))), (-1, 2)) / RATE


def assert_found(recording, spans):
    expected = np.reshape(spans, (-1, 2)) + np.array([-MARGIN, MARGIN])
    np.testing.assert_allclose(windows(recording), expected, atol=TOLERANCE)


BURSTS = st.tuples(st.integers(70, 900), st.integers(2, 35), st.integers(-45, -6))
"""The pause before it in hundredths of a second, its syllables, and its level."""


@given(st.lists(BURSTS, min_size=1, max_size=10), st.sampled_from([-200, -70, -62]))
def test_each_burst_is_one_window_whatever_its_level_and_place(bursts, floor):
    at, sounds = 0.0, []
    for pause, syllables, level in bursts:
        sounds.append((at + pause / 100, voice(syllables / 5, level)))
        at += pause / 100 + syllables / 5
    spans = [(start, start + len(sound) / RATE) for start, sound in sounds]
    assert_found(placed(noise(at + 1, floor), *sounds), spans)


def test_a_stretch_across_two_pieces_stays_whole():
    border = PIECE / RATE
    recording = placed(noise(border + 5, -60), (border - 1.2, voice(1)), (border + 0.2, voice(1)))
    assert_found(recording, [(border - 1.2, border + 1.2)])


def test_noise_that_steps_up_and_down_is_no_speech_though_louder_than_a_caller():
    background = np.r_[noise(8, -70), noise(9, -35), noise(8, -60)]
    recording = placed(background, (2, voice(2, -45)), (12, voice(2, -12)), (20, voice(2, -40)))
    assert_found(recording, [(2, 4), (12, 14), (20, 22)])


@pytest.mark.parametrize("decibels", [-200, -60, -25])
def test_silence_noise_and_a_click_have_no_window(decibels):
    assert_found(placed(noise(10, decibels), (5, voice(0.05, 0))), [])


def test_a_sustained_vowel_is_sound_but_hum_behind_speech_is_not():
    tone = np.sin(2 * np.pi * 120 * np.arange(12 * RATE) / RATE)
    assert windows(0.01 * tone, length=30).tolist() == [[0, 12]]
    assert_found(placed(0.001 * tone, (5, voice(2))), [(5, 7)])


def test_a_recording_shorter_than_a_window_is_one():
    assert windows(voice(0.6)).tolist() == [[0, 0.6]]


def test_speech_without_pauses_is_cut_at_its_quietest_points():
    dips = np.cumsum(np.random.default_rng(0).uniform(3, 5, 18))
    recording = voice(dips[-1] + 5)
    for dip in dips:
        recording[round((dip - 0.1) * RATE) :][: RATE // 5] *= 0.01
    found = windows(recording)
    assert (found[0, 0], found[-1, 1]) == (0, pytest.approx(dips[-1] + 5, abs=0.01))
    np.testing.assert_array_equal(found[1:, 0], found[:-1, 1])
    np.testing.assert_allclose(found[1:, 0], dips, atol=0.1)
