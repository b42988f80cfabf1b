"""The ways in other than a manifest."""

import os
import sys

import pandas as pd
import pytest

from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from tests.corpus.samples import mention, noise, without, write_audio, write_csv


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("pattern", "name", "label", "speaker"),
    [
        ("{label}/{speaker}_*.wav", "a b/01_x_y.WAV", "a b", "01"),
        ("{speaker}/**/*-{label}", "NA/deep/1-größe.flac", "größe", "NA"),
        ("{speaker}\\{speaker}({label}).wav", "root/s_1/s_1(x).wav", "x", "s_1"),
        ("emodb", "wav/03a01Fa.wav", "happiness", "03"),
        ("emodb", "16b10Ab.flac", "fear", "16"),
        ("ravdess", "Actor_12/03-01-06-01-02-01-12.wav", "fearful", "12"),
        ("CREMA-D", "AudioWAV/1001_DFA_ANG_XX.wav", "anger", "1001"),
    ],
)
def test_patterns(tmp_path, pattern, name, label, speaker):
    touch(tmp_path, name, "README.txt", "._junk.wav", ".trash/old.wav")
    (utterance,) = list_audio(tmp_path, DataSettings(pattern=pattern))
    assert (utterance.path, utterance.label, utterance.speaker) == (tmp_path / name, label, speaker)


def test_a_pattern_gives_the_corpus_that_a_manifest_gives(tmp_path, rows, load, refusal):
    pattern = "{speaker}_{label}_{take}.wav"
    corpus = load(tmp_path / "wav", pattern=pattern)
    assert corpus.digest == load(without(rows, "split")).digest
    assert {u.extras["take"] for u in corpus.utterances} == {"0", "1"}
    touch(tmp_path, "wav/stray.wav")
    mention(refusal(tmp_path / "wav", pattern=pattern), "stray.wav", "--skip-bad")
    mention(load(tmp_path / "wav", pattern=pattern, skip_bad=True).warnings, "stray.wav")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such names")
def test_names_that_are_not_utf8_are_reported(tmp_path, rows, load, refusal):
    folder, pattern = tmp_path / "wav", "{speaker}_{label}_*.wav"
    (tmp_path / rows[0]["file"]).rename(folder / os.fsdecode(b"s0_anger_\xe4.wav"))
    mention(refusal(folder, pattern=pattern), "not valid UTF-8", "s0_anger_")
    touch(folder, os.fsdecode(b"stray\xe4.wav"))
    corpus = load(folder, pattern=pattern, skip_bad=True)
    assert len(corpus) == 23
    assert "".join(corpus.warnings).isascii()
    manifest = write_csv(tmp_path / os.fsdecode(b"\xe4.csv"), rows[1:])
    mention(refusal(manifest), "not valid UTF-8")


def test_sources_that_say_too_little(tmp_path, rows, refusal):
    touch(tmp_path, "old.xls")
    mention(refusal(tmp_path / "wav"), "--pattern")
    mention(refusal(tmp_path / "wav", pattern="*_{label}_*.wav"), "{speaker}")
    mention(refusal(tmp_path / "wav", pattern="timit"), "no fields", "ravdess")
    mention(refusal(tmp_path / "wav", pattern="emodb"), "do not fit", "s0_anger_0.wav")
    mention(refusal(tmp_path / rows[0]["file"]), "one audio file")
    mention(refusal(tmp_path / "nowhere"), "does not exist")
    mention(refusal(tmp_path / "old.xls"), ".xlsx")


def test_listing_needs_no_labels_and_keeps_the_order(tmp_path):
    touch(tmp_path, "in/b.mp3", "in/a/z.wav", "in/notes.txt", "empty/notes.txt")
    manifest = write_csv(tmp_path / "m.csv", [{"path": name} for name in "zaz"])
    assert [u.file for u in list_audio(manifest, DataSettings())] == list("zaz")
    files = [tmp_path / "in/a/z.wav", tmp_path / "in/b.mp3"]
    assert [u.path for u in list_audio(tmp_path / "in", DataSettings())] == files
    assert [u.file for u in list_audio(files[1], DataSettings())] == [str(files[1])]
    with pytest.raises(InputError, match="no audio files"):
        list_audio(tmp_path / "empty", DataSettings())


