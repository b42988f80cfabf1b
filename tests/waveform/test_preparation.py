from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.waveform.envelope import Envelope, stretches
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation

RATE = 16_000
TIME = np.arange(RATE) / RATE
VOWEL = sum(0.1 / k * np.sin(2 * np.pi * 130 * k * TIME) for k in range(1, 9)).astype(np.float32)


def hiss(seconds, deviation=0.1, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, round(seconds * RATE))


SOUNDS = {
    "vowel": VOWEL,
    "syllables": VOWEL * (0.2 + np.sin(2 * np.pi * 2 * TIME) ** 2),
    "cough": hiss(0.12, 0.3) * np.exp(-TIME[:1920] / 0.06),
    "snores": np.concatenate([hiss(0.5), np.zeros(2 * RATE), hiss(0.5, 0.03)]),
}


@given(
    st.sampled_from(list(SOUNDS)),
    st.floats(0, 3),
    st.floats(0, 3),
    st.sampled_from([0, 1e-4, 1e-3, 3e-3]),
    st.floats(0.05, 4),
)
def test_neither_pauses_nor_gain_change_what_is_kept(name, before, after, floor, gain):
    sound = SOUNDS[name]
    before, after = (0 if seconds < 0.25 else seconds for seconds in (before, after))
    padded = gain * np.concatenate([hiss(before, floor), sound, hiss(after, floor, 1)])
    prepared, plain = (Preparation().apply(x.astype(np.float32)) for x in (padded, sound))
    assert prepared.dtype == np.float32
    assert len(sound) - 160 <= len(prepared) <= len(sound) + 640
    assert np.linalg.norm(prepared) == pytest.approx(np.linalg.norm(plain), rel=0.16)


def test_a_click_in_a_pause_goes_but_a_short_word_stays():
    def kept(edge):
        return len(Preparation().apply(np.concatenate([edge, np.zeros(RATE), VOWEL]))) / RATE

    assert kept(hiss(0.01, 0.2)) == pytest.approx(1, abs=0.03)
    assert kept(VOWEL[:3200] / 4) == pytest.approx(2.2, abs=0.03)


@pytest.mark.parametrize("seconds", [0.05, 0.1])
@pytest.mark.parametrize("name", ["vowel", "syllables"])
def test_a_loud_knock_neither_stays_nor_sets_the_level(name, seconds):
    faint = np.tile(SOUNDS[name], 2) / 10
    prepared = Preparation().apply(np.concatenate([hiss(seconds, 0.5), hiss(2, 1e-4), faint]))
    assert len(prepared) == pytest.approx(len(faint), abs=480)
    assert prepared.std() == pytest.approx(0.1, rel=0.05)


def test_each_can_be_turned_off():
    quiet = np.pad(VOWEL / 10, RATE)
    untrimmed, unlevelled = Preparation(trim=False), Preparation(level=False)
    assert AS_RECORDED.apply(quiet) is quiet
    assert len(untrimmed.apply(quiet)) == len(quiet)
    assert untrimmed.apply(quiet)[RATE:-RATE].std() == pytest.approx(0.1, rel=0.03)
    assert len(unlevelled.apply(quiet)) < 1.03 * RATE
    assert unlevelled.apply(quiet).max() == quiet.max()


@pytest.mark.parametrize(
    ("samples", "silent"),
    [
        (np.zeros(1600), True),
        (np.full(RATE, 0.3), True),
        (np.round(hiss(2, 1)) / 2**15, True),
        (hiss(2, 1e-3), True),
        (np.r_[np.zeros(800), hiss(2, 1e-3)], True),
        (np.sin(2 * np.pi * 100 * TIME) / 1000, True),
        (np.pad([0.02], RATE), True),
        (VOWEL / 100, False),
        (np.pad(SOUNDS["cough"] / 100, RATE), False),
    ],
)
def test_silence_is_told_from_faint_sound_before_and_after_preparing(samples, silent):
    for each in (samples, Preparation().apply(samples)):
        assert Envelope.of(each).is_silent() == silent


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(1, 5))
def test_stretches_are_those_of_a_plain_loop(marks, gap):
    expected, at = [], 0
    for marked, run in groupby(marks):
        start, at = at, at + len(list(run))
        if marked and expected and start - expected[-1][1] < gap:
            expected[-1][1] = at
        elif marked:
            expected.append([start, at])
    assert stretches(np.array(marks), gap).tolist() == expected


def test_numbers_change_only_with_the_revision():
    """Never edit a line. If numbers must change, raise the revision and add a line for it."""
    prepared = Preparation().apply(np.concatenate([hiss(1, 3e-3), *SOUNDS.values(), hiss(1, 1e-4)]))
    expected = {1: (42_240, 0.1010)}[Preparation.revision]
    assert (len(prepared), prepared.std()) == pytest.approx(expected, abs=1e-4)
