"""Label files in the shapes that public corpora ship."""

import gzip
import json

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio.textgrid import IntervalTier, PointTier, Textgrid

from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.readers.times import read_times
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from boaw_mlops.report.textgrid import textgrid
from tests.corpus.samples import mention, noise, without, write_audio, write_csv


@pytest.fixture
def listed(tmp_path):
    """List a file with this text, or with these records on its lines."""

    def listed(name, content, **settings):
        if not isinstance(content, str):
            content = "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(content)
        return list_audio(tmp_path / name, DataSettings(**settings))

    return listed


def facts(utterances):
    return sorted((u.path.name, u.label, u.speaker, u.split) for u in utterances)


def expected(rows):
    return sorted((r["file"][4:], r["label"], r["speaker"], r["split"]) for r in rows)


@pytest.mark.parametrize(
    ("header", "cells", "settings", "segment"),
    [
        ("offset,duration", "1.2,0.3", {}, (1.2, 1.5)),
        ("offset,duration", ",0.3", {}, (0, 0.3)),
        ("onset,offset,duration", "1.2,1.5,9", {}, (1.2, 1.5)),
        ("offset,end", "1.2,1.5", {}, (1.2, 1.5)),
        ("start,dur", "1.2,0.3", {}, (1.2, 1.5)),
        ("duration", "0.3", {}, (None, None)),
        ("start_ms,end_ms", "1200,1500", {}, (1.2, 1.5)),
        ("onset_ms,offset_ms", "1200,1500", {}, (1.2, 1.5)),
        ("start,stop", "1200,1500", {"time_unit": "ms"}, (1.2, 1.5)),
        ("duration,start,stop", "2,9600,12000", {"time_unit": "samples"}, (1.2, 1.5)),
        ("start_sample,end_sample", "9600,12000", {}, (1.2, 1.5)),
        ("StartTime,EndTime", '"0:01:01,2",1:01.5', {}, (61.2, 61.5)),
        ("StartTime,EndTime", "soon,later", {"start_column": ""}, (None, None)),
        ("start_ms,end_ms", "1:01.2,1:01.5", {}, (61.2, 61.5)),
        ("start,End Time - ss.msec", "1.2,1.5", {"end_column": "End Time - ss.msec"}, (1.2, 1.5)),
        ("xmin,xmax", "1.2,1.5", {}, (1.2, 1.5)),
        ("start,end", "0 days,NaT", {}, (0, None)),
    ],
)
def test_ways_to_write_a_segment(tmp_path, listed, header, cells, settings, segment):
    write_audio(tmp_path / "a.wav", noise(0, rate=8000), 8000)
    (row,) = listed("m.csv", f"file,{header}\na.wav,{cells}\n", **settings)
    assert (row.start, row.end) == segment


@given(st.integers(0, 10**9))
def test_times_are_read_as_pandas_writes_them(milliseconds):
    time = pd.Timedelta(milliseconds=milliseconds)
    cells = [str(time), time.isoformat(), str(time.to_pytimedelta())]
    assert read_times(cells) == pytest.approx(dict.fromkeys(cells, milliseconds / 1000))


@pytest.mark.parametrize("times", [("00:10:00,1", "00:10:02,5"), (0, 16000)])
def test_times_that_fit_no_file_name_the_flags_that_help(rows, load, refusal, times):
    timed = [row | {"start": times[0], "end": times[1]} for row in rows]
    timed[0] |= {"start": 0, "end": 0.1}
    for skip_bad in False, True:
        message = refusal(timed, skip_bad=skip_bad)
        mention(message, "--time-unit samples", "--start-column '' --end-column ''")
    assert facts(load(timed, start_column="", end_column="").utterances) == expected(rows)


def test_a_fault_in_every_row_is_the_only_one_named(rows, refusal):
    message = refusal([row | {"start": "soon", "end": 1} for row in rows])
    assert "Unusable times (24)" in message
    assert "train split" not in message


