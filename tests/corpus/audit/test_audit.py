import json
import random
import shutil

import numpy as np
import pytest

from boaw_mlops.corpus.audio import decode
from boaw_mlops.corpus.audit.overview import describe, summarise
from boaw_mlops.corpus.loading import load_test_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from tests.corpus.samples import mention, noise, without, write_audio, write_csv


def relabel(rows, labels):
    return [row | {"label": labels[i % len(labels)]} for i, row in enumerate(rows)]


def files(corpus):
    return {utterance.file for utterance in corpus.utterances}


def test_a_clean_corpus_is_summarised_without_warnings(rows, load):
    corpus = load(rows)
    expected = {
        "utterances": 24,
        "speakers": 6,
        "seconds": 5.16,
        "labels": {"anger": 12, "calm": 12},
        "splits": {"train": 16, "test": 8},
        "warnings": [],
        "sample_rates": {"16000": 24},
    }
    assert json.loads(json.dumps(summarise(corpus))).items() >= expected.items()
    text = " ".join(describe(corpus).split())
    mention(text, "anger 8 (4) 4 (2)", "in test: s4, s5", "max 0.23 s", "16000 Hz (24)")


def test_every_problem_is_reported_at_once(tmp_path, rows, refusal):
    (tmp_path / rows[0]["file"]).write_text("not audio")
    rows[1]["file"] = "gone.wav"
    rows[2]["label"] = ""
    rows[3]["speaker"] = ""
    rows[4]["split"] = "test"
    rows[5]["label"] = "Anger"
    rows[6]["split"] = "trian"
    message = refusal(rows)
    mention(message, "row 2 ", "not audio", "row 3 ", "row 4 ", "row 5 ", "test (row 6)")
    mention(message, "'Anger' (row 7)", "row 8: 'trian'")


def test_bad_audio_is_listed_and_skipped_only_by_choice(tmp_path, rows, load, refusal):
    for row, seconds in zip(rows[::3], [0, 0.01, 0.06], strict=False):
        write_audio(tmp_path / row["file"], noise(0, seconds))
    write_audio(tmp_path / rows[9]["file"], np.full(4000, np.nan), subtype="FLOAT")
    (tmp_path / rows[12]["file"]).write_text("text")
    (tmp_path / rows[15]["file"]).unlink()
    places = [f"row {i + 2} ({rows[i]['file']})" for i in range(0, 18, 3)]
    mention(refusal(rows), *places, "100 ms", "NaN", "--skip-bad")
    corpus = load(rows, skip_bad=True)
    assert len(corpus) == 18
    mention(corpus.warnings, *places, "skipped")


def test_silent_files_are_named_and_kept(tmp_path, rows, load):
    write_audio(tmp_path / rows[0]["file"], np.zeros(16_000))
    write_audio(tmp_path / rows[1]["file"], np.r_[np.zeros(2000), noise(0)])
    corpus = load(rows)
    assert len(corpus) == 24
    assert corpus.warnings == (f"Silent audio (1):\n  row 2 ({rows[0]['file']})",)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    ("recording", "warning"),
    [
        (lambda i, high: (0.2 + i % 2 / 9, 8000 if high else 16_000), "sample rate follows"),
        (lambda i, high: (0.2 + i % 2 / 99 + high / 5, 16_000), "duration follows"),
        (lambda i, high: (0.25, 16_000), "exactly the same length"),
        (lambda i, high: (0.2 + i % 2 / 9, 8000 if i % 2 else 16_000), None),
    ],
)
def test_confounds_are_named(tmp_path, rows, load, task, recording, warning):
    for i, row in enumerate(rows):
        row["label"] = int(row["label"] == "anger")
        seconds, rate = recording(i, row["label"])
        write_audio(tmp_path / row["file"], noise(i, seconds, rate), rate)
    assert [warning in w for w in load(rows, task=task).warnings] == ([True] if warning else [])


