"""`boaw export`: a folder that works elsewhere, with a true card that names nobody."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.corpus.audio import decode
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.tracking.run_tree import lent_audio
from tests.frontends.whispers import write_whisper
from tests.serving.client import Client, assert_same
from tests.support import BIN, free_port, read_rows, server, tiny, working_in
from tests.tracking.projects import unpack

STORED = Path(__file__).parents[1] / "model/format-1"
ALONE = {"PYTHONPATH": ""}


@pytest.fixture(scope="module")
def exported(finished, tmp_path_factory):
    with working_in(finished.folder):
        return boaw_mlops.export("models:/tiny@champion", tmp_path_factory.mktemp("export")).parent


def section(folder, heading):
    return (folder / "README.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def run_card(folder, clip, capsys):
    """Run the card's three lines as they stand, and give the cells of the row that they print."""
    lines = re.search(r"```python\n(.*?)```", section(folder, "Run it"), re.DOTALL)[1]
    assert len(lines.splitlines()) == 3
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)  # This also undoes what MLflow adds to the path.
        recording = Path(shutil.copy(clip, "recording.wav"))
        exec(lines, {})
        recording.unlink()
    return capsys.readouterr().out.splitlines()[-1].split()[1:]


def contents(folder):
    own = (file for file in folder.rglob("*") if "code" not in file.relative_to(folder).parts)
    return b"".join(file.read_bytes() for file in own if file.is_file())


def test_the_cards_lines_give_the_models_answer(exported, finished, manifest, capsys):
    clip = manifest.parent / "audio/s7_tired_0.wav"
    expected = boaw_mlops.load_model(finished.model).predict(clip)
    label, *posteriors, _ = run_card(exported, clip, capsys)
    assert label == expected["label"][0]
    assert list(map(float, posteriors)) == pytest.approx(expected.iloc[0, 1:4].tolist(), abs=1e-5)
    pd.testing.assert_frame_equal(boaw_mlops.load_model(exported).predict(clip), expected)


def test_the_card_has_the_runs_data_and_scores(exported, finished):
    summary = finished.summary
    assert "calm, excited, tired" in section(exported, "What it predicts")
    assert re.search(r"all +54 \(6\) +18 \(2\)", section(exported, "Training data"))
    scores = f"| model | {100 * summary.cv:.1f} | {100 * summary.test:.1f} |"
    assert scores in section(exported, "Scores")
    assert "&#" not in (exported / "README.md").read_text()
    assert "speakers whom training did not hear" in section(exported, "Scores")
    robustness = re.findall(r"\| ([\d.]+) \| [+-]", section(exported, "Robustness"))
    assert robustness == [f"{100 * score:.1f}" for score in summary.robustness.values()]


def test_a_card_does_not_take_files_for_unheard_speakers(manifest, workspace):
    rows = pd.read_csv(manifest)[["file", "label"]][::3]
    data = {"data.pattern": "{speaker}", "data.audio_root": manifest.parent}
    summary = boaw_mlops.run(rows, tiny({"streams.boaw": False}, data, folds=2))
    scores = section(boaw_mlops.export(summary.model_uri, workspace / "out").parent, "Scores")
    assert "did not hear" not in scores
    assert "the corpus does not show that other people" in scores


def test_it_names_no_path_file_or_speaker(exported, finished, manifest, tmp_path_factory):
    files = [Path(row["file"]).stem for row in read_rows(manifest)]
    private = [str(tmp_path_factory.getbasetemp()), str(Path.home()), "manifest", *files]
    assert [text for text in private if text.encode() in contents(exported)] == []
    assert not re.search(r"\bs\d\b", (exported / "README.md").read_text())


def test_who_was_in_training_is_told_only_on_request(exported, finished, tmp_path):
    record = "training_audio.json"
    assert record not in {file.name for file in exported.rglob("*")}
    assert record not in section(exported, "Licence notes")
    with working_in(finished.folder):
        asked = boaw_mlops.export(exported, tmp_path, training_audio=True).parent
    assert lent_audio(str(asked)) == lent_audio(str(finished.model))
    assert record in section(asked, "Licence notes")


def test_a_lender_that_cannot_tell_what_it_heard_is_refused(exported, manifest, workspace):
    lender = shutil.copytree(
        exported, "lender", ignore=shutil.ignore_patterns("training_*", "code")
    )
    with pytest.raises(InputError, match="--training-audio"):
        boaw_mlops.run(manifest, tiny(codebook=lender))
    Path(lender, "training_audio.json").write_text("{}")
    assert not lent_audio(lender).samples


def test_the_card_names_the_python_of_its_requirements(exported):
    assert "Python {}.{}".format(*sys.version_info) in section(exported, "Run it")


def test_a_run_of_010_has_scores_but_no_robustness(tmp_path):
    with working_in(unpack(tmp_path), tmp_path / "cache"):
        folder = boaw_mlops.export("models:/moods/1", tmp_path / "export").parent
    assert "| model | 75.0 | 100.0 |" in section(folder, "Scores")
    assert "1 warning," in section(folder, "Scores")
    assert section(folder, "Robustness").strip() == "Not measured."
    assert not re.search(rb"/srv/speech|\bs3\b", contents(folder))
    assert "timeline" in (folder / "MLmodel").read_text()


