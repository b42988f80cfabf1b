import numpy as np
import pytest

from boaw_mlops.frontends import Mfcc
from boaw_mlops.frontends.spectra import mel_filters
from tests.frontends.signals import RATE, noise, voice
from tests.oracles import librosa

# Two workers that compile librosa at once leave a cache that crashes the next run.
pytestmark = pytest.mark.xdist_group("librosa")

SAMPLES = np.concatenate([voice(0.4, 130), noise(0.3), np.zeros(2000, np.float32)])


@pytest.mark.parametrize("count", [12, 23])
def test_cepstra_equal_librosas(count):
    # librosa centres a window of 400 samples in the 512 of the FFT.
    padded = np.pad(SAMPLES, 56).astype(np.float64)
    framing = {"n_fft": 512, "win_length": 400, "hop_length": 160, "center": False}
    bands = librosa.feature.melspectrogram(
        y=padded, sr=RATE, n_mels=26, fmin=20, htk=True, norm=None, **framing
    )
    cepstra = librosa.feature.mfcc(S=np.log(bands + 1e-8), n_mfcc=count + 1)[1:].T
    lifter = 1 + 11 * np.sin(np.pi * np.arange(1, count + 1) / 22)
    found = Mfcc(coefficients=count, deltas=False).extract(SAMPLES)
    np.testing.assert_allclose(found[:, :-1], cepstra * lifter, atol=2e-3)


def test_the_last_static_column_is_log_energy():
    frames = Mfcc(deltas=False).extract(np.full(RATE, 0.5, np.float32))
    assert len(frames) == 98
    np.testing.assert_allclose(frames[:, -1], np.log(400 * 0.25), rtol=1e-6)


def test_deltas_equal_librosas():
    static, deltas = np.hsplit(Mfcc().extract(SAMPLES), 2)
    np.testing.assert_array_equal(static, Mfcc(deltas=False).extract(SAMPLES))
    expected = librosa.feature.delta(static, width=5, axis=0, mode="nearest")
    np.testing.assert_allclose(deltas, expected, atol=1e-4)


def test_a_frame_ignores_loud_sound_elsewhere():
    quiet = 1e-4 * noise(0.5)
    alone = Mfcc(deltas=False).extract(quiet)
    before_a_bang = Mfcc(deltas=False).extract(np.concatenate([quiet, 10 * noise(0.5)]))
    np.testing.assert_allclose(before_a_bang[: len(alone)], alone, atol=1e-4)


@pytest.mark.parametrize("bands", [26, 64, 80])
def test_mel_filters_equal_librosas_bit_for_bit(bands):
    whisper = librosa.filters.mel(sr=16000, n_fft=400, n_mels=bands)
    np.testing.assert_array_equal(mel_filters(bands, size=400, lowest=0, slaney=True), whisper.T)
    htk = librosa.filters.mel(sr=16000, n_fft=512, n_mels=bands, fmin=20, htk=True, norm=None)
    np.testing.assert_array_equal(mel_filters(bands), htk.T)
