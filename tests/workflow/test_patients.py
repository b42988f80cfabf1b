"""One decision for each speaker, from the search to the served model."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.corpus.synthetic import Style, write_corpus
from boaw_mlops.tracking.connection import connect
from boaw_mlops.waveform.degradations import Condition
from boaw_mlops.workflow.listing import list_inputs
from tests.corpus.samples import write_audio, write_csv
from tests.support import logged_table, tiny, working_in

SMALL = {"streams.boaw.members": 2, "streams.boaw.N": [16]}


@pytest.fixture(scope="module")
def patients(manifest):
    """Sixteen people with one to three clips each. Four have the other group's voice."""
    rows = pd.read_csv(manifest).query("label != 'excited'").drop(columns="split")
    rows["speaker"] += "-" + rows["label"]
    ill = (rows["label"] == "tired") != rows["speaker"].str.match("s[01]")
    rows = rows.assign(
        label=np.where(ill, "ill", "well"), file=f"{manifest.parent}/" + rows["file"]
    )
    return rows[~rows["file"].str.contains(r"s[23]_calm_[12]|s4_tired_2")]


@pytest.fixture(scope="module")
def study(patients, tmp_path_factory):
    settings = tiny(SMALL, per_speaker=True, positive="ill", sensitivity=0.85, outer_folds=5)
    with working_in(tmp_path_factory.mktemp("study"), figures=True) as folder:
        summary = boaw_mlops.run(patients, settings, name="study")
        tables = ["decisions_cv", "decisions_nested", "tables/disputed_labels", "tables/roc"]
        tables.append("tables/nested")
        found = {n.split("/")[-1]: logged_table(summary, f"{n}.csv") for n in tables}
        model = boaw_mlops.load_model(summary.model_uri)
        served = mlflow.pyfunc.load_model(summary.model_uri)
    return SimpleNamespace(summary=summary, folder=folder, model=model, served=served, **found)


def test_the_nested_measures_are_scikit_learns_of_the_logged_decisions(study, patients):
    table, found = study.decisions_nested, study.summary.per_speaker
    assert sorted(table["speaker"]) == sorted(set(patients["speaker"]))
    assert found["speakers"] == 16
    assert found["auc"] == pytest.approx(roc_auc_score(table["true"] == "ill", table["p_ill"]))
    assert found["auc_low"] < found["auc"] < found["auc_high"]
    recalls = recall_score(table["true"], table["label"], average=None)
    assert [found["sensitivity"], found["specificity"]] == pytest.approx(recalls)
    assert found["uar"] == study.summary.nested == pytest.approx(recalls.mean())
    assert set(study.roc["set"]) == {"nested"}


def test_the_report_opens_with_the_score_that_the_terminal_gives(study):
    opening, found = study.nested.iloc[0], study.summary.per_speaker
    assert [opening[f"score{end}"] for end in ("", "_low", "_high")] == pytest.approx(
        [found[f"uar{end}"] for end in ("", "_low", "_high")]
    )
    assert "For the 16 speakers in nested CV: UAR" in repr(study.summary)
    assert "Each outer fold chose its own" in repr(study.summary)


def test_the_stored_threshold_catches_the_asked_share_of_held_out_patients(study):
    threshold = study.model.head.decision.detector.threshold
    ill = study.decisions_cv.query("true == 'ill'")
    assert threshold == study.summary.per_speaker["threshold"]
    assert (ill["p_ill"] >= threshold).sum() == (ill["label"] == "ill").sum() == 7  # Of 8.


def test_the_served_model_answers_for_a_patient(study, patients):
    audio = [Path(file).read_bytes() for file in patients["file"]]
    request = pd.DataFrame({"audio": audio, "speaker": list(patients["speaker"])})
    alone, together = study.served.predict(request[["audio"]]), study.served.predict(request)
    means = alone["p_ill"].groupby(request["speaker"]).transform("mean")
    np.testing.assert_allclose(together["p_ill"], means)
    assert not np.allclose(alone["p_ill"], means)
    assert (
        (together["label"] == "ill") == (means >= study.model.head.decision.detector.threshold)
    ).all()


