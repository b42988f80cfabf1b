"""`evaluate`, `compare` and `promote`, on one store with three trained models."""

import html
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, recall_score
from typer.testing import CliRunner

import boaw_mlops
from boaw_mlops import BoawError, InputError
from boaw_mlops.cli import app
from boaw_mlops.corpus.synthetic import write_corpus
from boaw_mlops.registry.versions import champion_and_challenger, make_champion
from boaw_mlops.tracking.connection import connect
from tests.support import BOAW_ONLY, logged_table, read_rows, rewrite, tiny, working_in

ONE_POINT = {"streams.boaw.N": 32, "streams.boaw.C": 0.1, "streams.boaw.members": 1}
CUT = {"start": 0, "end": 0.75}
LABELS = ["calm", "excited", "tired"]


def without_splits(rows):
    return [{key: value for key, value in row.items() if key != "split"} for row in rows]


def mislabelled(rows):
    """Teach the wrong labels, and test on the speakers s5 to s7."""
    for row in rows:
        wrong = LABELS[LABELS.index(row["label"]) - 1]
        yield row | ({"split": "test"} if row["speaker"] >= "s5" else {"label": wrong})


def as_numbers(rows):
    return [row | {"label": str(LABELS.index(row["label"]))} for row in rows]


@pytest.fixture(scope="module")
def store(manifest, tmp_path_factory):
    """Version 1 learnt wrong labels. Version 2 is speaker-scaled, with an automatic test split."""
    with working_in(tmp_path_factory.mktemp("comparison")) as folder:

        def train(change, **settings):
            data = rewrite(manifest, folder / f"{change.__name__}.csv", change)
            return boaw_mlops.run(data, tiny(BOAW_ONLY, ONE_POINT, **settings), name="m")

        poor = train(mislabelled)
        good = train(without_splits, speaker_scaling=True, split_seed=1)
        numeric = train(as_numbers, task="regression")
        # Its first speaker is the training corpus's. From there on, random draws differ.
        other = write_corpus(folder / "other", speakers=8, clips=4)
        other.write_text(re.sub(r",s(?=\d)", ",t", other.read_text()))
        with connect() as client:
            yield SimpleNamespace(
                folder=folder, client=client, other=other, poor=poor, good=good, numeric=numeric
            )


def set_aliases(store, **wanted):
    for alias in aliases(store):
        store.client.delete_registered_model_alias("m", alias)
    for alias, number in wanted.items():
        store.client.set_registered_model_alias("m", alias, str(number))


def aliases(store):
    return {k: int(v) for k, v in store.client.get_registered_model("m").aliases.items()}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_a_score_is_logged_once_against_the_version(store):
    set_aliases(store, champion=1)
    result = boaw_mlops.evaluate("models:/m@champion", store.other)
    assert (result.model_uri, result.utterances, result.interval) == ("models:/m/1", 24, None)
    assert [each.speaker for each in result.speakers] == ["t6", "t7"]
    table = logged_table(result, "predictions.csv")
    assert result.score == pytest.approx(balanced_accuracy_score(table.true, table.label))

    version = store.client.get_model_version("m", "1")
    assert sum(result.run_id in text for text in version.tags.values()) == 1
    model = store.client.get_logged_model(version.source.removeprefix("models:/"))
    (linked,) = [m for m in model.metrics if (m.key, m.run_id) == ("eval_uar", result.run_id)]
    assert (linked.value, linked.dataset_name) == (result.score, "other/manifest.csv")

    store.client.update_run(result.run_id, status="KILLED")
    printed = json.loads(command("evaluate", "models:/m/1", store.other, "--json"))
    assert (printed["run_id"], printed["score"]) == (result.run_id, result.score)
    run = store.client.get_run(result.run_id)
    assert (run.info.status, len(run.inputs.dataset_inputs)) == ("FINISHED", 1)

    (left_out,) = [warning for warning in result.warnings if warning.startswith("Left out")]
    assert left_out in html.unescape(run.data.tags["mlflow.note.content"])
    assert any(left_out in text for text in version.tags.values())


