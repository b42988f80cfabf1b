import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.frontends import Mfcc
from boaw_mlops.frontends.pitch import track_pitch
from tests.frontends.signals import noise, voice


@given(st.floats(70, 550), st.floats(300, 800))
def test_pitch_of_a_steady_voice_is_found(hertz, formant):
    pitch = track_pitch(voice(0.3, hertz, formant))
    assert pitch.voiced[2:-2].all()
    np.testing.assert_allclose(pitch.hertz[2:-2], hertz, rtol=0.02)


def test_noise_silence_and_faint_hum_are_unvoiced():
    parts = [voice(0.5, 150), noise(0.5), np.zeros(8000, np.float32), 0.003 * voice(0.5, 100)]
    voiced = track_pitch(np.concatenate(parts)).voiced
    assert voiced[:47].all()
    assert not voiced[52:].any()


@given(st.integers(1, 3000))
def test_there_is_one_value_for_each_spectral_frame(length):
    samples = noise(0.2)[:length]
    assert len(track_pitch(samples).hertz) == len(Mfcc().extract(samples))
