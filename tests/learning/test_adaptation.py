import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from boaw_mlops.learning.adaptation import UNKNOWN, SpeakerShifts

RNG = np.random.default_rng(0)
SPEAKERS, TARGETS = np.repeat(np.arange(40), 30), np.tile([0, 1, 2], 400)
OFFSET = np.array([1.5, -1.5, 0])


def posteriors(targets, offsets, rng=RNG):
    return softmax(4 * np.eye(3)[targets] + offsets + rng.normal(size=(len(targets), 3)), axis=1)


SHIFTS = SpeakerShifts.fit(
    posteriors(TARGETS, RNG.normal(0, 0.7, (40, 3))[SPEAKERS]), TARGETS, SPEAKERS
)


def test_it_recovers_the_model_that_made_the_outputs():
    np.testing.assert_allclose(SHIFTS.means, 4 * (np.eye(3) - 1 / 3), atol=0.3)
    assert SHIFTS.inertia == pytest.approx(1 / 0.7**2, rel=0.3)


@pytest.mark.parametrize("targets", [[0, 1, 2] * 20, [1] * 60])
def test_labels_give_the_offset_whatever_their_mix(targets):
    found = SHIFTS.offset(posteriors(targets, OFFSET), np.array(targets))
    np.testing.assert_allclose(found, OFFSET, atol=0.4)


def test_an_offset_found_without_labels_mends_answers_too():
    heard = posteriors(TARGETS, OFFSET)
    adapted = SHIFTS.adapted(heard, SHIFTS.offset(heard[:24], np.full(24, UNKNOWN)))
    assert np.mean(heard.argmax(axis=1) == TARGETS) < 0.92
    assert np.mean(adapted.argmax(axis=1) == TARGETS) > 0.98


@given(st.integers(0, 2), st.integers(9, 200), st.integers(0, 1000))
def test_one_mood_is_told_from_several_whatever_the_offset(mood, n, seed):
    rng = np.random.default_rng(seed)
    offset = rng.normal(0, 0.7, 3)
    assert not SHIFTS.shows_all_classes(posteriors([mood] * n, offset, rng))
    assert SHIFTS.shows_all_classes(posteriors(TARGETS[:n], offset, rng))


def test_two_moods_of_three_are_not_all():
    assert not SHIFTS.shows_all_classes(posteriors([0, 2] * 20, OFFSET / 2))


def test_on_a_scale_a_speaker_may_stay_at_one_level():
    values = (TARGETS + RNG.normal(0, 0.3, 40)[SPEAKERS] + RNG.normal(0, 0.3, 1200))[:, None]
    shifts, first = SpeakerShifts.fit(values, 10.0 * TARGETS, SPEAKERS), values[:30]
    assert shifts.shows_all_classes(first)
    assert not shifts.shows_all_classes(first[2::3])


@pytest.mark.parametrize("outputs", [np.full((4, 3), 1 / 3), np.eye(3)[[0, 1, 0, 1]]])
def test_lone_speakers_and_a_missing_class_give_finite_answers(outputs):
    shifts = SpeakerShifts.fit(outputs, np.array([0, 1, 0, 1]), list("abcd"))
    adapted = shifts.adapted(outputs, shifts.offset(outputs, np.array([2, UNKNOWN, 0, 1])))
    np.testing.assert_allclose(adapted.sum(axis=1), 1)
