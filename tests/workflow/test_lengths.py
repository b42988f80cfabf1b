"""Recordings that are longer or shorter than the usual utterance, in training and in serving."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import boaw_mlops
from boaw_mlops.corpus.audio import decode
from tests.support import logged_table, read_rows, tiny

RATE = 16_000
SMALL = {"streams.boaw.N": [32], "streams.boaw.C": [0.1], "streams.boaw.members": 2, "folds": 2}
HISS = np.random.default_rng(0).normal(size=2 * RATE)


@pytest.fixture(scope="module")
def clips(manifest):
    rows = read_rows(manifest)
    return pd.DataFrame(rows).assign(audio=[decode(manifest.parent / r["file"]) for r in rows])


def written(clips, audio):
    files = [f"{row}.wav" for row in range(len(clips))]
    for file, samples in zip(files, audio, strict=True):
        soundfile.write(file, samples, RATE, "FLOAT")
    clips.drop(columns="audio").assign(file=files).to_csv("corpus.csv", index=False)
    return "corpus.csv"


def test_an_answer_is_the_mean_of_its_pieces_and_too_little_sound_is_declined(finished, clips):
    model, pause = boaw_mlops.load_model(finished.model), np.zeros(RATE, np.float32)
    one, other = (np.pad(x, (0, -len(x) % 320)) for x in clips["audio"].iloc[[-1, -5]])
    recording = np.r_[one, pause, HISS[:RATE] / 10, pause, other / 2, pause, one[:3200]]
    answers = model.predict([one, other, recording, one[:4000]], sample_rate=RATE)
    assert answers["status"].tolist() == ["ok", "ok", "ok", "short"]
    posteriors = answers.filter(like="p_").to_numpy(float)
    assert answers["label"][0] != answers["label"][1]
    expected = np.average(posteriors[:2], axis=0, weights=[len(one), len(other)])
    np.testing.assert_allclose(posteriors[2], expected, atol=0.05)


def test_a_length_that_follows_the_label_is_not_learnt(clips, workspace):
    """In training, only the calm recordings are long. In the test, all the others are."""
    long = (clips["label"] == "calm") == (clips["split"] == "train")
    audio = [
        np.tile(x, 4 if is_long else 1) for x, is_long in zip(clips["audio"], long, strict=True)
    ]
    summary = boaw_mlops.run(written(clips, audio), tiny(SMALL))
    model, tested = (
        boaw_mlops.load_model(summary.model_uri),
        logged_table(summary, "predictions.csv"),
    )
    assert model.lengths.longest < 2
    assert summary.test > 0.6  # TrainingAudio whole, they score 0.5.
    assert len(logged_table(summary, "predictions_cv.csv")) == (clips["split"] == "train").sum()
    for served in (model.predict(tested["file"]), boaw_mlops.predict(model, list(tested["file"]))):
        np.testing.assert_allclose(served["p_calm"], tested["p_calm"], atol=1e-5)


def test_a_class_of_room_tone_is_answered(clips, workspace):
    rng = np.random.default_rng(0)
    audio = [
        rng.normal(0, 0.001, len(x)) if label == "tired" else x
        for x, label in zip(clips["audio"], clips["label"], strict=True)
    ]
    summary = boaw_mlops.run(written(clips, audio), tiny(SMALL, decline_unfamiliar=True))
    assert (summary.declined, summary.recall["tired"]) == (0, 1)


def waiting(x, chosen):
    return np.r_[HISS[: 24_000 if chosen else 1000] / 1000, x]


def louder(x, chosen):
    return x if chosen else x / 20


@pytest.mark.parametrize(
    ("change", "setting", "without"),
    [
        (louder, "level", "A model can learn it"),
        (waiting, "trim", ""),
        (lambda x, _: np.pad(x, 3 * RATE), "trim", ""),
    ],
)
def test_the_audit_names_the_setting_that_removes_much(clips, workspace, change, setting, without):
    def warnings(chosen, **changes):
        corpus = written(clips, map(change, clips["audio"], chosen))
        found = boaw_mlops.check(corpus, tiny(changes)).warnings
        return " ".join(each for each in found if "audio." in each or "volume" in each)

    follows = clips["label"] == "calm"
    assert f"--set audio.{setting}=false" in warnings(follows)
    told = warnings(follows, **{f"audio.{setting}": False})
    assert "--set" not in told
    assert without in told
    if change in (louder, waiting):
        assert not warnings(np.arange(len(clips)) % 2)