def test_a_timeline_judges_each_window_alone(study, patients):
    audio = [Path(file).read_bytes() for file in patients["file"][:3]]
    request = pd.DataFrame({"audio": audio})
    alone, named = (
        study.served.predict(each, params={"timeline": True})["p_ill"]
        for each in (request, request.assign(speaker="x"))
    )
    assert alone.nunique() >= 3
    np.testing.assert_allclose(named, alone)


def test_mlflows_evaluator_counts_patients_and_gives_their_auc(study, patients):
    audio = [Path(file).read_bytes() for file in patients["file"]]
    table = patients[["speaker", "label"]].assign(audio=audio)
    table = pd.concat([table, table[:1].assign(audio=[to_wav(np.zeros(8000))])])  # It has no say.
    options = {"targets": "label", "model_type": "classifier", "evaluators": "boaw"}
    with working_in(study.folder), connect():
        found = mlflow.models.evaluate(study.served, table, **options).metrics
        with pytest.raises(InputError, match="Give each row a `speaker`"):
            mlflow.models.evaluate(study.served, table[["audio", "label"]], **options)
        answers = boaw_mlops.predict(study.model, patients, per_speaker=True)
    true = patients.groupby("speaker", sort=False)["label"].first()
    assert found["auc"] == pytest.approx(roc_auc_score(true == "ill", answers["p_ill"]))
    recalls = recall_score(true, answers["label"], average=None)
    assert [found["sensitivity"], found["specificity"]] == pytest.approx(recalls)


def test_a_silent_recording_has_no_say_in_its_speakers_decision(study, patients):
    clip = patients["file"].iloc[0]
    both = study.model.predict([clip, (np.zeros(16_000), 16_000)], ["x", "x"])
    assert both["status"].tolist() == ["ok", "silent"]
    assert both["p_ill"][0] == pytest.approx(study.model.predict(clip)["p_ill"][0])


def test_only_answered_recordings_are_counted(study, patients, workspace):
    silence = np.zeros(16_000), 16_000
    table = boaw_mlops.predict(study.model, [silence, patients["file"].iloc[0]], per_speaker=True)
    assert table[["recordings", "status"]].to_numpy().tolist() == [[1, "ok"]]


def test_two_sites_patients_of_one_name_get_their_own_decisions(study, patients, workspace):
    files = list(patients["file"].iloc[[0, 4]])
    expected = study.model.predict(files)["p_ill"]
    both = pd.DataFrame({"file": files, "speaker": "01", "corpus": ["bonn", "graz"]})
    for site, own in both.groupby("corpus"):
        own[["file", "speaker"]].to_csv(f"{site}.csv", index=False)
    for inputs in ["bonn.csv", "graz.csv"], [both]:
        table = boaw_mlops.predict(study.model, *inputs, per_speaker=True)
        assert table["speaker"].tolist() == ["bonn/01", "graz/01"]
        np.testing.assert_allclose(table["p_ill"], expected, atol=1e-6)
        np.testing.assert_allclose(
            boaw_mlops.predict(study.model, *inputs)["p_ill"], table["p_ill"]
        )
    one = boaw_mlops.DataSettings(corpus_column="")
    table = boaw_mlops.predict(study.model, "bonn.csv", "graz.csv", per_speaker=True, data=one)
    assert table[["speaker", "recordings"]].to_numpy().tolist() == [["01", 2]]


def speakers_of(*inputs, **settings):
    with list_inputs(inputs, boaw_mlops.DataSettings(**settings), None) as listing:
        return [row.speaker for row in listing.utterances]


