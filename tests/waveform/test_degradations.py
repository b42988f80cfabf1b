import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate, welch

from boaw_mlops.waveform import effects, noises
from boaw_mlops.waveform.degradations import Condition, Copy, Excerpt, Sound, other_sound
from boaw_mlops.waveform.preparation import AS_RECORDED, Preparation
from tests.frontends.signals import noise, voice

VOICE = voice(1, 140)


def decibels(samples, other):
    return 10 * np.log10(np.sum(samples**2) / np.sum(other**2))


def under(name, samples=VOICE):
    return Condition(name=name).apply(samples, "audio")


def test_the_conditions_are_what_they_are_called():
    assert decibels(under("quiet"), VOICE) == pytest.approx(-20, abs=0.05)
    assert decibels(VOICE, under("noise") - VOICE) == pytest.approx(10, abs=0.3)
    np.testing.assert_array_equal(under("pauses")[16_000:-16_000], VOICE)
    assert -35 < decibels(under("pauses")[:16_000], VOICE) < -25
    hertz, before = welch(white := noise(2), 16_000)
    loss = 10 * np.log10(before / welch(under("phone", white), 16_000)[1])
    assert np.abs(loss[(hertz > 500) & (hertz < 2800)]).max() < 1
    assert loss[((hertz > 0) & (hertz < 100)) | (hertz > 4600)].min() > 20


@pytest.mark.parametrize("seed", range(5))
def test_a_room_dies_away_by_sixty_decibels(seed):
    tail = noises.room(np.random.default_rng(seed))[240:]
    tenth = len(tail) // 10
    assert 45 < decibels(tail[:tenth], tail[-tenth:]) < 70


@pytest.mark.parametrize("codec", effects.CODECS)
def test_a_codec_keeps_the_sound_but_not_its_samples(codec):
    coded = effects.compressed(VOICE, codec, 16_000)
    likeness = correlate(coded, VOICE).max() / np.linalg.norm(coded) / np.linalg.norm(VOICE)
    assert 0.9 < likeness < 0.99999


@given(st.integers(1, 1000), st.sampled_from([1600, 1601, 9000]), st.sampled_from([0, 1e-4, 1, 30]))
def test_any_audio_gives_finite_copies_that_depend_on_their_seeds_alone(number, length, gain):
    samples = gain * VOICE[:length]
    for degradation in (Copy(number=number), Excerpt(number=number)):
        copy = degradation.apply(samples, "a")
        assert copy.dtype == np.float32
        assert len(copy) >= 1000
        assert np.isfinite(Preparation().apply(copy)).all()
        np.testing.assert_array_equal(copy, degradation.apply(samples, "a"))
    assert 0.05 < np.abs(other_sound(np.random.default_rng(number))).max() < 1


def test_each_seed_number_and_utterance_gets_its_own_copy():
    cases = [(Copy(number=1), "a"), (Copy(number=2), "a"), (Copy(number=1, seed=1), "a")]
    copies = [copy.apply(VOICE, audio) for copy, audio in [*cases, (Copy(number=1), "b")]]
    assert len({copy.tobytes() for copy in [VOICE, *copies]}) == 5


def test_a_level_that_counts_is_left_to_the_copies():
    def levels(preparation):
        copies = (Copy(number=n, preparation=preparation).apply(VOICE, "a") for n in range(20))
        return np.median([decibels(copy, VOICE) for copy in copies])

    assert levels(Preparation()) < -4 < -1 < levels(AS_RECORDED) < 1


def test_the_users_own_noise_and_rooms_are_heard(tmp_path):
    soundfile.write(tmp_path / "whistle.wav", np.sin(np.arange(44_100) * 2 * np.pi / 21), 44_100)
    soundfile.write(tmp_path / "echo.wav", np.r_[0.9, np.zeros(29_000), 0.8], 16_000)
    whistle, echo = (Sound(digest=n, path=tmp_path / n) for n in ("whistle.wav", "echo.wav"))

    def heard(**sounds):
        copies = [Copy(number=n, preparation=AS_RECORDED, **sounds) for n in range(16)]
        degraded = [copy.apply(noise(0.5), "a") for copy in copies]
        spectra = [welch(samples, 16_000, nperseg=800)[1] for samples in degraded]
        whistles = any(power[2100 // 20] > 8 * np.median(power[95:115]) for power in spectra)
        return whistles, max(map(len, degraded)) > 2 * 16_000

    assert heard() == (False, False)
    assert heard(noise=[whistle], rooms=[echo]) == (True, True)
