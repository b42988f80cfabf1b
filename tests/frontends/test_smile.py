import sys

import numpy as np
import pytest

from boaw_mlops.errors import InputError
from boaw_mlops.frontends import OpenSmile, smile
from tests.frontends.signals import RATE, noise, voice

SAMPLES = np.concatenate([voice(0.3, 150), noise(0.3)])


@pytest.fixture
def opensmile():
    return pytest.importorskip("opensmile")


def test_functionals_are_opensmiles_own(opensmile):
    expected = opensmile.Smile(opensmile.FeatureSet.IS13).process_signal(SAMPLES, RATE)
    np.testing.assert_array_equal(OpenSmile().extract(SAMPLES), expected)


def test_deltas_belong_to_the_frames_beside_them(opensmile):
    static, deltas = np.hsplit(OpenSmile(features="compare-frames").extract(SAMPLES), 2)
    slopes = (static[3:-1] - static[1:-3] + 2 * (static[4:] - static[:-4])) / 10
    mfccs = slice(-14, None)
    np.testing.assert_allclose(deltas[2:-2, mfccs], slopes[:, mfccs], atol=1e-3)


def test_full_scale_does_not_wrap_round(opensmile):
    frontend, loud = OpenSmile(features="egemaps"), 4 * SAMPLES
    np.testing.assert_array_equal(
        frontend.extract(loud.clip(-1, 1)), frontend.extract(loud.clip(-1, 32767 / 32768))
    )


def test_long_audio_is_summarised_piece_by_piece(opensmile, monkeypatch):
    frontend = OpenSmile(features="egemaps")
    first, second = map(frontend.extract, np.split(SAMPLES, 2))
    monkeypatch.setattr(smile, "LONGEST", len(SAMPLES) - 1)
    np.testing.assert_allclose(frontend.extract(SAMPLES), (first + second) / 2)


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "opensmile", None)
    with pytest.raises(InputError, match=r"\[opensmile\]"):
        OpenSmile().check()
