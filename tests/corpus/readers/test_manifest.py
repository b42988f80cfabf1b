import csv
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.text import read_numbers
from boaw_mlops.errors import InputError
from tests.corpus.samples import mention

CLEAN = """file,label,speaker,split,start,end
a.wav,größe,NA,train,0.5,1.25
b.wav,None,01,dev,1.234,2
c.wav,a/b 50%,1,test,0,3
"""
EXPECTED = [
    ("a.wav", "größe", "NA", "train", 0.5, 1.25),
    ("b.wav", "None", "01", "dev", 1.234, 2),
    ("c.wav", "a/b 50%", "1", "test", 0, 3),
]
HEADER, BODY = CLEAN.split("\n", 1)
NAMES = HEADER.split(",")
GERMAN = CLEAN.replace(",", ";").replace(".", ",").replace(",wav", ".wav").replace("\n", "\r\n")
FRAME = pd.DataFrame(EXPECTED, columns=NAMES)
SPEECH = '1.25\t"Hello," she said, "yes", no'
R_TABLE = '"file" "label"\n"1" "a.wav" "x"\n"2" "b.wav" "y"\n'


def read(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    utterances = list_audio(path, DataSettings(**settings))
    return [(u.file, u.label, u.speaker, u.split, u.start, u.end) for u in utterances]


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "german excel": GERMAN.encode("utf-8-sig"),
    "excel unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " ,\u00a0 "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "title": "My recordings\n\n" + CLEAN,
    "title from excel": "Recordings, by speaker, 2nd try;;;;;\n\n" + GERMAN,
    "commas in a name": GERMAN.replace("end", "end;Notiz (laut, leise, hoch, tief, rau, a, b, c)"),
    "praat": CLEAN.replace("start,end", "tmin,tmax"),
    "raven": CLEAN.replace("start,end", "Begin Time (s),End Time (s)"),
    "quoted speech": (HEADER + ",text\n" + BODY).replace(",", "\t").replace("1.25", SPEECH),
    "separator line": "sep=;\r\n" + GERMAN,
    "capitals": HEADER.upper() + "\n" + BODY,
    "synonyms": "File name,Emotion,Speaker ID,Partition,Start (s),End (s)\n" + BODY,
    "split names": CLEAN.replace("train", "Train").replace("dev", "val").replace("test", "TEST"),
    "devel": CLEAN.replace("dev", "devel"),
    "joined files": CLEAN.replace("c.wav", HEADER + "\nc.wav"),
    "decomposed letters": CLEAN.replace("ö", "o\u0308"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "pandas": FRAME.to_csv(),
    "r": FRAME.to_csv(quoting=csv.QUOTE_NONNUMERIC),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms_give_the_clean_rows(tmp_path, form):
    assert read(tmp_path / "m.csv", FORMS[form]) == EXPECTED


def test_other_table_formats_give_the_clean_rows(tmp_path):
    FRAME.to_excel(tmp_path / "m.xlsx", startrow=2, startcol=1, index=False)
    FRAME.set_index("file").to_parquet(tmp_path / "m.parquet")
    FRAME.to_json(tmp_path / "m.jsonl", orient="records", lines=True)
    for name in "m.xlsx", "m.parquet", "m.jsonl":
        assert read(tmp_path / name) == EXPECTED


def test_typed_cells_become_the_text_that_was_typed(tmp_path):
    frame = pd.DataFrame({"file": ["a", "b"], "label": [2, None], "speaker": [10, 2**60 + 1]})
    frame.to_parquet(tmp_path / "m.parquet")
    expected = [("a", "2", "10"), ("b", "", str(2**60 + 1))]
    assert [row[:3] for row in read(tmp_path / "m.parquet")] == expected


def test_a_workbook_with_two_manifests_needs_a_choice(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    for title in "old", "new":
        sheet = book.create_sheet(title)
        for row in ["file"], [f"{title}.wav"]:
            sheet.append(row)
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(InputError, match=r"'old', 'new'.*--table"):
        read(tmp_path / "m.xlsx")
    assert read(tmp_path / "m.xlsx", table="new")[0][0] == "new.wav"


def test_the_separator_and_the_time_columns_can_be_named(tmp_path):
    path = tmp_path / "m.txt"
    spaced = FRAME.to_csv(sep=" ", index=False, quoting=csv.QUOTE_NONNUMERIC)
    assert read(path, spaced, separator=" ") == EXPECTED
    assert read(path, "Recordings\n" + CLEAN.replace(",", "\t"), separator="tab") == EXPECTED
    with pytest.raises(InputError, match="one character"):
        read(path, separator=";;")
    renamed = CLEAN.replace("start,end", "von,bis")
    assert read(path, renamed, start_column="von", end_column="bis") == EXPECTED


def test_a_bare_na_among_quoted_text_is_missing(tmp_path):
    text = '"file","speaker"\n"a",NA\n"b","NA"\n"c","x,NA,y"\n'
    assert [row[2] for row in read(tmp_path / "m.csv", text)] == ["", "NA", "x,NA,y"]
    assert read(tmp_path / "m.csv", '"file","speaker"\na,NA\n')[0][2] == "NA"


def test_error_cells_are_refused(tmp_path):
    FRAME.assign(label=["x", "#N/A", "#REF!"]).to_excel(tmp_path / "m.xlsx", index=False)
    with pytest.raises(InputError, match="rows 3-4, such as #N/A in B3"):
        read(tmp_path / "m.xlsx")


def test_a_legacy_encoding_is_never_guessed(tmp_path):
    with pytest.raises(InputError, match=r"Line 2 .*--encoding cp1252"):
        read(tmp_path / "m.csv", CLEAN.encode("cp1252"))
    assert read(tmp_path / "m.csv", encoding="cp1252") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("m.csv", "", ["no rows"]),
        ("m.csv", HEADER, ["no rows"]),
        ("m.csv", BODY, ["no file column", "--file-column"]),
        ("m.csv", CLEAN.replace("0.5", "0,5"), ["more cells", "rows 2"]),
        ("m.csv", CLEAN.replace("None", '"None'), ["rows 3-4", "quote"]),
        ("m.csv", HEADER + '\n"' + "a" * 200_000, ["Row 2", "unclosed quote"]),
        ("m.tsv", 'file\tlabel\ttext\na\t"I go\tx\nb\t\ty\nc\tnow."\tz\n', ["rows 2-4", "quote"]),
        ("m.csv", "Recordings\n" + GERMAN, ["'Recordings'", "title above the header"]),
        ("m.txt", R_TABLE, ["--separator ' '", "write.table"]),
        ("m.tsv", R_TABLE.replace(" ", "\t"), ["rows 2-3", "row.names = FALSE"]),
        ("m.json", FRAME.to_json(), ["orient='records', lines=True"]),
        ("m.json", FRAME.to_json(orient="split"), ["orient='records', lines=True"]),
        ("m.csv", CLEAN.replace("dev", "fold1"), ["row 3: 'fold1'", "train, dev or test"]),
        ("m.csv", CLEAN.replace("dev", ""), ["Unknown splits", "row 3"]),
        ("m.csv", CLEAN.replace("1.234", '"1,234"'), ["row 3", "'1,234'", "thousands"]),
        ("m.csv", CLEAN.replace("0.5", "0:75"), ["row 2", "'0:75'", "seconds"]),
        ("m.csv", CLEAN.replace("0.5", ""), ["row 2", "start ''"]),
        ("feats.scp", "a b", ["wav.scp"]),
        ("m.csv", CLEAN.replace("0.5", "-1"), ["row 2", "'-1'"]),
        ("m.csv", CLEAN.replace("0.5", "9"), ["row 2", "start before the end"]),
        ("m.csv", CLEAN.replace("end", "until"), ["'start' has no counterpart"]),
        ("m.csv", CLEAN.replace("label", "Speaker"), ["'Speaker' and 'speaker'"]),
        ("m.csv", "Title\n\n" + CLEAN.replace("b.wav", ""), ["name no file", "row 5"]),
        ("m.xlsx", CLEAN, ["not an xlsx"]),
        ("m.parquet", CLEAN, ["not a Parquet"]),
        ("m.jsonl", '{"file": "a"}\n{"file": ', ["Line 2", "not JSON"]),
        ("m.jsonl", '["a.wav"]', ["Row 1", "one on each line"]),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, name, content, parts):
    with pytest.raises(InputError) as error:
        read(tmp_path / name, content)
    mention(str(error.value), *parts)


cells = st.text("aZ09ßж語 ,;\t|\"'\n=<>%/.#", min_size=1).filter(lambda s: s == s.strip())


@given(
    st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.permutations(range(3)),
)
def test_any_text_survives(tmp_path_factory, records, separator, encoding, order):
    folder, text = tmp_path_factory.mktemp("table"), io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([row[i] for i in order] for row in [NAMES, *records])
    lines = "\n".join(json.dumps(dict(zip(NAMES, row, strict=False))) for row in records)
    assert [row[:3] for row in read(folder / "m.jsonl", lines.encode(encoding))] == records
    content = text.getvalue().encode(encoding)
    if any("\n" in cell and separator in cell for row in records for cell in row):
        with pytest.raises(InputError, match="joins rows"):
            read(folder / "m.csv", content)
    else:
        assert [row[:3] for row in read(folder / "m.csv", content)] == records


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"))
def test_numbers_survive_either_decimal_mark(values, mark):
    cells = {repr(value).replace(".", mark): value for value in [0.5, 1.234, *values]}
    assert read_numbers(cells) == cells


def test_what_only_python_takes_for_a_number_is_none():
    assert read_numbers(["nan", "inf", "1_0", "1e999", "1.234,5", ""]) == {}


def test_a_table_like_that_of_nemo(tmp_path, rows, load):
    lines = [f"{r['file'][4:]}\t{r['label']}\tAla, ma; kota\t  {r['speaker']}" for r in rows]
    (tmp_path / "data.tsv").write_text(
        "\n".join(["file_id\temotion\traw_text\tspeaker_id", *lines])
    )
    corpus = load(tmp_path / "data.tsv", audio_root=tmp_path / "wav")
    assert sorted((u.file, u.label, u.speaker) for u in corpus.utterances) == [
        (r["file"][4:], r["label"], r["speaker"]) for r in rows
    ]
    assert corpus.utterances[0].extras == {"raw_text": "Ala, ma; kota"}


def test_flags_name_other_columns(rows, load, refusal):
    clean = load(rows)
    renamed = [dict(zip(["Datei", "Gefühl", "Wer", "Teil"], r.values(), strict=True)) for r in rows]
    mention(refusal(renamed), "--file-column", "--label-column", "--speaker-column", "'Gefühl'")
    flags = {"file_column": "Datei", "speaker_column": "wer", "split_column": "Teil"}
    assert load(renamed, label_column="Gefühl", **flags).digest == clean.digest
    mention(refusal(renamed, label_column="mood", **flags), "--label-column is 'mood'")


def test_two_synonyms_need_a_choice_but_the_own_name_wins(rows, load, refusal):
    rows = [row | {"emotion": row["label"].upper(), "class": "x"} for row in rows]
    assert set(load(rows).labels) == {"anger", "calm"}
    for row in rows:
        del row["label"]
    mention(refusal(rows), "'emotion' and 'class'", "--label-column")


def test_paths_of_all_kinds_resolve_from_any_directory(tmp_path, rows, load, monkeypatch):
    clean = load(rows)
    rows[0]["file"] = str(tmp_path / rows[0]["file"])
    rows[1]["file"] = f"../{tmp_path.name}/{rows[1]['file']}"
    rows[2]["file"] = ".\\" + rows[2]["file"].replace("/", "\\")
    load(rows)
    monkeypatch.chdir(tmp_path / "wav")
    assert load(type(tmp_path)("..")).digest == clean.digest


def test_missing_files_are_listed_with_row_and_path(tmp_path, rows, refusal):
    rows[0]["file"], rows[5]["file"], rows[6]["file"] = "gone.wav", "wav", "x" * 5000
    message = refusal(rows)
    mention(
        message, f"row 2 (gone.wav): tried {tmp_path}/gone.wav", "row 7", "row 8", "--audio-root"
    )


def test_very_many_bad_rows_are_all_named_but_briefly(rows, refusal):
    message = refusal(rows + [rows[0] | {"file": f"{i}.wav"} for i in range(500)])
    mention(message, "Missing files (500)", "row 75 ", "and rows 76-525")
    assert len(message.splitlines()) < 60