def test_training_audio_and_its_speakers_are_left_out(store, manifest):
    result = boaw_mlops.evaluate("models:/m/1", manifest, split="all")
    assert (result.utterances, result.score) == (27, pytest.approx(store.poor.test))
    assert "45 of 72 rows: those that models:/m/1 was trained on" in result.warnings[0]

    result = boaw_mlops.evaluate("models:/m/1", store.other, split="all")
    assert [each.speaker for each in result.speakers] == [f"t{n}" for n in range(1, 8)]
    assert "heard in training ('t0')" in result.warnings[-1]
    assert result.interval.low <= result.score <= result.interval.high

    recut = rewrite(manifest, store.folder / "cut.csv", lambda rows: (r | CUT for r in rows))
    assert boaw_mlops.evaluate("models:/m/1", recut, split="all").utterances == 27

    with pytest.raises(InputError, match=r"(?s)Nothing in .* was trained on"):
        boaw_mlops.evaluate("models:/m/3", store.folder / "as_numbers.csv", split="train")


def test_namesakes_of_training_speakers_are_left_out_if_enough_others_are_left(store):
    """The model learnt from s0 to s4. Here, a run on several tables has logged them."""
    root = store.client.get_run(store.poor.run_id).info.artifact_uri.removeprefix("file://")
    record = Path(root, "training_speakers.json")
    logged = record.read_text()
    table = pd.read_csv(store.other).replace({"t4": "s4"}).drop(columns="split")

    def scored(rows, **settings):
        data = boaw_mlops.DataSettings(audio_root=store.other.parent, **settings)
        result = boaw_mlops.evaluate("models:/m/1", rows, data=data)
        return [each.speaker for each in result.speakers], "".join(result.warnings)

    record.write_text(json.dumps([f"visit1/{name}" for name in json.loads(logged)]))
    try:
        speakers, said = scored(table[48:72])
        assert (speakers, "speakers called 's4'" in said) == (["t5"], True)
        speakers, said = scored(table[48:60])
        assert (speakers, "this score flatters" in said) == (["s4"], True)
        assert scored(table[48:72], independent_speakers=True) == (["s4", "t5"], "")
    finally:
        record.write_text(logged)


def test_people_whom_a_model_may_know_are_no_evidence(store):
    rows = pd.read_csv(store.other).replace({"t4": "s4"}).drop(columns="split")[48:60]
    data = boaw_mlops.DataSettings(audio_root=store.other.parent)
    set_aliases(store, champion=1, challenger=2)
    with pytest.raises(InputError, match=r"12 of 12 rows .* 's4'.* --independent-speakers"):
        boaw_mlops.promote("m", rows, data=data)
    others = data.model_copy(update={"independent_speakers": True})
    compared = boaw_mlops.compare("models:/m/1", "models:/m/2", rows, data=others)
    assert compared.first.utterances == 12
    forced = boaw_mlops.promote("m", rows, data=data, force=True)
    assert (forced.forced, forced.evidence, aliases(store)) == (True, None, {"champion": 2})


def test_speakers_reach_a_speaker_scaled_model(store):
    result = boaw_mlops.evaluate("models:/m/2", store.folder / "without_splits.csv")
    assert result.score == pytest.approx(store.good.test)
    ours, theirs = (logged_table(run, "predictions.csv") for run in (result, store.good))
    assert ours.p_calm.tolist() == pytest.approx(theirs.p_calm.tolist(), abs=1e-5)


def test_regression_is_scored_as_served(store):
    text = command("evaluate", "models:/m/3", store.folder / "as_numbers.csv")
    assert "Spearman" in text
    assert f"{store.numeric.test:.3f}" in text.splitlines()[1]