def test_each_table_and_folder_has_its_own_patients_whatever_it_is_called(workspace):
    files = [write_audio(workspace / site / "01_a.wav", np.zeros(160)) for site in ("bonn", "graz")]
    assert speakers_of(*files, pattern="{speaker}_*") == ["bonn/01", "graz/01"]
    assert speakers_of(files[0], files[0], pattern="{speaker}_*") == ["01", "01"]
    for names in "bonn_eval graz", "bonn_validation graz_test", "bonn_test graz_test wien":
        rows = [{"file": files[0], "speaker": "01"}]
        tables = [write_csv(workspace / f"{name}.csv", rows) for name in names.split()]
        assert speakers_of(*tables) == ["bonn/01", "graz/01", "wien/01"][: len(tables)]
    table = pd.DataFrame({"file": files[0], "speaker": "01", "corpus": ["bonn", "graz", ""]})
    assert speakers_of(table) == ["bonn/01", "graz/01", "unnamed/01"]


def test_a_name_that_may_be_a_role_holds_within_its_recording(workspace):
    files = [write_audio(workspace / f"{name}.wav", np.zeros(160)) for name in "ab"]
    turns = [file.with_suffix(".rttm") for file in files]
    for path in turns:
        path.write_text(f"SPEAKER {path.stem} 1 0 1 <NA> <NA> PAR <NA> <NA>\n")
    assert speakers_of(workspace, segments="*.rttm") == speakers_of(*turns) == ["a/PAR", "b/PAR"]
    assert speakers_of(workspace, segments="*.rttm", corpus_column="") == ["PAR", "PAR"]
    table = pd.DataFrame({"file": ["a.wav", "b.wav"], "start": 0, "end": 1})
    assert speakers_of(table.assign(speaker="SPEAKER_00")) == ["a/SPEAKER_00", "b/SPEAKER_00"]
    assert speakers_of(table.assign(speaker="Patient")) == ["Patient", "Patient"]


def test_a_skipped_recording_is_not_called_declined(study, patients, workspace, caplog):
    table = pd.DataFrame({"file": [patients["file"].iloc[0], "gone.wav"], "speaker": "a"})
    data = boaw_mlops.DataSettings(skip_bad=True)
    boaw_mlops.predict(study.model, table, per_speaker=True, data=data)
    assert ("1 of 2 recordings were skipped" in caplog.text, "declined" in caplog.text) == (
        True,
        False,
    )


@pytest.mark.parametrize("name", ["Unknown", "?"])
def test_unknown_speakers_are_not_one_patient(study, patients, name):
    audio = [Path(file).read_bytes() for file in patients["file"].iloc[[0, 4]]]
    expected = study.model.predict(audio)["p_ill"]
    np.testing.assert_allclose(study.model.predict(audio, [name, name])["p_ill"], expected)
    served = study.served.predict(pd.DataFrame({"audio": audio, "speaker": name}))
    np.testing.assert_allclose(served["p_ill"], expected)


def test_each_side_of_a_call_gets_its_own_decision(study, patients, workspace):
    sides = [decode(Path(file))[:12_000] for file in patients["file"].iloc[[0, 4]]]
    call = write_audio(workspace / "call.wav", np.column_stack(sides))
    table = boaw_mlops.predict(study.model, call, channel=[1, 2], per_speaker=True)
    assert table[["recordings", "channel"]].to_numpy().tolist() == [[1, 1], [1, 2]]
    expected = study.model.predict(sides, sample_rate=16_000)["p_ill"]
    np.testing.assert_allclose(table["p_ill"], expected, atol=1e-4)


def test_a_diarisers_turns_are_answered_with_their_speakers(study, patients, workspace):
    turns = "".join(f"SPEAKER x 1 {i * 0.4} 0.4 <NA> <NA> SPEAKER_0{i} <NA> <NA>\n" for i in (0, 1))
    for folder, file in zip("ab", patients["file"], strict=False):
        write_audio(workspace / folder / "x.wav", decode(Path(file)))
        (workspace / folder / "x.rttm").write_text(turns)
    table = boaw_mlops.predict(study.model, "a/x.rttm")
    assert list(table)[-3:] == ["start", "end", "speaker"]
    assert table["speaker"].tolist() == ["x/SPEAKER_00", "x/SPEAKER_01"]
    table = boaw_mlops.predict(study.model, "a/x.rttm", "b/x.rttm", per_speaker=True)
    assert table["speaker"].tolist() == [f"{f}/x/SPEAKER_0{i}" for f in "ab" for i in (0, 1)]


