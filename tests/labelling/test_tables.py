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
from boaw_mlops.labelling.embedding import SENTENCES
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
    Path("m.csv").write_text(
        f"file,start,end,side\n{first},0.4,0.8,1\n{second},,,1\n{first},0,0.5,1\n"
    )
    encoder = {"streams.pretrained.frontend.model": str(write_whisper(Path("whisper")))}
    settings = boaw_mlops.load_settings(
        "pretrained", changes=encoder | {"data.channel_column": "side"}
    )
    for _ in range(2):  # Its own table may be replaced.
        table = boaw_mlops.embed("m.csv", settings, output=output)
    rows = FeatureTable(path=output).rows_for(list_audio("m.csv", settings.data))
    np.testing.assert_array_equal(np.vstack(rows), table.loc[:, "channel":].iloc[:, 1:])
    (piece,) = settings.audio.pieces(decode(second), SENTENCES)
    block = settings.streams["pretrained"].frontend.extract(piece.samples)[3]
    np.testing.assert_allclose(table.filter(like="pretrained_3_").iloc[1], block, atol=1e-6)
    with pytest.raises(InputError, match="no table of vectors"):
        boaw_mlops.embed(recordings, settings, output="m.csv")