@pytest.mark.slow
def test_a_model_of_the_users_features_needs_the_other_corpuss_table(store, manifest):
    def table(corpus, name, shift):
        rows = pd.read_csv(corpus)
        codes = (rows.label.map(LABELS.index) + shift) % 3
        noise = np.random.default_rng(0).normal(0, 0.05, (len(rows), 3))
        (pd.get_dummies(codes, prefix="x", dtype=int) + noise).assign(file=rows.file).to_csv(name)
        return name

    frontend = {"kind": "table", "path": table(manifest, "own.csv", 0)}
    changes = {"streams.boaw": False, "streams.functionals.frontend": frontend}
    trained = boaw_mlops.run(manifest, boaw_mlops.load_settings("quick", changes=changes), name="t")
    with pytest.raises(InputError, match="--features"):
        boaw_mlops.evaluate(trained.model_uri, store.other)
    result = boaw_mlops.evaluate(
        trained.model_uri, store.other, features=table(store.other, "shifted.csv", 1)
    )
    assert (trained.test, result.score) == (1, 0)


def test_unknown_labels_are_refused_or_left_out_on_request(store, tmp_path):
    def renamed(rows):
        return [row | {"label": row["label"].replace("tired", "bored")} for row in rows]

    data = rewrite(store.other, tmp_path / "renamed.csv", renamed)
    with pytest.raises(InputError, match=r"does not know the labels 'bored'.*--skip-unknown"):
        boaw_mlops.evaluate("models:/m/1", data)
    result = boaw_mlops.evaluate("models:/m/1", data, skip_unknown=True)
    assert result.utterances == 16
    assert "No scored row is 'tired'" in result.warnings[-1]


@pytest.mark.parametrize(
    ("model", "split", "message"),
    [
        ("some/folder", None, "neither a folder nor a URI"),
        ("models:/m", None, "not a registered model version"),
        ("models:/m/9", None, "Cannot find"),
        ("models:/m@nobody", None, "Cannot find"),
        ("models:/m/1", "dev", "no labelled dev rows"),
        ("models:/m/1", "tset", "no split 'tset'"),
    ],
)
def test_bad_arguments_are_named(store, model, split, message):
    with pytest.raises(InputError, match=message):
        boaw_mlops.evaluate(model, store.other, split=split)


def test_a_version_with_unknown_training_audio_is_refused(store):
    store.client.create_registered_model("by hand")
    store.client.create_model_version("by hand", str(store.folder))
    with pytest.raises(InputError, match="training audio is not known"):
        boaw_mlops.evaluate("models:/by hand/1", store.other)


def everything_in(store):
    with closing(sqlite3.connect(store.folder / "mlflow.db")) as database:
        rows = list(database.iterdump())
    return rows, {file: file.stat().st_mtime_ns for file in (store.folder / "mlruns").rglob("*")}


def test_the_confusion_matrix_shows_declined_rows(store, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(16_000), 16_000)
    silent = {"file": tmp_path / "silent.wav", "label": "tired", "speaker": "t7", "split": "test"}
    data = rewrite(store.other, tmp_path / "some.csv", lambda rows: [*rows, silent])
    result = boaw_mlops.evaluate("models:/m/2", data)
    table = logged_table(result, "predictions.csv")
    expected = confusion_matrix(table.true, table.label, labels=[*LABELS, ""])[:3]
    assert expected[:, 3].tolist() == [0, 0, 1]
    assert result.confusion.table().to_numpy().tolist() == expected.tolist()
    recalls = recall_score(table.true, table.label, labels=LABELS, average=None)

    printed = json.loads(command("evaluate", "models:/m/2", data, "--json"))
    assert printed["recall"] == pytest.approx(dict(zip(LABELS, recalls, strict=True)))
    counts = {"counts": expected[:, :3].tolist(), "declined": [0, 0, 1]}
    assert printed["confusion"] == {"classes": LABELS, **counts}
    tired = ["tired", *map(str, expected[2]), f"{100 * recalls[2]:.1f}"]
    for text in (command("evaluate", "models:/m/2", data), repr(result), str(result)):
        assert tired in map(str.split, text.splitlines())
    assert "models:/m/2 declined 1 of the utterances" in repr(result)
    assert len(repr(result)) < 1000