@pytest.mark.usefixtures("workspace")
def test_the_paths_of_feature_tables_and_encoders_stay_behind(capsys):
    model = boaw_mlops.load_model(STORED / "encoder")
    ((stream, encoder),) = model.frontends.items()
    frontends = {
        stream: encoder.model_copy(update={"model": "private/encoder"}),
        "one": FeatureTable(path="/private/a.csv", columns=("a", "b")),
        "two": FeatureTable(path="/private/b.csv", columns=("a", "b", "c"), frames=True),
    }
    changes = {"frontends": frontends, "widths": model.widths | {"one": 2, "two": 3}}
    boaw_mlops.save_model(model.model_copy(update=changes), "saved", standalone=False)
    folder = boaw_mlops.export("saved", "export").parent.absolute()
    assert b"private" in contents(Path("saved"))
    assert b"private" not in contents(folder)
    assert section(folder, "Scores").strip() == "Not known."
    clip = STORED / "clip.flac"
    assert run_card(folder, clip, capsys)[0] == model.predict(clip)["label"][0]
    with pytest.raises(InputError, match="no table has for a timeline's pieces"):
        boaw_mlops.predict(folder, clip, timeline=True)


def test_the_folder_may_lie_in_the_home_folder(workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    assert boaw_mlops.export(STORED / "regression", "~/export").samefile("export/README.md")


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_a_place_that_is_taken_is_left_alone(finished, workspace, target):
    Path("notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is not empty"):
        boaw_mlops.export(finished.model, target)
    assert [file.read_text() for file in workspace.iterdir()] == ["mine"]


def test_a_failed_export_can_be_repeated(finished, workspace, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("boaw_mlops.tracking.flavor.write_model", full_disk)
    with pytest.raises(OSError, match="No space"):
        boaw_mlops.export(finished.model, "export")
    assert not list(Path("export").iterdir())


def test_a_folder_is_scored_without_a_store(exported, finished, manifest, workspace):
    result = boaw_mlops.evaluate(exported, manifest)
    assert (result.score, result.run_id) == (pytest.approx(finished.summary.test), None)
    assert any("cannot be left out" in warning for warning in result.warnings)
    assert boaw_mlops.evaluate(exported, manifest, split="all").utterances == 72
    informed = boaw_mlops.evaluate(finished.model, manifest, split="all")
    assert informed.utterances == 18
    assert not any("cannot be left out" in warning for warning in informed.warnings)
    assert not list(workspace.iterdir())


def test_a_full_install_runs_no_code_of_the_folder(exported, manifest, workspace):
    folder = shutil.copytree(exported, "model", ignore=shutil.ignore_patterns("code"))
    assert len(boaw_mlops.predict(folder, manifest.parent / "audio/s7_tired_0.wav")) == 1


def test_the_commands_of_an_export_import_nothing_that_it_lacks():
    program = "import sys, boaw_mlops.cli; from boaw_mlops import enrol, evaluate, predict, serve"
    loaded = subprocess.check_output([sys.executable, "-c", f"{program}; print(*sys.modules)"])
    lacking = b"mlflow optuna matplotlib sklearn numba jinja2 sqlalchemy huggingface_hub librosa"
    assert not set(loaded.split()) & set(lacking.split())


@pytest.mark.slow
def test_pip_installs_the_folder_alone_and_it_gives_the_same_answers(manifest, workspace):
    changes = {"streams.pretrained.frontend.model": str(write_whisper(workspace / "whisper"))}
    changes |= {"augmentation.copies": 0, "robustness_clips": 0, "folds": 2}
    summary = boaw_mlops.run(manifest, boaw_mlops.load_settings("pretrained", changes=changes))
    folder = boaw_mlops.export(summary.model_uri, workspace / "export").parent
    before, clips = set(folder.rglob("*")), sorted(manifest.parent.glob("audio/s7_*"))
    expected = boaw_mlops.predict(summary.model_uri, *clips).drop(columns="file")

    venv.create(workspace / "env")
    programs = workspace / "env" / BIN.name
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", folder], check=True)
    installed = subprocess.check_output([*pip, "list"], text=True)
    assert not re.findall(r"mlflow|optuna|matplotlib|scikit|numba|pyarrow", installed)
    assert set(folder.rglob("*")) == before

    def boaw(*arguments):
        command = [programs / "boaw", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | ALONE)

    printed = pd.read_csv(io.StringIO(boaw("predict", folder, *clips).stdout))
    assert_same(printed.drop(columns="file"), expected)
    assert boaw("enrol", folder, *clips).stdout == f"{boaw_mlops.enrol(folder, *clips)}\n"
    score = json.loads(boaw("evaluate", folder, manifest, "--json").stdout)["score"]
    assert score == pytest.approx(summary.test)
    assert "pip install mlflow" in boaw("predict", summary.model_uri, clips[0]).stderr
    assert "No such command" in boaw("run", manifest).stderr
    command = [programs / "boaw", "serve", folder, "--port", port := free_port()]
    with server(command, port, workspace / "server.log", env=ALONE):
        audio = [clip.read_bytes() for clip in clips]
        assert_same(Client(port).predict(audio), expected)
        assert len(Client(port).stream([decode(clips[0]).tobytes()], "rate=16000&encoding=f32le"))
        assert "pip install pyarrow" in Client(port).refusal(audio, "parquet")
