"""Several corpora, one corpus in several tables, DataFrames, and mapped labels."""

import ntpath
from functools import partial
from itertools import product

import pandas as pd
import pytest
from pydantic import ValidationError

from boaw_mlops.corpus.data import corpora, home, parts, title
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from tests.corpus.samples import mention, noise, without, write_audio, write_csv


@pytest.fixture
def two(tmp_path, rows):
    """`rows` with their splits, and a corpus without any that numbers its speakers alike."""
    for name in "first", "second":
        (tmp_path / name).mkdir()
    others = []
    for i, (speaker, label, _) in enumerate(product(range(5), ["angry", "calm"], range(2))):
        write_audio(tmp_path / f"second/{i}.wav", noise(100 + i))
        others.append({"file": f"{i}.wav", "label": label, "speaker": f"s{speaker}"})
    write_csv(tmp_path / "first/manifest.csv", [r | {"file": f"../{r['file']}"} for r in rows])
    return tmp_path / "first", write_csv(tmp_path / "second/manifest.csv", others)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("a/train.csv", {"": [None]}),
        ("a/m.csv b/m.csv", {"a": [None], "b": [None]}),
        ("x/a.csv x/b.csv", {"a": [None], "b": [None]}),
        ("a/data/m.csv b/data/m.csv", {"a": [None], "b": [None]}),
        ("a/train_split.csv a/valid.tsv a/full_test.csv", {"": ["train", "dev", "test"]}),
        ("a/train/m.csv a/Test/m.csv", {"": ["train", "test"]}),
        ("a/train-0-of-2.parquet a/train-1-of-2.parquet", {"": [None, None]}),
        ("a/most.csv a/test.csv", {"": [None, "test"]}),
        ("a/train.csv b/train.csv b/test.csv", {"a": ["train"], "b": ["train", "test"]}),
        ("x/a_train.csv x/a_test.csv x/b_train.csv", {"a": ["train", "test"], "b": ["train"]}),
        ("x/a_test.csv x/b_test.csv", {"a": ["test"], "b": ["test"]}),
        ("a/1.TextGrid b/test.TextGrid", {"": [None, None]}),
    ],
)
def test_which_paths_are_one_corpus(tmp_path, paths, expected):
    given = [tmp_path / path for path in paths.split()]
    for path in given:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = corpora(parts(given))
    assert {name: [part.split for part in own] for name, own in found.items()} == expected


def test_home_and_title(tmp_path, two, monkeypatch):
    assert (home(two), title(two)) == (tmp_path, "first-second")
    assert (home([str(two[1])]), title(two[1])) == (two[1], "second")
    monkeypatch.chdir(two[0])
    assert (home(pd.DataFrame()), title(pd.DataFrame())) == (two[0], "first")


@pytest.mark.parametrize("data", [3, None, {"file": []}, b"m.csv", [], ["m.csv", 3]])
def test_a_wrong_type_is_told_what_is_accepted(data):
    with pytest.raises(InputError, match="a pandas DataFrame, or a list"):
        list_audio(data, DataSettings())


def test_each_corpus_has_its_own_speakers_and_split(two, load):
    load = partial(load, independent_speakers=True)
    corpus = load(two, map_labels="angry=anger")
    assert len(set(corpus.speakers)) == 11
    assert all(u.speaker.startswith(f"{u.corpus}/s") for u in corpus.utterances)
    tested = set(corpus.only("test").speakers)
    assert {"first/s4", "first/s5"} < tested
    assert len(tested) == 4
    mention(corpus.warnings, "second: There is no split column")
    assert set(load(two, hold_out_test=False).only("test").speakers) == {"first/s4", "first/s5"}
    unsplit = load(two, hold_out_test=False, split_column="")
    assert len(unsplit.only("train")) == 44
    mention(unsplit.warnings, "first: 'anger'", "second: 'angry'", "--map-labels")
    assert len(set(load(two, split_column="", corpus_column="").speakers)) == 6


def test_messages_name_the_table(tmp_path, two, refusal):
    (tmp_path / "second/3.wav").unlink()
    mention(refusal(two), "row 5 of second/manifest.csv (3.wav)")


def test_a_flag_may_be_meant_for_one_corpus(two, caplog):
    two[1].write_text(two[1].read_text().replace("label", "mood"))
    labels = {u.label for u in list_audio(two, DataSettings(label_column="mood"))}
    assert labels == {"anger", "angry", "calm"}
    assert "first has no column 'mood'" in caplog.text