def test_text_stays_text(rows, load):
    labels = ["None", "größe a/b 50%", "<script>x</script>", "=1+1"]
    speakers = ["NA", "01", "1", "null", "nan", "1e3"]
    rows = [row | {"speaker": speakers[i // 4]} for i, row in enumerate(relabel(rows, labels))]
    corpus = load(rows)
    assert (set(corpus.labels), set(corpus.speakers)) == (set(labels), set(speakers))


@pytest.mark.parametrize("columns_left_out", [(), ("split",)])
def test_row_order_changes_nothing(tmp_path, rows, load, columns_left_out):
    rows = without(relabel(rows, ["2", "10", "1"]), *columns_left_out)
    for duplicate in 5, 10:
        shutil.copy(tmp_path / rows[0]["file"], tmp_path / rows[duplicate]["file"])
    corpora = [load(random.Random(seed).sample(rows, len(rows))) for seed in range(4)]
    assert (
        len({(corpus.digest, tuple(u.file for u in corpus.utterances)) for corpus in corpora}) == 1
    )


def test_spellings_are_never_separate_classes_or_speakers(rows, load, refusal):
    rows[0]["label"] = "anger "
    assert set(load(rows).labels) == {"anger", "calm"}
    mention(refusal(relabel(rows, ["Anger", "anger", "calm"])), "'Anger' (rows 2, 5", "'anger'")
    mention(refusal(relabel(rows, ["1", "1.0", "2"])), "'1' (", "'1.0' (")
    mention(refusal(relabel(rows, ["calm", "calm.", "\uff43alm"])), "'calm.' (", "'\uff43alm' (")
    rows[-1]["speaker"] = "S0"
    mention(refusal(rows), "'s0' (rows 2-5) and 'S0' (row 25)")


def test_the_wrong_task_is_named(tmp_path, rows, refusal):
    mention(refusal(rows, task="regression"), "row 2 ", "'anger'", "--task classification")
    mention(refusal(relabel(rows, np.arange(24) / 8)), "--task regression")
    write_audio(tmp_path / "long.wav", noise(0, 30))
    many = [
        {
            "file": "long.wav",
            "start": i / 10,
            "end": (i + 1) / 10,
            "label": i // 2,
            "speaker": i % 2,
        }
        for i in range(300)
    ]
    mention(refusal(many), "150 distinct labels", "--task regression")


def test_regression_labels_are_plain_numbers(rows, load, refusal):
    corpus = load(relabel(rows, ["0,5", "−1,250", "2", "2,0"]), task="regression")
    assert set(corpus.labels) == {"0.5", "-1.25", "2"}
    assert "from 0 to 23" in describe(load(relabel(rows, range(24)), task="regression"))
    mention(refusal(relabel(rows, ["1", "inf"]), task="regression"), "row 3 ", "'inf'")
    mention(refusal(relabel(rows, ["1", "1.0"]), task="regression"), "Every training label is 1")


def test_only_test_rows_may_lack_a_label(rows, load, refusal):
    rows[-1]["label"], rows[-2]["label"] = "", "?"
    corpus = load(rows)
    assert corpus.only("test").labels.count("") == 2
    mention(corpus.warnings, "2 test rows have no label")
    rows[0]["label"] = "?"
    mention(refusal(rows), "without a label (1)", "row 2 ")


@pytest.mark.parametrize("split", ["dev", "test"])
def test_a_speaker_in_two_splits(rows, refusal, split):
    rows[0]["split"] = split
    mention(refusal(rows), f"'s0' is in {split} (row 2) and train (rows 3-5)")


def test_duplicates_never_sit_on_both_sides(tmp_path, rows, load):
    for row in rows[12:16]:
        row["split"] = "dev"
    for original, duplicate in (0, 1), (0, 4), (12, 8), (16, 9), (16, 13), (16, 20):
        samples = decode(tmp_path / rows[original]["file"])
        rows[duplicate]["file"] = f"z{duplicate}.flac"
        write_audio(tmp_path / rows[duplicate]["file"], samples)
    corpus = load(rows)
    left_out = [1, 4, 8, 9, 13, 20]
    assert files(corpus) == {row["file"] for i, row in enumerate(rows) if i not in left_out}
    mention(corpus.warnings, "Duplicate audio", *(f"  row {i + 2} (z{i}.flac)" for i in left_out))
    mention(
        corpus.warnings, "within the test split", "(z20.flac) [test, speaker 's5'] repeats row 18 "
    )


@pytest.mark.parametrize("row", [0, 16])
def test_one_file_with_two_labels_is_refused(rows, refusal, row):
    rating = rows[row] | {"file": f"./{rows[row]['file']}", "label": "calm"}
    mention(refusal([*rows, rating]), f"(rows {row + 2}, 26): 'anger', 'calm'", "--start-column")


def test_duplicates_with_different_labels_are_all_left_out(tmp_path, rows, load):
    for duplicate in 1, 6:
        shutil.copy(tmp_path / rows[0]["file"], tmp_path / rows[duplicate]["file"])
    corpus = load(rows)
    assert {row["file"] for row in rows} - files(corpus) == {rows[i]["file"] for i in (0, 1, 6)}
    mention(corpus.warnings, "different labels", "row 2 ", "row 3 ", "row 8 ")


@pytest.mark.parametrize("label", ["NA", "nan", "NULL", "#N/A"])
def test_a_missing_value_is_no_class_unless_the_user_says_so(rows, load, refusal, label):
    rows = relabel(rows, [label, "calm", "anger"])
    mention(refusal(rows), "without a label", "row 2 ", "--map-labels NA=NA")
    dropped = load(rows, map_labels="?=")
    assert set(dropped.labels) == {"calm", "anger"}
    mention(dropped.warnings, f"--map-labels '{label}={label}'")
    assert set(load(rows, map_labels={label: label}).labels) == {label, "calm", "anger"}


def test_a_missing_score_is_no_label(rows, load):
    rows = [row | {"label": "NA" if i == 23 else i} for i, row in enumerate(rows)]
    assert load(rows, task="regression").labels.count("") == 1


def test_a_word_that_may_stand_for_a_missing_value_is_named(rows, load):
    corpus = load(relabel(rows, ["null", "calm"]))
    assert set(corpus.labels) == {"null", "calm"}
    mention(corpus.warnings, "'null' (rows 2, 4", "missing label")
    wanted = load(relabel(rows, ["NA", "calm"]), map_labels="NA=NA")
    assert "missing label" not in "".join(wanted.warnings)


def test_the_lack_of_a_test_split_is_named_unless_cv_is_nested(rows, load):
    mention(load(rows[:16]).warnings, "no test score")
    assert load(rows[:16], hold_out_test=False).warnings == ()


def test_segments_that_share_most_samples_never_sit_on_both_sides(tmp_path, rows, load):
    write_audio(tmp_path / "talk.wav", noise(99, 3))
    for i, start, end in (16, 0, 1), (0, 0.1, 1.2), (4, 0.9, 2), (5, 1, 2.1), (8, 1.4, 1.7):
        rows[i] |= {"file": "talk.wav", "start": start, "end": end}
    assert {u.row - 2 for u in load(rows).utterances if u.file == "talk.wav"} == {16}
    corpus = load(rows, independent_speakers=True)
    assert {u.row - 2 for u in corpus.utterances if u.file == "talk.wav"} == {16, 4, 5}
    mention(corpus.warnings, "Overlapping segments", "  row 2 ", "  row 10 ")


def test_test_labels_change_nothing_about_training(tmp_path, rows, load):
    for original, duplicate in (16, 0), (16, 22), (1, 6):
        shutil.copy(tmp_path / rows[original]["file"], tmp_path / rows[duplicate]["file"])
    before = load(rows).only("train").utterances
    for labels in ["calm", "calm", "anger"], ["anger"], [""]:
        assert load(rows[:16] + relabel(rows[16:], labels)).only("train").utterances == before


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        (
            lambda i: {"speaker": "me", "split": "train"},
            ["2 training speakers", "'calm': 1 ('me')"],
        ),
        (lambda i: {"label": "calm"}, ["2 classes", "'calm': 4 ('s0', "]),
        (lambda i: {"label": "rare"} if i == 0 else {}, ["'rare': 1 ('s0')", "'calm': 4"]),
        (lambda i: {"label": "new"} if i == 23 else {}, ["'new' is in test (row 25)", "'calm': 4"]),
        (lambda i: {"label": "new", "split": "dev"} if i < 4 else {}, ["'new' is in dev"]),
        (lambda i: {"split": "test"}, ["train split"]),
    ],
)
def test_what_cannot_be_split_is_refused_with_speakers_per_class(rows, refusal, change, parts):
    mention(refusal([row | change(i) for i, row in enumerate(rows)]), *parts)


def test_a_corpus_for_scoring_has_one_label_for_each_file(tmp_path, rows, cache, workers):
    manifest = write_csv(tmp_path / "m.csv", [rows[0], rows[0] | {"label": "calm"}])
    with pytest.raises(InputError, match="different labels"):
        load_test_corpus(
            manifest, DataSettings(), task="classification", cache=cache, workers=workers
        )


def test_no_speaker_column(rows, refusal):
    mention(refusal(without(rows, "speaker")), "no speaker column", "--speaker-column")


def test_the_split_column_can_be_set_aside(rows, load):
    assert load(rows, split_column="").digest == load(without(rows, "split")).digest


def test_a_corpus_for_scoring_has_no_training_requirements(tmp_path, rows, cache, workers):
    rows = without([rows[0], rows[1] | {"label": ""}, rows[16]], "speaker")
    manifest = write_csv(tmp_path / "m.csv", rows)
    corpus = load_test_corpus(
        manifest, DataSettings(), task="classification", cache=cache, workers=workers
    )
    found = sorted((u.row, u.label, u.split, u.seconds) for u in corpus.utterances)
    assert found == [(2, "anger", "train", 0.2), (4, "anger", "test", 0.2)]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "test"), [("emodb4", 136), ("nemo", 465), ("baved", 647)])
def test_real_corpora(corpora, load, name, test):
    corpus = load(corpora / name)
    training = [u.digest for u in corpus.only("train").utterances]
    assert len(corpus.only("test")) == test
    assert len(set(training) - {u.digest for u in corpus.only("test").utterances}) == len(training)
    assert any("Duplicate" in warning for warning in corpus.warnings) == (name == "baved")
    assert not any("follows" in warning or "too few" in warning for warning in corpus.warnings)