def test_the_report_lists_the_patients_whose_labels_are_most_disputed(study):
    wrong = study.decisions_cv.query("(true == 'ill') != (p_ill > p_well)")
    belief = np.where(wrong["true"] == "ill", wrong["p_ill"], wrong["p_well"])
    assert study.disputed_labels["speaker"].tolist() == list(
        wrong["speaker"].iloc[belief.argsort()]
    )
    assert len(wrong)


def test_regression_pools_too_and_nests_itself_without_a_test_split(patients, workspace):
    settings = tiny({"streams.boaw": False}, per_speaker=True, task="regression", round=False)
    rated = patients.assign(label=patients["speaker"].str[1].astype(int) ** 2, split="train")
    summary = boaw_mlops.run(rated, settings)
    assert summary.per_speaker["spearman"] == summary.nested
    model = boaw_mlops.load_model(summary.model_uri)
    labels = rated.groupby("speaker")["label"].first()
    assert model.head.task.mean == pytest.approx(labels.mean()) != rated["label"].mean()
    together = model.predict(rated["file"], rated["speaker"])["value"]
    alone = model.predict(rated["file"])["value"]
    np.testing.assert_allclose(together, alone.groupby(list(rated["speaker"])).transform("mean"))


def test_a_speaker_gets_a_decision_for_each_condition(patients, workspace):
    settings = tiny(SMALL, per_speaker=True, task="regression", round=False, robustness_clips=60)
    number = patients["speaker"].str[1].astype(int)
    rated = patients.assign(label=number % 3, split=np.where(number < 4, "train", "test"))
    summary = boaw_mlops.run(rated, settings)
    model, test = boaw_mlops.load_model(summary.model_uri), rated.query("split == 'test'")
    for name in ("phone", "noise", "room"):
        clips = [
            Condition(name=name).apply(x, samples_digest(x)) for x in map(decode, test["file"])
        ]
        values = model.predict(clips, test["speaker"], sample_rate=16_000)["value"].to_numpy()
        decided = test.assign(value=values).groupby("speaker")[["label", "value"]].first()
        assert summary.robustness[name] == pytest.approx(decided.corr("spearman").iloc[0, 1])
    assert len(set(summary.robustness.values())) > 1


def test_a_speaker_with_two_labels_is_refused(patients, workspace):
    reused = patients.replace({"speaker": {"s5-calm": "s5-tired"}})
    with pytest.raises(InputError, match=r"(?s)'s5-tired': 'well' in row \d+.*a patient and a c"):
        boaw_mlops.check(reused, tiny(per_speaker=True))


def test_a_test_speaker_is_labelled_in_all_rows_or_in_none(patients, workspace):
    rows = patients.assign(split=np.where(patients["speaker"] >= "s6", "test", "train"))
    rows.loc[rows["speaker"] == "s7-calm", "label"] = ""
    boaw_mlops.check(rows, tiny(per_speaker=True))
    rows.loc[rows["file"].str.endswith("s6_calm_0.wav"), "label"] = ""
    with pytest.raises(InputError, match=r"(?s)lack the label.*s6_calm_0"):
        boaw_mlops.check(rows, tiny(per_speaker=True))


def test_labels_that_follow_speakers_are_pointed_out(patients, manifest, workspace):
    def advised(data, **changes):
        return any("--per-speaker" in w for w in boaw_mlops.check(data, tiny(**changes)).warnings)

    assert advised(patients)
    assert not advised(patients, per_speaker=True)
    assert not advised(manifest)
    mostly = patients.assign(label=["well", *patients["label"][1:]], split="train")
    assert "15 of the 16 training speakers" in "".join(boaw_mlops.check(mostly, tiny()).warnings)