def test_comparing_changes_nothing_and_agrees_with_promoting(store):
    set_aliases(store, champion=1, challenger=2)
    both = "models:/m@champion", "models:/m@challenger"
    before = everything_in(store)
    result = boaw_mlops.compare(*both, store.other, split="all")
    turned = json.loads(command("compare", *both[::-1], store.other, "--split", "all", "--json"))
    text = command("compare", *both)
    assert everything_in(store) == before

    assert result.better == turned["better"] == "models:/m/2"
    assert result.difference == -turned["difference"] > 0
    assert result.evidence.model_dump() == turned["evidence"]
    assert "models:/m/2 leads, but one speaker cannot show" in text
    assert result.reason in repr(result)

    promotion = boaw_mlops.promote("m", store.other, split="all")
    assert everything_in(store) != before
    assert (result.difference, result.interval) == (promotion.difference, promotion.interval)
    assert result.evidence.p_value == pytest.approx(2 * promotion.evidence.p_value)
    assert dict(result.first) == {k: v for k, v in promotion.champion if k != "run_id"}
    assert "t0" not in [each.speaker for each in result.second.speakers]
    assert "models:/m/2 is now the champion" in repr(promotion)


def test_a_dataframe_is_scored_as_its_manifest(store):
    table = pd.read_csv(store.other).sample(frac=1, random_state=0)
    data = boaw_mlops.DataSettings(audio_root=store.other.parent)
    both = "models:/m/1", "models:/m/2"
    result = boaw_mlops.compare(*both, table, data=data)
    assert result == boaw_mlops.compare(*both, store.other)
    assert boaw_mlops.evaluate(both[0], table, data=data).confusion == result.first.confusion
    with pytest.raises(InputError, match="DataFrame"):
        boaw_mlops.compare(*both, 7)


def test_a_model_ties_with_itself_and_another_task_is_refused(store):
    result = boaw_mlops.compare("models:/m/3", "models:/m/3")
    assert (result.difference, result.better, result.evidence.p_value) == (0, None, 1)
    assert (result.first.recall, result.first.confusion) == ({}, None)
    assert "Spearman" in repr(result)
    with pytest.raises(InputError, match="models:/m/3 does regression, but models:/m/1 has"):
        boaw_mlops.compare("models:/m/3", "models:/m/1")


def test_a_lead_on_one_speaker_promotes_only_by_force(store):
    set_aliases(store, champion=1, challenger=2)
    result = boaw_mlops.promote("m")

    fifth = set(logged_table(store.good, "predictions.csv").speaker)
    new_to_both = fifth & {"s5", "s6", "s7"}
    assert set() < new_to_both < fifth
    for side in (result.champion, result.challenger):
        assert {each.speaker for each in side.speakers} == new_to_both
    assert result.difference > 0
    assert (result.promoted, aliases(store)) == (False, {"champion": 1, "challenger": 2})
    assert "one speaker cannot show" in result.reason

    forced = json.loads(command("promote", "m", "--force", "--json"))
    assert (forced["promoted"], forced["forced"], aliases(store)) == (True, True, {"champion": 2})
    tags = [store.client.get_run(run).data.tags for run in (result.run_id, forced["run_id"])]
    assert [(t["boaw.promoted"], t["boaw.forced"]) for t in tags] == [("false",) * 2, ("true",) * 2]


def test_a_clearly_better_challenger_wins_on_four_speakers_if_they_are_named(store, tmp_path):
    def four(**changes):
        def change(rows):
            return [row | changes for row in without_splits(rows) if row["speaker"] >= "t4"]

        return rewrite(store.other, tmp_path / "four.csv", change)

    set_aliases(store, champion=1, challenger=2)
    result = boaw_mlops.promote("m", four(speaker=""))
    assert (result.promoted, result.evidence.p_value) == (False, None)
    assert re.search("48 rows name no speaker.* cannot tell", result.reason)

    result = boaw_mlops.promote("m", four())
    assert (result.promoted, result.forced, aliases(store)) == (True, False, {"champion": 2})
    assert result.evidence.speakers == 4
    logged = store.client.get_run(result.run_id).data
    assert logged.params == {"champion": "models:/m/1", "challenger": "models:/m/2"}
    assert logged.metrics["difference"] == result.challenger.score - result.champion.score > 0
    assert logged.metrics["p_value"] == result.evidence.p_value <= 0.05
    assert logged.tags["boaw.promoted"] == "true"