def test_a_column_names_the_corpora(rows, load):
    rows = [row | {"Dataset": "ab"[int(row["speaker"][1]) % 2]} for row in rows]
    assert {(u.corpus, u.speaker) for u in load(rows).only("test").utterances} == {
        ("a", "s4"),
        ("b", "s5"),
    }
    assert set(load(rows, corpus_column="dataset").only("test").speakers) == {"a/s4", "b/s5"}


def test_tables_named_after_splits(tmp_path, rows, load, refusal):
    whole = load(rows).digest
    (tmp_path / "manifest.csv").unlink()
    plain = without(rows, "split")
    tables = (
        write_csv(tmp_path / "train.csv", plain[:16]),
        write_csv(tmp_path / "test.csv", plain[16:]),
    )
    assert load(tables).digest == load(tmp_path).digest == whole
    assert len(load(tables, split_column="", hold_out_test=False).only("train")) == 24
    write_csv(tables[1], without(plain[15:], "label"))
    mention(
        refusal(tables), "'s3' is in train (rows 14-17 of train.csv) and test (row 2 of test.csv)"
    )


def test_a_dataframe_is_a_manifest(tmp_path, rows, load, monkeypatch):
    clean = load([row | {"label": int(row["label"] == "calm")} for row in rows])
    frame = pd.DataFrame(rows).assign(start=pd.Timedelta(0), end=pd.NaT)
    frame["label"] = (frame["label"] == "calm").astype(float)
    frame = frame.set_index(["file", "start", "end"])
    assert load(frame, audio_root=tmp_path).digest == clean.digest
    monkeypatch.chdir(tmp_path)
    assert load(frame.astype({"speaker": "category"})).digest == clean.digest
    gaps = pd.DataFrame({"file": [*"abcd"], "label": [1.0, None, pd.NA, float("nan")]})
    assert [u.label for u in list_audio(gaps, DataSettings())] == ["1", "", "", ""]


def test_labels_are_mapped_at_once_and_dropped_before_decoding(rows, load, refusal):
    more = [rows[0] | {"file": "absent.wav", "label": label} for label in ("other", "")]
    corpus = load(rows + more, map_labels="anger=calm, calm=anger,other=,?=")
    assert len(corpus) == 24
    assert all(u.label not in u.file for u in corpus.utterances)
    mention(refusal(rows, map_labels={"joy": "calm"}), "'joy'", "are 'anger', 'calm'")
    assert DataSettings(map_labels={1: "a", "b": None}) == DataSettings(map_labels="b=,1=a")
    for text in "anger", "a=b=c", "a=b,a=c":
        with pytest.raises(ValidationError):
            DataSettings(map_labels=text)


def test_a_label_can_be_mapped_to_none(tmp_path):
    table = write_csv(tmp_path / "m.csv", [{"file": "a.wav", "label": "hidden"}])
    assert [u.label for u in list_audio(table, DataSettings(map_labels="hidden=?"))] == [""]


@pytest.mark.parametrize(
    "dataset", [lambda row: row["label"], lambda row: row["speaker"], lambda row: row["file"][-5]]
)
def test_corpora_that_are_not_split_alone_are_split_together(rows, load, dataset):
    plain = without(rows, "split")
    corpus = load([row | {"dataset": dataset(row)} for row in plain])
    train, test = ({u.file[:6] for u in corpus.only(s).utterances} for s in ("train", "test"))
    assert (len(train), len(test), len(train | test)) == (4, 2, 6)


def test_tables_of_a_folder_that_are_not_read_are_named(tmp_path, rows, load):
    write_csv(tmp_path / "train.csv", rows[:16])
    write_csv(tmp_path / "holdout.csv", rows[16:])
    mention(load(tmp_path).warnings, "'holdout.csv' is not named after a split")


def test_several_test_tables_are_named_unless_they_are_shards(tmp_path, rows, load):
    def warnings(*names):
        shares = zip(("train", *names), (rows[:16], rows[16:20], rows[20:]), strict=True)
        return load(tuple(write_csv(tmp_path / f"{n}.csv", own) for n, own in shares)).warnings

    mention(warnings("eval", "test"), "eval.csv', ", "scored together")
    assert "scored together" not in "".join(warnings("test-0-of-2", "test-1-of-2"))


def test_corpora_on_two_drives(two, monkeypatch):
    """Paths are compared as Windows compares those of two drives."""
    monkeypatch.setattr("os.path.commonpath", lambda _: ntpath.commonpath(["C:/a", "D:/b"]))
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("D:/b", "C:/a"))
    found = list_audio(two, DataSettings()), home(two)
    monkeypatch.undo()
    assert ({u.corpus for u in found[0]}, found[1]) == ({"first", "second"}, two[0])