def test_official_splits_and_unknown_speakers(rows, load, refusal):
    splits = ["Train", "Train", "Train", "Development", "Test1", "Test2"]
    table = [
        {"FileName": row["file"], "EmoClass": row["label"], "SpkrID": row["speaker"]}
        | {"Usage": splits[i // 4]}
        for i, row in enumerate(rows)
    ]
    table[0]["SpkrID"] = table[12]["SpkrID"] = "Unknown"
    corpus = load(table)
    assert [len(corpus.only(name)) for name in ("train", "dev", "test")] == [12, 4, 8]
    assert (corpus.speakers.count(""), len(set(corpus.groups))) == (2, 8)
    mention(corpus.warnings, "unknown (1 in train, 1 in dev)")
    mention(refusal(table, split_column=""), "without a speaker (2)", "--skip-bad")
    assert len(load(table, split_column="", skip_bad=True)) == 22


def test_splits_in_the_names_need_no_speakers_if_one_is_dev(tmp_path, rows, load, refusal):
    table = []
    for i, row in enumerate(rows):
        name = f"{['train', 'devel', 'test'][i // 8]}_{i}.wav"
        (tmp_path / row["file"]).rename(tmp_path / name)
        table.append({"file_name": name, "label": row["label"] if i < 16 else "?"})
    corpus = load(table)
    assert {(u.file.split("_")[0], u.split) for u in corpus.utterances} == {
        ("train", "train"),
        ("devel", "dev"),
        ("test", "test"),
    }
    mention(corpus.warnings, "taken from its paths", "speakers of some rows are unknown")
    no_dev = table[:8] + table[16:]
    mention(refusal(no_dev), "no speaker column", "dev split", "--pattern '{speaker}'")
    assert len(set(load(no_dev, pattern="{speaker}").speakers)) == 16


def test_unknown_speakers_share_no_segment_across_splits(tmp_path, load):
    write_audio(tmp_path / "a.wav", noise(0, 6))
    spans = [(0, "train"), (1, "train"), (2.1, "train"), (2, "dev"), (4, "dev")]
    corpus = load(
        [
            {
                "file": "a.wav",
                "start": start,
                "end": start + 1,
                "label": "ab"[i % 2],
                "split": split,
            }
            for i, (start, split) in enumerate(spans)
        ]
    )
    assert sorted(u.start for u in corpus.utterances) == [0, 1, 2, 4]


def test_a_pattern_adds_what_a_manifest_lacks(rows, load, refusal):
    table = [{"wav": row["file"], "emo": row["label"], "split": row["split"]} for row in rows]
    assert facts(load(table, pattern="{speaker}_*_{label}.wav").utterances) == expected(rows)
    composed = load(table, pattern="{a}_*_{take}.wav", speaker_column="{a}-{a}")
    assert set(composed.speakers) == {f"s{i}-s{i}" for i in range(6)}
    mention(refusal(table, pattern="{speaker}_anger_*"), "do not fit", "wav/s0_calm_0.wav")
    assert len(load(rows, pattern="emodb")) == 24


def test_a_field_never_merges_classes_unnoticed(tmp_path):
    for name in "DC_sa01", "DC_su1", "JE_n01", "03a01Fa":
        (tmp_path / f"{name}.wav").touch()
    with pytest.raises(InputError, match=r"(?s)'s' for 'sa', 'su'.*:letters"):
        list_audio(tmp_path, DataSettings(pattern="{speaker}_{label}*.wav"))
    found = list_audio(tmp_path, DataSettings(pattern="emodb|{speaker}_{label:letters}*.wav"))
    assert [u.label for u in found] == ["happiness", "sa", "su", "n"]


def test_names_without_a_suffix_or_made_of_columns(tmp_path, rows, load, refusal):
    stems = [row | {"file": row["file"][4:-4]} for row in rows]
    assert facts(load(without(stems, "speaker"), pattern="{speaker}_*.wav").utterances) == expected(
        rows
    )
    parts = [row | {"Take": row["file"][-5]} for row in rows]
    made = load(without(parts, "file"), file_column="{speaker}_{label}_{take}")
    assert facts(made.utterances) == expected(rows)
    write_audio(tmp_path / "flac" / f"{stems[0]['file']}.flac", noise(0))
    mention(refusal(stems), "fit several recordings", "s0_anger_0.flac", "--audio-root")
    assert len(load(stems, audio_root=tmp_path / "wav")) == 24


def test_labels_join_by_speaker(tmp_path, rows, load, refusal):
    people = [{"ID": f"s{i}", "PHQ": i % 2, "Gender": "fm"[i > 2]} for i in (0, 1, 2, 3, 4, 9)]
    tables = [
        write_csv(tmp_path / "train_split.csv", people[:4]),
        write_csv(tmp_path / "full_test_split.csv", without(people[4:], "PHQ")),
    ]
    options = {"pattern": "{speaker}_*", "labels": tables, "label_column": "PHQ"}
    mention(refusal(tmp_path / "wav", **options), "'ID'", "--speaker-column")
    corpus = load(tmp_path / "wav", speaker_column="ID", **options)
    found = {(u.speaker, u.label, u.split, u.extras["Gender"]) for u in corpus.utterances}
    assert found == {(f"s{i}", str(i % 2), "train", "fffm"[i]) for i in range(4)} | {
        ("s4", "", "test", "m")
    }
    mention(corpus.warnings, "have no recording: 's9'", "4 recordings have no row")
    options["pattern"] = "s{speaker}_*"
    mention(refusal(tmp_path / "wav", speaker_column="ID", **options), "No recording fits", "'0'")


def test_a_table_of_speakers_as_it_is_saved(tmp_path):
    (tmp_path / "300_AUDIO.wav").touch()
    (tmp_path / "l.csv").write_text("Who,,Result\nParticipant ID,Name,Class\n300.0,Ann,patient\n")
    (row,) = list_audio(tmp_path, DataSettings(pattern="{speaker}_*", labels=tmp_path / "l.csv"))
    assert (row.speaker, row.label) == ("300", "patient")


def test_a_table_of_speakers_alone_is_told_how_to_join(refusal):
    message = refusal([{"Participant_ID": 300, "label": 1}])
    assert "--labels TABLE" in message
    assert "title" not in message


def test_labels_join_by_file(tmp_path, rows, load):
    table = write_csv(tmp_path / "l.csv", [r | {"file": r["file"][4:-4]} for r in reversed(rows)])
    assert facts(load(tmp_path / "wav", labels=table).utterances) == expected(rows)


def test_a_name_that_fits_two_recordings_joins_neither(tmp_path):
    for folder in "ab":
        write_audio(tmp_path / folder / "1.wav", noise(0))
    table = write_csv(tmp_path / "l.csv", [{"file": "1.wav", "label": "x"}])
    with pytest.raises(InputError, match="fit several recordings"):
        list_audio(tmp_path, DataSettings(labels=table))


def test_audio_and_class_names_within_parquet(tmp_path, rows, load):
    records = [
        {"audio": {"bytes": (tmp_path / r["file"]).read_bytes(), "path": "x.wav" if i else None}}
        | {
            "label": int(r["label"] == "calm"),
            "about": {"speaker": r["speaker"]},
            "set": r["split"],
        }
        for i, r in enumerate(rows)
    ]
    records[1]["audio"] = {"bytes": None, "path": rows[1]["file"]}
    features = {"label": {"_type": "ClassLabel", "names": ["anger", "calm"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.Table.from_pylist(records, metadata=metadata)
    pyarrow.parquet.write_table(table, tmp_path / "m.parquet")
    corpus = load(tmp_path / "m.parquet")
    assert corpus.digest == load(rows).digest
    next(u.path for u in corpus.utterances if u.file == "x.wav").write_text("damaged")
    assert load(tmp_path / "m.parquet").digest == corpus.digest


@pytest.mark.parametrize("second", ["Plain.", 'She left."'])
def test_quotes_in_unused_text_between_tabs(listed, second):
    text = f'client_id\tpath\tsentence\nA\ta.mp3\t"Come in\nB\tb.mp3\t{second}\nC\tc.mp3\tBye\n'
    assert [(u.file[0], u.speaker) for u in listed("m.tsv", text)] == [
        *zip("abc", "ABC", strict=True)
    ]


def test_json_in_one_document(tmp_path, listed):
    keyed = {name: {"wav": f"{{data_root}}/{name}.wav", "emo": "x", "spk_id": 7} for name in "ab"}
    for document in keyed, [*keyed.values()], {"version": 1, "data": [*keyed.values()]}:
        found = listed("m.json", json.dumps(document, indent=1))
        assert [(u.path, u.label, u.speaker) for u in found] == [
            (tmp_path / f"{name}.wav", "x", "7") for name in "ab"
        ]


def test_the_segments_of_lhotse_start_at_their_cut(tmp_path, listed):
    turns = [
        {"start": start, "duration": 1, "speaker": who, "custom": {"emotion": "x"}}
        for start, who in [(0.5, "A"), (2, "B")]
    ]
    recording = {"sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}]}
    cut = {"type": "MonoCut", "start": 10, "duration": 4, "channel": 1, "supervisions": turns}
    path = tmp_path / "cuts.jsonl.gz"
    path.write_bytes(gzip.compress(json.dumps(cut | {"recording": recording}).encode()))
    found = [
        (u.start, u.end, u.channel, u.speaker, u.label) for u in list_audio(path, DataSettings())
    ]
    assert found == [(10.5, 11.5, 2, "A", "x"), (12, 13, 2, "B", "x")]
    with pytest.raises(InputError, match="save_audios"):
        listed("cuts.jsonl", [{"type": "MixedCut", "tracks": []}])


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"ab": [0, 1]}, [("ab", 2), ("ab", None)]),
        ({"a": [0], "b": [1]}, [("b", None)]),
    ],
)
def test_resampled_cuts_of_several_channels(listed, files, found):
    sources = [{"type": "file", "channels": own, "source": name} for name, own in files.items()]
    recording = {"sources": sources, "transforms": [{"name": "Resample", "kwargs": {}}]}
    turns = [{"start": 0, "duration": 1, "channel": own} for own in [1, [0, 1]][: len(found)]]
    cut = {"type": "MultiCut", "start": 0, "duration": 2, "channel": [0, 1], "supervisions": turns}
    cuts = listed("cuts.jsonl", [cut | {"recording": recording}])
    assert [(u.file, u.channel) for u in cuts] == found
    with pytest.raises(InputError, match="save_audios"):
        listed("cuts.jsonl", [cut | {"recording": recording | {"transforms": [{"name": "Speed"}]}}])


def test_columns_that_seem_to_matter_are_named(rows, load):
    table = [row | {"cv_fold": 1, "t_from": 0} for row in without(rows, "split")]
    mention(load(table).warnings, "'cv_fold' looks like a split", "'t_from' looks like a time")
    assert "looks like" not in "".join(load(table, split_column="", start_column="").warnings)


def test_a_corrected_timeline_is_trained_on(tmp_path, load):
    answers = pd.DataFrame(
        {"start": [0, 0.3, 0.7], "end": [0.3, 0.5, 1], "label": ["calm", "", "clam"], "p_calm": 0.6}
    ).assign(status=["ok", "unfamiliar", "ok"])
    for i in range(3):
        write_audio(tmp_path / f"s{i}_call.flac", [*zip(noise(i, 1), noise(i + 9, 1), strict=True)])
        corrected = textgrid({"channel 2": answers}, 1).decode().replace("clam", "größe")
        (tmp_path / f"s{i}_call.TextGrid").write_text(corrected, "utf-16")
    grids = sorted(tmp_path.glob("*.TextGrid"))
    for data in tmp_path, tuple(grids):
        corpus = load(data, pattern="{speaker}_*.flac")
        assert sorted(
            (u.speaker, u.start, u.end, u.label, u.channel) for u in corpus.utterances
        ) == [
            (f"s{i}", *segment, 2)
            for i in range(3)
            for segment in [(0, 0.3, "calm"), (0.7, 1, "größe")]
        ]


def test_tiers_are_columns(tmp_path):
    grid, path = Textgrid(0, 9), tmp_path / "a.TextGrid"
    grid.addTier(PointTier("bell", [(1, "ding")], 0, 9))
    grid.addTier(IntervalTier("Speaker", [(0, 4, "Ann"), (4, 6, "Bo")], 0, 9))
    grid.addTier(IntervalTier("mood", [(1, 2, "x"), (3.9, 5, "y"), (7, 8, "z")], 0, 9))
    grid.addTier(IntervalTier("words", [(1, 2, "hello")], 0, 9))
    grid.save(str(path), "short_textgrid", includeBlankSpaces=True)
    with pytest.raises(InputError, match=r"'mood', 'words'.*--label-column"):
        list_audio(path, DataSettings())
    found = list_audio(path, DataSettings(label_column="mood"))
    assert [(u.label, u.speaker) for u in found] == [("x", "Ann"), ("y", "Bo"), ("z", "")]
    path.write_text("something else")
    with pytest.raises(InputError, match="not a TextGrid"):
        list_audio(path, DataSettings())


@pytest.mark.parametrize("end", ["", "\n", "\r"])
def test_the_last_interval_needs_no_end_of_line(listed, end):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 2, "<exists>", 1]
    lines += ['"IntervalTier"', '"label"', 0, 2, 2, 0, 1, '"x"', 1, 2, '"y"']
    found = listed("a.TextGrid", (end or "\n").join(map(str, lines)) + end)
    assert [u.label for u in found] == ["x", "y"]


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        (lambda i: {"phase": ["training", "test"][i % 2]}, "share the speakers 's0'"),
        (lambda i: {"usage": ["train", "test", "unused"][i // 8]}, "in none of"),
        (lambda i: {"old": ["train", "test"][i > 7], "new": ["train", "test"][i > 15]}, "disagree"),
    ],
)
def test_a_doubtful_split_is_named_and_not_used(rows, load, columns, doubt):
    plain = without(rows, "split")
    corpus = load([row | columns(i) for i, row in enumerate(plain)])
    mention(corpus.warnings, *(f"column {name!r}" for name in columns(0)), doubt)
    assert corpus.digest == load(plain).digest


def test_several_test_splits_are_told_apart_in_breakdowns(rows, load):
    names = {"s4": "Test1", "s5": "Test2"}
    corpus = load([row | {"split": names.get(row["speaker"], "Train")} for row in rows])
    assert {u.speaker: u.extras["split"] for u in corpus.only("test").utterances} == names
    mention(corpus.warnings, "'test1', 'test2' are scored together")


@pytest.mark.parametrize("column", ["onset_ms", "t_start", "offset_ms", "time_end"])
def test_a_lone_time_with_a_rare_name_is_no_segment(listed, caplog, column):
    (row,) = listed("m.csv", f"file,{column}\na.wav,40\n")
    assert (row.start, row.end, row.extras) == (None, None, {column: "40"})
    assert "looks like a time" in caplog.text


def test_a_list_of_words_cuts_no_utterance_of_one_word(listed):
    word = {"start": 0.1, "end": 0.2}
    found = listed("m.jsonl", [{"file": f"{n}.wav", "words": [word] * n} for n in (1, 2)])
    assert [u.end for u in found] == [None, None]


def test_a_field_called_name_is_kept_for_breakdowns(tmp_path):
    (tmp_path / "ann_1.wav").touch()
    (row,) = list_audio(tmp_path, DataSettings(pattern="{name}_{label}"))
    assert row.extras == {"name": "ann"}


def test_the_name_of_a_column_hints_at_the_labels(tmp_path, rows, load, refusal):
    people = [{"patient": f"s{i}", "PHQ_Binary": i % 2, "PHQ_Score": 3 * i} for i in range(6)]
    options = {"pattern": "{speaker}_*", "labels": write_csv(tmp_path / "l.csv", people)}
    for task, column in ("classification", "PHQ_Binary"), ("regression", "PHQ_Score"):
        corpus = load(tmp_path / "wav", task=task, **options)
        found = {(u.speaker, u.label) for u in corpus.utterances}
        assert found == {(each["patient"], str(each[column])) for each in people}
        mention(corpus.warnings, f"labels are taken from {column!r}")
    write_csv(options["labels"], [each | {"PTSD_Binary": 0} for each in people])
    mention(refusal(tmp_path / "wav", **options), "--label-column")


@pytest.mark.parametrize(
    ("table", "ends"),
    [
        ("onset,duration\nann,55,3", [None]),
        ("onset,age\nann,bulbar,60", [None]),
        ("start,end\nann,1,2", [2]),
        ("onset,duration\nann,1,2\nann,5,1", [3, 6]),
    ],
)
def test_the_onset_of_an_illness_is_no_segment(tmp_path, table, ends):
    (tmp_path / "ann_1.wav").touch()
    (tmp_path / "l.csv").write_text(f"speaker,{table}")
    found = list_audio(tmp_path, DataSettings(pattern="{speaker}_*", labels=tmp_path / "l.csv"))
    assert [u.end for u in found] == ends


@pytest.mark.parametrize("file_column", [None, "path"])
def test_embedded_audio_beside_the_paths_of_its_makers(tmp_path, rows, load, file_column):
    rows.append(rows[0] | {"file": "copy.wav", "label": "calm"})
    (tmp_path / "copy.wav").write_bytes((tmp_path / rows[0]["file"]).read_bytes())
    frame = pd.DataFrame(rows)
    files = frame.pop("file")
    frame["path"] = "/elsewhere/" + files
    frame["audio"] = [{"bytes": (tmp_path / f).read_bytes(), "path": f} for f in files]
    assert load(frame, file_column=file_column).digest == load(rows).digest


def test_a_split_anywhere_in_a_name(listed):
    found = listed("m.csv", "file,speaker\nmeld_train/1.wav,a\nmeld_test/1.wav,b\n")
    assert [u.split for u in found] == ["train", "test"]


@pytest.mark.parametrize("names", [("train/l.csv", "test/l.csv"), ("l.csv", "test.csv")])
def test_tables_of_labels_give_splits_and_may_have_lost_zeros(tmp_path, names):
    tables = [tmp_path / name for name in names]
    for table, text in zip(tables, ["7,a\n1,b", "01,c"], strict=True):
        table.parent.mkdir(exist_ok=True)
        table.write_text(f"speaker,label\n{text}")
    for speaker in "07", "1", "01":
        (tmp_path / f"{speaker}.wav").touch()
    found = list_audio(tmp_path, DataSettings(pattern="{speaker}", labels=tables))
    assert sorted((u.label, u.speaker, u.split) for u in found) == [
        ("a", "07", "train"),
        ("b", "1", "train"),
        ("c", "01", "test"),
    ]


def test_an_unclosed_quote_in_the_last_line_loses_no_cell(listed):
    (row,) = listed("m.tsv", 'path\tsentence\tlabel\na.mp3\t"Come in\tx')
    assert row.label == "x"