def test_a_threshold_needs_two_classes_and_one_of_them(patients, manifest, workspace):
    with pytest.raises(InputError, match="need two classes, but there are 3"):
        boaw_mlops.check(manifest, tiny(sensitivity=0.9))
    with pytest.raises(InputError, match="'sick' is none of the classes: 'ill', 'well'"):
        boaw_mlops.check(patients, tiny(positive="sick"))
    assert "'ill' is taken as" in " ".join(
        boaw_mlops.check(patients, tiny(sensitivity=0.9)).warnings
    )
    coded = patients.replace({"label": {"ill": "AD", "well": "CN"}})
    for settings in (tiny(sensitivity=0.9), tiny(per_speaker=True)):
        with pytest.raises(InputError, match=r"'AD', 'CN' do not say .* --positive"):
            boaw_mlops.check(coded, settings)


def test_predict_gives_a_row_for_each_speaker(study, patients, workspace):
    rows = boaw_mlops.predict(study.model, patients)
    table = boaw_mlops.predict(study.model, patients, per_speaker=True).set_index("speaker")
    np.testing.assert_allclose(table["p_ill"][patients["speaker"]], rows["p_ill"])
    assert table["recordings"].to_dict() == patients["speaker"].value_counts().to_dict()

    files = list(patients.query("speaker == 's7-calm'")["file"])
    (own,) = boaw_mlops.predict(study.model, files, per_speaker=True)["p_ill"]
    assert own == pytest.approx(table["p_ill"]["s7-calm"])
    with pytest.raises(InputError, match="--per-speaker needs speakers"):
        boaw_mlops.predict(study.model, patients[["file"]], per_speaker=True)
    with pytest.raises(InputError, match="Leave it out, or --cluster-speakers"):
        boaw_mlops.predict(study.model, patients, per_speaker=True, cluster_speakers=True)


def test_evaluate_and_compare_count_new_patients(study, tmp_path):
    styles = {"well": Style(1.05, 1.3, 4.0), "ill": Style(0.95, 1.6, 3.3)}
    rows = pd.read_csv(write_corpus(tmp_path, speakers=6, clips=2, styles=styles))[2:]
    rows = rows.drop(columns="split").assign(file=f"{tmp_path}/" + rows["file"])
    new, uri = rows.assign(speaker="new " + rows["speaker"] + rows["label"]), "models:/study/1"
    with working_in(study.folder):
        score = boaw_mlops.evaluate(uri, new)
        answers = boaw_mlops.predict(uri, new, per_speaker=True)
        assert boaw_mlops.compare(uri, uri, new).second.detection == score.detection
        with pytest.raises(InputError, match="several labels"):
            boaw_mlops.evaluate(uri, rows)
        with pytest.raises(InputError, match="trained on a DataFrame"):
            boaw_mlops.compare(uri, uri)
    true = new.groupby("speaker", sort=False)["label"].first()
    assert (score.unit, score.utterances) == ("speaker", 11)
    assert f"{uri}, detecting 'ill': AUC" in repr(score)
    assert score.score == pytest.approx(recall_score(true, answers["label"], average="macro"))
    assert score.detection["auc"] == pytest.approx(roc_auc_score(true == "ill", answers["p_ill"]))


def test_scores_by_speaker_and_by_utterance_are_both_kept(finished, manifest, workspace):
    rows = pd.read_csv(manifest).query("split == 'test'")
    rows = rows.assign(speaker=rows["speaker"] + rows["label"])
    data = boaw_mlops.DataSettings(audio_root=manifest.parent)
    shutil.copy(finished.folder / "mlflow.db", workspace)
    shutil.copytree(finished.folder / "mlruns", workspace / "mlruns")
    for per_speaker in (False, True):
        boaw_mlops.evaluate("models:/tiny/1", rows, data=data, per_speaker=per_speaker)
    with connect() as client:
        tags = client.get_model_version("tiny", "1").tags
    texts = [text for key, text in tags.items() if key.startswith("boaw.evaluation.")]
    assert sorted("by speaker" in text for text in texts) == [False, True]
