"""Audio as it arrives: degraded copies, the table of conditions, and what is declined."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import recall_score

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.model.screening import Familiarity
from boaw_mlops.poolers import BoawStream
from boaw_mlops.tracking.connection import connect, download
from boaw_mlops.tracking.flavor import load_pyfunc
from boaw_mlops.waveform.degradations import Condition, Degradation
from tests.serving.client import InProcess
from tests.support import BOAW_ONLY, ROBUST, logged_table, read_rows, rewrite, tiny, working_in

CONDITIONS = ["clean", "quiet", "pauses", "phone", "noise", "room", "long"]
HISS = np.random.default_rng(0).normal(size=16_000).astype(np.float32)


def rows_of(manifest, split):
    return [row for row in read_rows(manifest) if row["split"] == split]


def test_pauses_and_gain_do_not_decide_the_answer(finished, manifest):
    model = boaw_mlops.load_model(finished.model)
    clips = [decode(manifest.parent / row["file"]) for row in rows_of(manifest, "test")]
    changed = [[x / 10 for x in clips], [np.r_[HISS / 500, x, HISS / 500] for x in clips]]
    plain, quiet, padded = (model.predict(x, sample_rate=16_000) for x in (clips, *changed))
    pd.testing.assert_frame_equal(quiet, plain, atol=0.01)
    assert (padded["label"] == plain["label"]).mean() > 0.9


def test_the_table_is_the_served_models_score_and_is_shown_everywhere(finished, manifest):
    model, summary = boaw_mlops.load_model(finished.model), finished.summary
    rows = rows_of(manifest, "test")
    clips = [decode(manifest.parent / row["file"]) for row in rows]
    assert list(json.loads(summary.to_json())["robustness"]) == CONDITIONS
    assert summary.robustness["clean"] == summary.test
    for name in ("phone", "noise", "room"):
        heard = [Condition(name=name).apply(x, samples_digest(x)) for x in clips]
        labels = model.predict(heard, sample_rate=16_000)["label"]
        assert summary.robustness[name] == pytest.approx(
            np.mean(labels == [r["label"] for r in rows])
        )
    with working_in(finished.folder), connect() as client:
        logged = client.get_run(summary.run_id).data
        table = logged_table(summary, "tables/robustness.csv")
    assert list(table["score"]) == pytest.approx(list(summary.robustness.values()))
    assert logged.metrics["robustness.noise_uar"] == summary.robustness["noise"]
    assert "simulated" in logged.tags["mlflow.note.content"]


def test_nothing_made_from_held_out_audio_reaches_what_is_fitted(manifest, workspace, monkeypatch):
    """Every version of a speaker's audio is replaced by a tone that names the speaker."""
    speaker_of = {u.digest: int(u.speaker[1:]) for u in boaw_mlops.check(manifest).utterances}

    def tone(_, samples, audio):
        return np.sin(np.arange(4000) * (1 + speaker_of[audio]) / 4, dtype=np.float32)

    def no_test_labels(rows):  # So that the conditions are rows of the folds, too.
        return [row | {"label": "?"} if row["split"] == "test" else row for row in rows]

    monkeypatch.setattr(Degradation, "apply", tone)
    seen = {"frames": [], "scaler": [], "gate": []}
    fit_words, fit_scaler, fit_gate = BoawStream.fit, Scaler.fit, Familiarity.fit

    def words(stream, fitting):
        seen["frames"].append([fitting.frames[row] for row in fitting.rows])
        return fit_words(stream, fitting)

    def scaler(vectors, clip):
        seen["scaler"] += [vectors] * (vectors.shape[1] == 1836)
        return fit_scaler(vectors, clip)

    monkeypatch.setattr(BoawStream, "fit", words)
    monkeypatch.setattr(Scaler, "fit", scaler)
    monkeypatch.setattr(Familiarity, "fit", lambda x, y: seen["gate"].append(x) or fit_gate(x, y))
    settings = tiny(ROBUST, {"augmentation.copies": 2, "streams.boaw.members": 1}, folds=6)
    settings = settings.model_copy(update={"pieces": False})  # So that rows can be counted.
    summary = boaw_mlops.run(rewrite(manifest, workspace / "m.csv", no_test_labels), settings)
    assert list(summary.robustness) == CONDITIONS
    assert summary.robustness["clean"] == pytest.approx(summary.cv)

    for part, stream in (("frames", "boaw"), ("scaler", "functionals"), ("gate", "functionals")):
        frontend, marks = settings.streams[stream].frontend, {}
        for audio, speaker in speaker_of.items():
            marks[frontend.extract(settings.audio.apply(tone(0, 0, audio))).tobytes()] = speaker
        sources = set()
        for fitted in seen[part]:
            made = [marks[row.tobytes()] for row in fitted if row.tobytes() in marks]
            sources.add(frozenset(made))
            if part != "gate":  # Each speaker's 9 originals, their copies, and no condition.
                assert (len(made), len(fitted)) == (18 * len(set(made)), 27 * len(set(made)))
        everyone = frozenset(range(6))
        assert sources == {everyone, *(everyone - {speaker} for speaker in everyone)}, part
    assert len(logged_table(summary, "predictions_cv.csv")) == 54


