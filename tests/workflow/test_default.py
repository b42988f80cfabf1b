"""The default preset, with a small encoder of random weights in place of Whisper's."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.tracking.connection import connect, download
from boaw_mlops.training.summary import JobSummary
from tests.frontends.whispers import write_whisper
from tests.support import TINY, logged_table

SPARING = {"augmentation.copies": 0, "robustness_clips": 0}
WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
from boaw_mlops.cli import main
main()
"""


def boaw(*arguments, without):
    command = [sys.executable, "-c", WITHOUT, without, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def settings(folder, preset="default", **stream):
    changes = {f"streams.pretrained.{key}": value for key, value in stream.items()}
    changes["streams.pretrained.frontend.model"] = str(write_whisper(folder))
    return boaw_mlops.load_settings(preset, changes=changes | SPARING | {"folds": 2})


def test_it_trains_without_torch_and_searches_the_blocks(manifest, workspace):
    """The file is one that was written for the streams of 0.1.0."""
    lines = [f"{key} = {json.dumps(value)}" for key, value in TINY.items()]
    (workspace / "old.toml").write_text("\n".join(["folds = 2", *lines]))
    encoder = f"streams.pretrained.frontend.model={write_whisper(workspace / 'whisper')}"
    options = (
        "--config",
        "old.toml",
        "--set",
        encoder,
        "--set",
        "streams.pretrained.C=0.1",
        "--json",
    )
    printed = boaw("run", manifest, *options, without="torch transformers")
    summary = JobSummary.model_validate_json(printed)
    assert list(summary.streams) == ["pretrained", "boaw", "functionals", "bags"]
    assert summary.streams["boaw"].params["N"] in TINY["streams.boaw.N"]
    tried = logged_table(summary, "tables/search_pretrained.csv")
    assert set(tried["blocks"]) == {"1-3", "1-4", "2-4"}


def test_a_model_carries_its_chosen_blocks_and_no_more(manifest, workspace):
    chosen = settings(workspace / "whisper", "pretrained", blocks="2-3", C=0.1)
    summary = boaw_mlops.run(manifest, chosen)
    folder = download(summary.model_uri, workspace / "model")
    shutil.rmtree(workspace / "whisper")
    model = boaw_mlops.load_model(folder)
    kinds = [(member.pooler.row, type(member.svm).__name__) for _, member in model.members()]
    assert kinds == [(2, "Svm"), (2, "Ridge"), (3, "Svm"), (3, "Ridge")]
    assert not any("layers.3" in name for name in model.frontends["pretrained"].bundle.weights)
    pins = (folder / "requirements.txt").read_text()
    assert "onnxruntime==" in pins
    assert "ml-dtypes==" in pins
    assert "torch" not in pins
    with connect() as client:
        members = client.search_runs(["1"], "tags.`boaw.kind` = 'member'")
    assert sorted(run.data.params["layer"] for run in members) == ["2", "2", "3", "3"]

    evaluated = logged_table(summary, "predictions.csv")
    clips = [manifest.parent / file for file in evaluated["file"][::-5]]
    printed = boaw("predict", folder, *clips, without="torch huggingface_hub safetensors")
    served = pd.read_csv(io.StringIO(printed))
    np.testing.assert_allclose(served["p_calm"], evaluated["p_calm"][::-5], atol=1e-6)


def test_each_member_of_the_bags_is_logged_with_its_codebook_and_served(manifest, workspace):
    chosen = settings(workspace / "whisper")
    bags = chosen.streams["bags"].model_copy(update={"members": 5})
    streams = {"bags": bags}
    summary = boaw_mlops.run(manifest, chosen.model_copy(update={"streams": streams}))
    shutil.rmtree(workspace / "whisper")
    model = boaw_mlops.load_model(summary.model_uri)
    members = [member for stream, member in model.members() if stream == "bags"]
    assert [member.pooler.scaler.part for member in members] == [(n % 3, 3) for n in range(5)]
    assert len({member.pooler.words.tobytes() for member in members}) == 5
    with connect() as client:
        runs = client.search_runs(
            ["1"], "tags.`boaw.kind` = 'member' and tags.`boaw.stream` = 'bags'"
        )
        logged = [{file.path for file in client.list_artifacts(run.info.run_id)} for run in runs]
    assert logged == [{"model", "codebook.txt"}] * 5
    evaluated = logged_table(summary, "predictions.csv")
    served = model.predict([manifest.parent / file for file in evaluated["file"]])
    np.testing.assert_allclose(served["p_calm"], evaluated["p_calm"], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "model"),
    [
        ({"streams.pretrained.frontend.model": "mine"}, "mine"),
        ({"streams.bags.frontend.model": "other"}, "other"),
        ({"streams.pretrained": False}, None),
        ({"streams.pretrained": {"encoder": "boaw"}}, None),
    ],
)
def test_the_bags_follow_the_encoder_of_the_summaries(changes, model):
    bags = boaw_mlops.load_settings(changes=changes).streams.get("bags")
    assert (bags and (bags.frontend.model, bags.frontend.precision)) == (model and (model, "int8"))


def test_speaker_scaling_may_choose_other_blocks(manifest, workspace, monkeypatch):
    def by_scaling(evaluator):
        scaled = evaluator.problem.min_speaker_utterances
        return [{"C": 0.1, "blocks": "1-2" if scaled else "4-4"}], []

    monkeypatch.setattr("boaw_mlops.training.tuning._points", by_scaling)
    chosen = settings(workspace / "whisper", "pretrained", blocks=["1-2", "4-4"], C=0.1)
    summary = boaw_mlops.run(manifest, chosen.model_copy(update={"speaker_scaling": True}))
    model = boaw_mlops.load_model(summary.model_uri)
    assert [member.pooler.row for _, member in model.members()] == [4, 4, 1, 1, 2, 2]
    assert model.frontends["pretrained"].last_layer == 4


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ({"blocks": "4-2"}, "lower block first"),
        ({"blocks": "early"}, "streams.pretrained.blocks"),
        ({"blocks": "3-7"}, "no layer 7. Choose one from 0 to 6"),
        ({"blocks": "1-2", "frontend.layer": 2}, "without a layer"),
    ],
)
def test_blocks_that_cannot_be_had_are_named(manifest, workspace, stream, message):
    with pytest.raises(InputError, match=message):
        boaw_mlops.run(manifest, settings(workspace / "whisper", **stream))


def test_a_layers_frames_leave_no_blocks_to_search(tmp_path):
    stream = settings(tmp_path, **{"frontend.layer": 2}).streams["pretrained"].pinned()
    assert (stream.blocks, stream.frontend.n_blocks) == (None, 2)
