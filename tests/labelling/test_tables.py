"""`boaw suggest` and `boaw embed`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.cli import app
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.labelling.embedding import SENTENCES
from boaw_mlops.poolers import Summary
from tests.frontends.whispers import write_whisper
from tests.support import tiny


def test_suggestions_are_new_clips_and_the_most_doubtful_is_among_them(recordings, truth):
    halves = [decode(recordings / f"s0_{label}_0.wav") for label in ("excited", "tired")]
    (recordings / "both.wav").write_bytes(to_wav(np.concatenate(halves)))
    labels = [label if name[-5] != "2" else "" for name, label in truth.items()]
    table = pd.DataFrame({"file": [*truth, "both.wav"], "label": [*labels, ""]})
    table.to_csv(recordings / "partly.csv", index=False)
    command = ["suggest", "recordings/partly.csv", "--count", "3", "--preset", "quick"]
    found = pd.read_csv(io.StringIO(CliRunner().invoke(app, command).stdout))
    assert list(found) == ["file", "label", "picked"]
    assert found["label"].isna().all()
    assert set(found["picked"]) == {"model"}
    assert "both.wav" in set(found["file"])
    everything = boaw_mlops.suggest(recordings / "partly.csv", tiny(), count=100)
    assert list(everything["file"][:3]) == list(found["file"])
    assert sorted(everything["file"]) == sorted(table.query("label == ''")["file"])


def test_without_labels_the_suggestions_are_random_and_with_all_there_are_none(recordings, truth):
    assert set(boaw_mlops.suggest(recordings, tiny(), count=6)["picked"]) == {"random"}
    table = pd.DataFrame({"file": [recordings / name for name in truth], "label": truth.values()})
    with pytest.raises(InputError, match="Every row has a label"):
        boaw_mlops.suggest(table, tiny())


@pytest.mark.parametrize("output", ["vectors.parquet", "vectors.csv"])
def test_the_table_front_end_reads_an_encoders_vectors_back(recordings, truth, output):
    first, second = (f"recordings/{name}" for name in list(truth)[:2])
    Path("m.csv").write_text(f"file,start,end\n{first},0.4,0.8\n{second},,\n{first},0,0.5\n")
    encoder = {"streams.pretrained.frontend.model": str(write_whisper(Path("whisper")))}
    settings = boaw_mlops.load_settings("pretrained", changes=encoder)
    for _ in range(2):  # Its own table may be replaced.
        table = boaw_mlops.embed("m.csv", settings, output=output)
    rows = FeatureTable(path=output).rows_for(list_audio("m.csv", settings.data))
    np.testing.assert_array_equal(np.vstack(rows), table.iloc[:, 3:])
    (piece,) = settings.audio.pieces(decode(second), SENTENCES)
    block = settings.streams["pretrained"].frontend.extract(piece.samples)[3]
    np.testing.assert_allclose(table.filter(like="pretrained_3_").iloc[1], block, atol=1e-6)
    with pytest.raises(InputError, match="no table of vectors"):
        boaw_mlops.embed(recordings, settings, output="m.csv")


def test_a_models_vectors_are_those_that_its_members_get(recordings, truth, finished):
    model, file = boaw_mlops.load_model(finished.model), recordings / min(truth)
    vector = boaw_mlops.embed(file, model=finished.model).iloc[:, 1:].to_numpy()
    members = [pair for pair in model.members() if isinstance(pair[1].pooler, Summary)]
    stream, member = (members or model.members())[0]
    (piece,) = model.preparation.pieces(decode(file), model.lengths)
    frames = Frames.of([model.frontends[stream].extract(piece.samples)])
    np.testing.assert_allclose(vector, member.pooler.pool(frames), rtol=1e-5, atol=1e-5)