def test_silence_and_noise_are_declined_and_count_as_wrong(finished, manifest, workspace):
    model, rows = boaw_mlops.load_model(finished.model), rows_of(manifest, "test")
    sounds = [0 * HISS, HISS / 1000, HISS / 10, decode(manifest.parent / rows[0]["file"])]
    answers = model.predict(sounds, sample_rate=16_000)
    assert list(answers["status"]) == ["silent", "silent", "unfamiliar", "ok"]
    assert list(answers["label"][:3]) == ["", "", ""]
    assert answers.filter(like="p_")[:3].isna().all(axis=None)

    soundfile.write(workspace / "silent.wav", sounds[0], 16_000)
    silent = rows[0] | {"file": str(workspace / "silent.wav")}  # Of the first class.
    data = rewrite(manifest, workspace / "m.csv", lambda rows: [*rows, silent])
    summary = boaw_mlops.run(data, tiny(BOAW_ONLY))
    logged = logged_table(summary, "predictions.csv")
    expected = recall_score(
        logged["true"], logged["label"], labels=model.head.task.classes, average="macro"
    )
    assert logged[["label", "p_calm", "status"]].iloc[-1].tolist() == ["", "", "silent"]
    assert (summary.declined, summary.test) == (1, pytest.approx(expected))
    evaluation = boaw_mlops.evaluate(summary.model_uri, data)
    assert (evaluation.declined, evaluation.score) == (1, pytest.approx(expected))
    table = pd.DataFrame({"audio": [(manifest.parent / f).read_bytes() for f in logged["file"]]})
    with connect():
        pyfunc = load_pyfunc(download(summary.model_uri, workspace / "model"))
        options = {"targets": "true", "model_type": "classifier", "evaluators": "boaw"}
        result = mlflow.models.evaluate(pyfunc, table.assign(true=logged["true"]), **options)
        stored = mlflow.models.evaluate(data=logged, predictions="label", **options)
    for each in (result.metrics, stored.metrics):
        assert (each["declined"], each["uar"]) == (1, pytest.approx(expected))


def test_a_declined_value_is_null_and_own_sounds_make_another_model(manifest, workspace):
    def numbered(rows):
        rows = [r | {"label": ["tired", "calm", "excited"].index(r["label"])} for r in rows]
        return [*rows, rows[-1] | {"file": str(workspace / "silent.wav")}]

    def run(**changes):
        wanted = {"augmentation.copies": 1, "augmentation.noise": "noise", **changes}
        return boaw_mlops.run(data, tiny(BOAW_ONLY, wanted, task="regression"))

    soundfile.write(workspace / "silent.wav", 0 * HISS, 16_000)
    data = rewrite(manifest, workspace / "m.csv", numbered)
    with pytest.raises(InputError, match="folder of audio files"):
        run()
    (workspace / "noise").mkdir()
    (workspace / "noise/fan.wav").write_text("no audio")
    with pytest.raises(InputError, match=r"fan\.wav"):
        run()
    models = []
    for sound in (HISS, np.cumsum(HISS) / 100):
        soundfile.write(workspace / "noise/fan.wav", sound / 10, 16_000)
        models.append(digest(boaw_mlops.load_model((summary := run()).model_uri)))
    assert models[0] != models[1]
    assert summary.declined == 1
    server = InProcess(model=load_pyfunc(download(summary.model_uri, workspace / "model")))
    clip = (manifest.parent / "audio/s7_calm_0.wav").read_bytes()
    declined, answered = server.send([to_wav(0 * HISS), clip]).json()["predictions"]
    assert declined == {"value": None, "status": "silent"}
    assert answered["value"] in (0, 1, 2)


@pytest.mark.parametrize("preset", ["paper", "xvector"])
def test_the_papers_systems_hear_audio_as_it_was_recorded(preset):
    settings = boaw_mlops.load_settings(preset)
    assert (settings.audio.trim, settings.audio.level, settings.augmentation.copies) == (0, 0, 0)
