"""`Model.predict` answers for samples as it does for a file of them, or says why it cannot."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

import boaw_mlops
from boaw_mlops import InputError

STORED = Path(__file__).parent / "format-1"
CLIP = STORED / "clip.flac"
RATE = 48_000
PCM = (resample_poly(soundfile.read(CLIP)[0], 3, 1) * 2**15).astype(np.int16)
FLOATS = PCM / 2**15
STEREO = np.stack([1.5 * FLOATS, 0.5 * FLOATS], axis=1)


@pytest.fixture(scope="module")
def model():
    return boaw_mlops.load_model(STORED / "classifier")


@pytest.fixture(scope="module")
def expected(model, tmp_path_factory):
    file = tmp_path_factory.mktemp("recordings") / "48k.wav"
    soundfile.write(file, PCM, RATE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOAW_CACHE_DIR", str(file.parent))
        return boaw_mlops.predict(model, file).drop(columns="file")


FORMS = {
    "float64": FLOATS,
    "float32": FLOATS.astype(np.float32),
    "int16": PCM,
    "big-endian": PCM.astype(">i2"),
    "int32": PCM.astype(np.int32) << 16,
    "stereo": STEREO,
    "one channel first": FLOATS[None],
}


@pytest.mark.parametrize("form", FORMS)
def test_samples_get_the_answer_of_their_file(model, expected, form):
    samples = FORMS[form]
    for answer in [
        model.predict([samples], sample_rate=RATE),
        model.predict(samples, sample_rate=float(RATE)),
        model.predict((samples, RATE)),
    ]:
        pd.testing.assert_frame_equal(answer, expected, atol=1e-5)


def test_each_recording_may_have_its_own_form_and_rate(model, expected):
    recordings = [CLIP, str(CLIP), CLIP.read_bytes(), soundfile.read(CLIP), STEREO.T, list(FLOATS)]
    answers = model.predict(iter(recordings), sample_rate=RATE)
    stored = model.predict(CLIP)
    assert abs(stored["p_calm"][0] - expected["p_calm"][0]) < 0.05
    both = pd.concat([stored] * 4 + [expected] * 2, ignore_index=True)
    pd.testing.assert_frame_equal(answers, both, atol=1e-5)


def test_samples_without_a_rate_are_refused(model):
    with pytest.raises(InputError, match="sample_rate="):
        model.predict([FLOATS])


@pytest.mark.parametrize(
    ("recording", "cause"),
    [
        ((np.append(FLOATS, np.nan), RATE), "NaN"),
        ((FLOATS[:480], RATE), "too short"),
        ((FLOATS[:0], RATE), "too short"),
        ((PCM.astype(np.int64), RATE), "full scale"),
        ((PCM.astype(np.int32), RATE), "full scale"),
        ((np.zeros((100, 100)), RATE), "shape"),
        ((FLOATS, 48), "their rate"),
        ((RATE, FLOATS), "their rate"),
        ("absent.wav", "cannot be read"),
    ],
)
def test_an_unusable_recording_is_refused_with_its_row(model, recording, cause):
    with pytest.raises(InputError, match=f"Row 1 .*{cause}"):
        model.predict([CLIP, recording])


def test_a_matrix_is_not_guessed_to_be_channels_or_recordings(model):
    with pytest.raises(InputError, match="channels or recordings"):
        model.predict(STEREO.T)


def test_speakers_must_match_the_recordings(model):
    with pytest.raises(InputError, match="3 recordings, but 2 speakers"):
        model.predict([CLIP] * 3, ["a", "a"])
    with pytest.raises(InputError, match="no audio"):
        model.predict([])
