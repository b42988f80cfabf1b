"""Pieces are compared with where bursts of a voice-like sound were put."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from boaw_mlops.waveform.cuts import Lengths
from boaw_mlops.waveform.pieces import Finder, find_pieces
from boaw_mlops.waveform.preparation import Preparation

RATE = 16_000
MARGIN, TOLERANCE = 0.16, 0.1
SENTENCES = Lengths(usual=4, longest=8, shortest=0.4)


def times(seconds):
    return np.arange(round(seconds * RATE)) / RATE


def at_level(sound, decibels):
    return sound / sound.std() * 10 ** (decibels / 20)


def vowel(seconds, decibels=-20):
    phase = 2 * np.pi * 140 * times(seconds) + np.sin(2 * np.pi * 3 * times(seconds))
    return at_level(sum(np.sin(k * phase) / k for k in range(1, 13)), decibels)


def voice(seconds, decibels=-20):
    """Five syllables a second."""
    return at_level(vowel(seconds) * (0.2 + np.cos(np.pi * 5 * times(seconds)) ** 2), decibels)


def noise(seconds, decibels):
    return at_level(np.random.default_rng(0).normal(size=len(times(seconds))), decibels)


def tone(seconds, decibels, *hertz):
    return at_level(sum(np.sin(2 * np.pi * each * times(seconds)) for each in hertz), decibels)


def placed(background, *sounds):
    recording = background.copy()
    for start, sound in sounds:
        recording[round(start * RATE) :][: len(sound)] += sound
    return recording.astype(np.float32)


def spans(recording, lengths=SENTENCES):
    found = [(piece.start, piece.end) for piece in find_pieces([recording], lengths)]
    return np.reshape(found, (-1, 2)) / RATE


def assert_found(recording, sounds):
    expected = np.reshape(sounds, (-1, 2)) + np.array([-MARGIN, MARGIN])
    np.testing.assert_allclose(spans(recording), expected, atol=TOLERANCE)


def in_turn(bursts, floor):
    """Give a recording of (pause in hundredths of a second, syllables, level), and their times."""
    at, sounds = 0.0, []
    for pause, syllables, level in bursts:
        sounds.append((at + pause / 100, voice(syllables / 5, level)))
        at += pause / 100 + syllables / 5
    return placed(noise(at + 1, floor), *sounds), [(a, a + len(x) / RATE) for a, x in sounds]


def bursts(shortest_pause, most_syllables):
    burst = st.integers(shortest_pause, 500), st.integers(2, most_syllables), st.integers(-45, -10)
    return st.lists(st.tuples(*burst), min_size=1, max_size=5)


@given(bursts(80, 20), st.sampled_from([-200, -70, -62]))
def test_each_burst_is_one_piece_whatever_its_level_and_place(bursts, floor):
    assert_found(*in_turn(bursts, floor))


@given(bursts(0, 30), st.sampled_from([-200, -45]), st.floats(0.5, 4), st.integers(0, 99))
def test_packets_change_nothing_and_a_piece_comes_within_a_second(bursts, floor, usual, seed):
    recording, lengths = in_turn(bursts, floor)[0], Lengths(usual=usual, longest=1.5 * usual)
    cuts = np.cumsum(np.random.default_rng(seed).integers(0, 3000, len(recording) // 1000))
    finder, live, fed = Finder(lengths), [], 0
    for packet in np.split(recording, cuts):
        live += (new := finder.feed(packet))
        assert all(fed < piece.end + RATE for piece in new)
        fed += len(packet)
    live += (new := finder.finish())
    assert all(fed <= piece.end + RATE for piece in new)
    at_once = list(find_pieces([recording], lengths))
    assert [(p.start, p.end) for p in live] == [(p.start, p.end) for p in at_once]
    for piece, following in zip(live, [*live[1:], None], strict=False):
        np.testing.assert_array_equal(piece.samples, recording[piece.start : piece.end])
        assert following is None or piece.end <= following.start


@pytest.mark.parametrize("decibels", [-200, -60])
def test_silence_and_a_click_have_no_piece(decibels):
    assert_found(placed(noise(10, decibels), (5, noise(0.02, -10))), [])


@pytest.mark.parametrize(
    "background",
    [
        noise(14, -20),
        tone(14, -20, *range(50, 450, 50)),
        tone(14, -20, *range(120, 1500, 120)),
        at_level(signal.sosfilt(signal.butter(4, 0.015, output="sos"), noise(14, 0)), -10),
    ],
    ids=["hiss", "hum", "buzz", "rumble"],
)
def test_speech_is_found_in_a_background_that_is_as_loud(background):
    found = spans(placed(background, (1.5, voice(2)), (9, voice(3))))
    margins = (found - [(1.5, 3.5), (9, 12)]) * [-1, 1]
    assert (margins > MARGIN - TOLERANCE).all()
    assert (margins < np.array([MARGIN, 2 * MARGIN]) + TOLERANCE).all()


def test_speech_that_drowns_is_no_pause_and_is_marked():
    recording = placed(noise(12, -20), (4, voice(3, -36)))
    pieces = list(find_pieces([recording], SENTENCES))
    assert sum(len(piece.samples) for piece in pieces) > 0.95 * len(recording)
    assert not any(piece.clear for piece in pieces)


@pytest.mark.parametrize("pause", [0, 1])
def test_a_sustained_vowel_is_all_sound(pause):
    pieces = list(find_pieces([np.pad(vowel(20, -40), pause * RATE)], SENTENCES))
    assert sum(len(piece.samples) for piece in pieces) / RATE == pytest.approx(20, abs=0.5)
    assert all(piece.clear for piece in pieces)


def test_speech_without_pauses_is_cut_where_it_dips():
    dips = np.cumsum(np.random.default_rng(0).uniform(4, 5.5, 8))
    recording = voice(dips[-1] + 5)
    for dip in dips:
        recording[round((dip - 0.15) * RATE) :][: 3 * RATE // 10] *= 0.001
    found = spans(recording)
    assert (found[0, 0], found[-1, 1]) == (0, pytest.approx(dips[-1] + 5, abs=0.01))
    np.testing.assert_allclose(found[1:, 0], dips, atol=0.1)


@pytest.mark.parametrize("utterance", [voice(2, -45), vowel(3, -45)], ids=["speech", "vowel"])
@pytest.mark.parametrize(
    ("before", "pause"),
    [
        (tone(0.4, -10, 1000), 0.5),
        (tone(0.4, -10, 440), 0),
        (tone(0.3, -45, 697, 1209), 0.3),
        (noise(0.3, -15) * np.exp(-times(0.3) / 0.1), 0.3),
    ],
    ids=["beep", "beep without a pause", "key", "cough"],
)
def test_what_comes_first_is_neither_heard_nor_sets_the_level(before, pause, utterance):
    recording = np.r_[before, np.zeros(round(pause * RATE)), utterance].astype(np.float32)
    (piece,), alone = Preparation().pieces(recording, SENTENCES), Preparation().apply(utterance)
    assert len(piece.samples) == pytest.approx(len(alone), abs=0.1 * RATE)
    assert piece.samples.std() == pytest.approx(alone.std(), rel=0.05)


def test_a_tone_under_the_speech_is_background():
    assert_found(placed(tone(9, -10, 1000), (2, voice(3))), [(2, 5)])


def test_the_margins_in_noise_are_not_heard():
    (piece,) = Preparation().pieces(placed(noise(3, -34), (1, vowel(0.3))), SENTENCES)
    assert piece.seconds == pytest.approx(0.3, abs=0.045)
    assert len(piece.samples) < 0.5 * RATE


def test_a_long_clip_keeps_the_pauses_that_the_training_utterances_have():
    clip = in_turn([(100, 2, -20)] * 12, -70)[0]
    pieces = Preparation().pieces(clip, SENTENCES.model_copy(update={"pause": 2}))
    assert [piece.seconds for piece in pieces] == pytest.approx([4.6] * 3, abs=0.1)


def test_a_clip_like_the_training_utterances_is_heard_whole_with_its_pauses():
    clip = placed(noise(7, -70), (0.5, voice(2)), (4, voice(2)))
    (whole,) = Preparation().pieces(clip, SENTENCES.model_copy(update={"pause": 2}))
    np.testing.assert_array_equal(whole.samples, Preparation().apply(clip))
    assert len(Preparation().pieces(clip, SENTENCES)) == 2


def test_without_trimming_a_long_clip_loses_nothing():
    clip = placed(noise(20, -60), (5, voice(2)), (9, voice(9)))
    everything = SENTENCES.model_copy(update={"shortest": 0})
    pieces = Preparation(trim=False, level=False).pieces(clip[4 * RATE :], everything)
    np.testing.assert_array_equal(np.concatenate([p.samples for p in pieces]), clip[4 * RATE :])
    assert max(piece.seconds for piece in pieces) <= SENTENCES.longest