def write_kaldi(folder, rows, labels="utt2label"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, column in ("wav.scp", "file"), ("utt2spk", "speaker"), (labels, "label"):
        lines = [f"u{i} {row[column]}\n" for i, row in enumerate(rows)]
        (folder / name).write_text("".join(lines if column == "file" else reversed(lines)))


def test_kaldi_directories_as_splits(tmp_path, rows, load):
    for split in "train", "test":
        write_kaldi(tmp_path / "data" / split, [row for row in rows if row["split"] == split])
    assert load(tmp_path / "data", audio_root=tmp_path).digest == load(rows).digest


def test_kaldi_directories_with_other_names(tmp_path, rows, load, refusal):
    write_kaldi(tmp_path / "data/lang", rows[:2])
    mention(refusal(tmp_path / "data"), "'lang'", "train, dev or test")
    for name, own in ("train", rows[:16]), ("train_10k", rows[:4]), ("test_clean", rows[16:]):
        write_kaldi(tmp_path / "data" / name, own)
    corpus = load(tmp_path / "data", audio_root=tmp_path)
    assert corpus.digest == load(rows).digest
    mention(corpus.warnings, "not read (2)", "'lang'", "'train_10k'")


def test_kaldi_label_file_by_name(tmp_path, rows, load, refusal):
    write_kaldi(tmp_path, rows, labels="utt2mood")
    mention(refusal(tmp_path), "--label-file")
    assert load(tmp_path, label_file="utt2mood").digest == load(without(rows, "split")).digest


def test_kaldi_segments_with_labels_by_speaker(tmp_path, load, refusal):
    write_audio(tmp_path / "long talk.wav", noise(0, 4))
    (tmp_path / "wav.scp").write_text("rec\tlong talk.wav\n")
    (tmp_path / "segments").write_text("a rec 0 1\nb rec 1 1.5\nc rec 2 2.25\nd rec 2.5 -1\n")
    (tmp_path / "utt2spk").write_text("a A\nb B\nc C\nd D\n")
    (tmp_path / "spk2gender").write_text("A f\nB m\nC f\nD m\n")
    corpus = load(tmp_path, label_file="spk2gender")
    expected = [("A", "f", 1), ("B", "m", 0.5), ("C", "f", 0.25), ("D", "m", 1.5)]
    assert sorted((u.speaker, u.label, u.seconds) for u in corpus.utterances) == expected
    (tmp_path / "segments").write_text("a rec 0 1\na rec 1 2\nc other 2 3\ne rec 3 4\n")
    message = refusal(tmp_path, label_file="spk2gender")
    mention(message, "occur twice", "line 2", "'other 2 3'", "without a speaker")


def test_a_kaldi_pipe_is_refused_and_not_run(tmp_path, rows, refusal):
    rows[1]["file"] = f"touch {tmp_path / 'ran'} |"
    write_kaldi(tmp_path, rows)
    mention(refusal(tmp_path, skip_bad=True), "line 2", "never run")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def database(rows):
    """Laid out as audEERING publishes corpora: speakers in one table, labels in one per split."""
    audformat = pytest.importorskip("audformat")
    frame = pd.DataFrame(rows)
    database = audformat.Database("tiny")
    database["files"] = audformat.Table(audformat.filewise_index(frame["file"]))
    database["files"]["speaker"] = audformat.Column()
    database["files"]["speaker"].set(frame["speaker"].tolist())
    for split, part in frame.groupby("split"):
        database.splits[split] = audformat.Split(split)
        ends = ["0.15s"] + [pd.NaT] * (len(part) - 1)
        index = audformat.segmented_index(part["file"], ["0.025s"] * len(part), ends)
        table = database[f"emotion.{split}"] = audformat.Table(index, split_id=split)
        table["emotion"] = audformat.Column()
        table["emotion"].set(part["label"].tolist())
    return database


@pytest.mark.parametrize("storage", ["csv", "parquet"])
def test_audformat(tmp_path, rows, database, load, storage):
    database.save(str(tmp_path), storage_format=storage)
    corpus, train_only = load(tmp_path), load(tmp_path, table="emotion.train", hold_out_test=False)
    rows = [row | {"start": 0.025, "end": "" if i % 16 else 0.15} for i, row in enumerate(rows)]
    assert corpus.digest == load(rows).digest
    assert train_only.digest == corpus.only("train").digest


def test_audformat_rival_tables_need_a_choice(tmp_path, database, load, refusal):
    database["emotion.second_rater"] = database["emotion.train"].copy()
    database.save(str(tmp_path))
    mention(refusal(tmp_path), "--table", "emotion.second_rater: emotion")
    assert len(load(tmp_path / "db.yaml", table="emotion.train,emotion.test")) == 24


def test_audformat_pickles_are_not_loaded(tmp_path, database, refusal):
    database.save(str(tmp_path), storage_format="pkl")
    mention(refusal(tmp_path), "Pickles are never loaded")