def test_the_test_split_is_the_one_that_the_run_scored(store):
    def promoted_on():
        set_aliases(store, champion=1, challenger=2)
        return boaw_mlops.promote("m").challenger.speakers

    before, path = promoted_on(), store.folder / "without_splits.csv"
    original = path.read_bytes()
    try:  # With more speakers, an audit would now choose another split.
        added = [f"{store.other.parent}/{row['file']},calm,new" for row in read_rows(store.other)]
        path.write_bytes(original + "\n".join(added[-9:]).encode())
        assert promoted_on() == before
    finally:
        path.write_bytes(original)


def test_the_test_split_of_a_folder_that_was_named_relatively_is_found(manifest, workspace):
    shutil.copytree(manifest.parent / "audio", "clips")
    settings = tiny({"streams.boaw": False, "data.pattern": "{speaker}_{label}_*.wav"})
    summary = boaw_mlops.run("clips", settings)
    assert boaw_mlops.compare(summary.model_uri, summary.model_uri).first.score == summary.test


def test_a_worse_challenger_loses_with_a_paired_interval(store):
    set_aliases(store, champion=2, challenger=1)
    result = json.loads(command("promote", "m", store.other, "--split", "all", "--json"))
    low, high = result["interval"]
    assert low <= result["difference"] <= high < 0
    assert not result["promoted"]
    assert "The lead of models:/m/2 is more than chance" in result["reason"]
    on_one_speaker = command("promote", "m")
    assert "cannot tell which model is better" in on_one_speaker
    assert "models:/m/2 stays the champion" in on_one_speaker
    assert aliases(store) == {"champion": 2, "challenger": 1}


def test_a_tie_keeps_the_champion(store):
    twin = store.client.copy_model_version("models:/m/1", "m")
    set_aliases(store, champion=1, challenger=twin.version)
    result = boaw_mlops.promote("m")
    assert (result.difference, result.promoted, aliases(store)["champion"]) == (0, False, 1)


def test_a_champion_named_meanwhile_is_not_replaced(store):
    set_aliases(store, champion=1, challenger=2)
    champion, challenger = champion_and_challenger(store.client, "m")
    set_aliases(store, champion=3, challenger=2)
    with pytest.raises(BoawError, match="changed during the comparison"):
        make_champion(challenger, champion)
    assert aliases(store)["champion"] == 3


@pytest.mark.parametrize(
    ("name", "held", "options", "message"),
    [
        ("nobody", {}, {}, "Cannot find the registered model"),
        ("m", {"champion": 1}, {}, "no challenger"),
        ("m", {"challenger": 1}, {}, "no champion"),
        ("m", {"champion": 1, "challenger": 1}, {}, "is the champion"),
        ("m", {"champion": 1, "challenger": 3}, {}, "'tired'], but models:/m/3 does regression"),
        ("m", {"champion": 1, "challenger": 2}, {"split": "all"}, "describe DATA"),
    ],
)
def test_what_cannot_be_compared_moves_nothing(store, name, held, options, message):
    set_aliases(store, **held)
    with pytest.raises(InputError, match=message):
        boaw_mlops.promote(name, **options)
    assert aliases(store) == held


def test_a_changed_or_lost_corpus_asks_for_data(store):
    set_aliases(store, champion=1, challenger=2)
    path = store.folder / "without_splits.csv"
    original = path.read_bytes()
    try:
        path.write_bytes(original.replace(b",calm,", b",tired,", 1))
        with pytest.raises(InputError, match=r"(?s)has changed .*Give DATA"):
            boaw_mlops.promote("m")
        path.unlink()
        with pytest.raises(InputError, match="Cannot read the corpus of models:/m/2"):
            boaw_mlops.promote("m")
        assert "were not compared" in command("promote", "m", "--force")
        assert aliases(store) == {"champion": 2}
    finally:
        path.write_bytes(original)
