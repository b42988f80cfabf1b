"""What a release stored must open in every later release. Never regenerate these files.

`format-1` is from release 0.1.0, and `format-2` from 0.2.0.
The clip, and all that the samples were trained on, come from `boaw_mlops.corpus.synthetic`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.audio import decode
from boaw_mlops.corpus.audit.training_audio import TrainingAudio
from boaw_mlops.poolers import BoawStream, CodebookSet
from boaw_mlops.tracking.flavor import load_pyfunc
from boaw_mlops.tracking.run_tree import lent_audio
from boaw_mlops.training.summary import JobSummary

STORED = Path(__file__).parent / "format-1"
SECOND = STORED.with_name("format-2")


def waveforms():
    samples = decode(STORED / "clip.flac")
    return [gain * samples[start:] for gain, start in [(1, 0), (0.5, 800), (0.2, 2400)]]


def assert_answers(model, name, speakers=(), folder=STORED):
    expected = pd.read_csv(folder / f"{name}.csv")
    answers = model.predict(waveforms(), speakers, sample_rate=16_000)
    pd.testing.assert_frame_equal(answers, expected, atol=1e-3)


def test_a_speaker_scaled_fusion_of_boaw_fisher_and_functionals():
    model = boaw_mlops.load_model(STORED / "classifier")
    assert {member.pooler.kind for _, member in model.members()} == {"boaw", "fisher", "summary"}
    assert_answers(model, "classifier", ["a", "a", "b"])


def test_mlflow_finds_its_loader():
    request = pd.DataFrame({"audio": [(STORED / "clip.flac").read_bytes()]})
    answer = load_pyfunc(STORED / "classifier").predict(request).filter(like="p_")
    alone = boaw_mlops.load_model(STORED / "classifier").predict(STORED / "clip.flac")
    np.testing.assert_allclose(answer, alone.filter(like="p_"))


def test_a_regression_on_xvectors_and_a_bundled_encoder():
    pytest.importorskip("torch")
    model = boaw_mlops.load_model(STORED / "neural")
    assert {frontend.kind for frontend in model.frontends.values()} == {"mfcc", "pretrained"}
    assert_answers(model, "neural")


def test_a_regression_on_boaw():
    assert_answers(boaw_mlops.load_model(STORED / "regression"), "regression")


def test_a_classifier_on_the_layers_of_an_encoder():
    assert_answers(boaw_mlops.load_model(STORED / "encoder"), "encoder")


def test_codebooks():
    codebooks = CodebookSet.load(STORED / "codebooks")
    assert BoawStream(N=[16, 64], members=2).borrowing(codebooks, "key").N == (16,)
    assert codebooks.seeds[1][0].codebooks[0].shape == (8, 13)


def test_codebooks_of_the_second_release_and_a_fusion_that_borrowed_them():
    codebooks, model = (
        CodebookSet.load(SECOND / "codebooks"),
        boaw_mlops.load_model(SECOND / "fisher"),
    )
    assert BoawStream(N=[16, 64], members=1).borrowing(codebooks, "key").N == (16,)
    assert len(lent_audio(str(SECOND / "codebooks")).samples) == 24
    bag, fisher = (member.pooler for _, member in model.members())
    assert (bag.kind, fisher.kind) == ("boaw", "fisher")
    np.testing.assert_array_equal(bag.codebooks, codebooks.seeds[0][0].codebooks)
    assert_answers(model, "fisher", folder=SECOND)


def test_xvectors_of_the_second_release():
    pytest.importorskip("torch")
    assert_answers(boaw_mlops.load_model(SECOND / "xvector"), "xvector", folder=SECOND)


def test_the_artifacts_that_later_commands_read_from_a_run():
    def read(kind, name):
        return kind.model_validate_json((STORED / "run" / name).read_bytes())

    assert read(Settings, "settings.json").speaker_scaling
    assert set(read(JobSummary, "summary.json").streams) == {"boaw", "functionals", "fisher"}
    assert len(read(TrainingAudio, "training_audio.json").samples) == 18


def test_a_newer_format_is_named(tmp_path):
    file = shutil.copytree(STORED / "classifier", tmp_path / "model") / "data" / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 4}))
    with pytest.raises(boaw_mlops.InputError, match=r"format 4.*Upgrade"):
        boaw_mlops.load_model(tmp_path / "model")
