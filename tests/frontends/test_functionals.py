import numpy as np
import pytest
from scipy.stats import entropy

from boaw_mlops.frontends import Functionals
from boaw_mlops.frontends.functionals import descriptors
from boaw_mlops.frontends.spectra import Analysis
from tests.frontends.signals import RATE, noise, voice
from tests.oracles import librosa

# Two workers that compile librosa at once leave a cache that crashes the next run.
pytestmark = pytest.mark.xdist_group("librosa")

CENTROID, SPREAD, ENTROPY, ROLL_OFFS, FLUX, CROSSINGS, PITCH = 42, 43, 44, 45, 49, 50, 51


def test_spectral_descriptors_equal_librosas():
    samples = np.concatenate([voice(0.3, 130), noise(0.3)])
    spectrum = librosa.stft(
        np.pad(samples, 56), n_fft=512, win_length=400, hop_length=160, center=False
    )
    power = np.abs(spectrum) ** 2
    expected = {
        CENTROID: librosa.feature.spectral_centroid(S=power, sr=RATE)[0] / 8000,
        SPREAD: librosa.feature.spectral_bandwidth(S=power, sr=RATE)[0] / 8000,
        ENTROPY: entropy(power),
        ROLL_OFFS + 3: librosa.feature.spectral_rolloff(S=power, sr=RATE, roll_percent=0.9)[0]
        / 8000,
        CROSSINGS: librosa.feature.zero_crossing_rate(
            samples, frame_length=400, hop_length=160, center=False
        )[0],
    }
    found = descriptors(Analysis(samples))
    for column, values in expected.items():
        np.testing.assert_allclose(found[:, column], values, atol=2e-3, err_msg=str(column))


def test_flux_peaks_where_the_sound_changes():
    samples = np.concatenate([voice(0.5, 200, 400), voice(0.5, 300, 2000)])
    assert descriptors(Analysis(samples))[:, FLUX].argmax() == pytest.approx(49, abs=1)


def test_pitch_is_bridged_over_a_pause():
    samples = np.concatenate([voice(0.3, 160), np.zeros(8000, np.float32), voice(0.3, 320)])
    octaves = descriptors(Analysis(samples))[:, PITCH]
    np.testing.assert_allclose(octaves[[10, 54, -10]], [0, 0.5, 1], atol=0.05)


def test_the_row_holds_statistics_of_descriptors_and_then_of_their_deltas():
    samples = np.concatenate([voice(0.3, 130), noise(0.3)])
    frames = descriptors(Analysis(samples))
    deltas = librosa.feature.delta(frames, width=5, axis=0, mode="nearest")
    means = Functionals().extract(samples).reshape(108, 17)[:, 0]
    np.testing.assert_allclose(means, np.hstack([frames, deltas]).mean(axis=0), atol=1e-4)
