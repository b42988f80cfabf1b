"""A model and `predict` answer for samples as they do for a file of them, or say why not."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.io import wavfile
from scipy.signal import resample_poly

import boaw_mlops
from boaw_mlops import InputError
from tests.oracles import librosa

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
        model.predict((RATE, samples)),
        model.predict({"array": samples, "sampling_rate": RATE, "path": "absent.wav"}),
    ]:
        pd.testing.assert_frame_equal(answer, expected, atol=1e-5)


def test_each_recording_may_have_its_own_form_and_rate(model, expected):
    recordings = [CLIP, str(CLIP), CLIP.read_bytes(), soundfile.read(CLIP), STEREO.T, list(FLOATS)]
    answers = model.predict(iter(recordings), sample_rate=RATE)
    stored = model.predict(CLIP)
    assert abs(stored["p_calm"][0] - expected["p_calm"][0]) < 0.05
    both = pd.concat([stored] * 4 + [expected] * 2, ignore_index=True)
    pd.testing.assert_frame_equal(answers, both, atol=1e-5)


class Decoder:
    """What Hugging Face's `datasets` gives from its version 4, as far as it is used."""

    get_all_samples = None

    def __init__(self, file):
        self.fields = dict(zip(["array", "sampling_rate"], soundfile.read(file), strict=True))

    def __getitem__(self, key):
        return self.fields[key]


READERS = {
    "librosa": lambda file: librosa.load(file, sr=None, mono=False),
    "soundfile": soundfile.read,
    "scipy": wavfile.read,
    "datasets": Decoder,
    "undecoded": lambda file: {"bytes": file.read_bytes(), "path": "absent.wav"},
    "bytes": Path.read_bytes,
    "upload": lambda file: memoryview(file.read_bytes()),
    "open file": lambda file: io.BytesIO(file.read_bytes()),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_what_a_library_reads_gets_the_answer_of_its_file(model, workspace, reader, subtype):
    soundfile.write(file := workspace / "stereo.wav", STEREO / 2, RATE, subtype)
    read, expected = READERS[reader], model.predict([file, CLIP, file])
    pd.testing.assert_frame_equal(model.predict(read(file)), expected[:1], atol=1e-5)
    answers = boaw_mlops.predict(model, read(file), [CLIP, read(file)], jobs=1)
    assert answers.pop("file").tolist() == ["<recording 0>", str(CLIP), "<recording 2>"]
    pd.testing.assert_frame_equal(answers, expected, atol=1e-5)


@pytest.mark.usefixtures("workspace")
def test_predict_takes_a_rate_in_every_place_and_never_guesses_one(model, expected):
    for answer in [
        boaw_mlops.predict(model, FLOATS, sample_rate=RATE),
        boaw_mlops.predict(model, FLOATS.tolist(), sample_rate=RATE),
        boaw_mlops.predict(model, FLOATS, RATE),
        boaw_mlops.predict(model, RATE, PCM),
    ]:
        pd.testing.assert_frame_equal(answer.drop(columns="file"), expected, atol=1e-5)
    with pytest.raises(InputError, match=r"Row 1 .*sample_rate="):
        boaw_mlops.predict(model, CLIP, FLOATS)
    with pytest.raises(InputError, match="sample_rate="):
        model.predict(FLOATS, RATE)


@pytest.mark.usefixtures("workspace")
def test_samples_have_a_timeline_and_channels(model):
    soundfile.write("stereo.wav", STEREO, RATE, "FLOAT")
    options = {"timeline": True, "channel": [1, 2]}
    of_file = boaw_mlops.predict(model, "stereo.wav", **options).drop(columns="file")
    of_samples = boaw_mlops.predict(model, (STEREO.T, RATE), **options).drop(columns="file")
    assert set(of_samples.channel) == {1, 2}
    pd.testing.assert_frame_equal(of_samples, of_file)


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
        ({"array": FLOATS, "path": str(CLIP)}, "'sampling_rate'"),
        (io.StringIO("RIFF"), "'rb'"),
        (None, "NoneType is no recording"),
        (7, "int is no recording"),
        ([CLIP, CLIP], "list is no recording"),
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
