"""Segments as annotation tools, diarisers and subtitlers write them."""

import json
import shlex
import shutil
import subprocess

import pytest

from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from tests.corpus.samples import mention, noise, write_audio, write_csv

SPANS = [(0.05, 0.25, "anger"), (0.3, 0.55, "größe")]


def textgrid(spans):
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = 9\n'
    head += 'tiers? <exists>\nsize = 1\nitem []:\n item [1]:\n class = "IntervalTier"\n'
    head += f' name = "mood"\n xmin = 0\n xmax = 9\n intervals: size = {len(spans)}\n'
    return head + "".join(
        f' intervals [{i}]:\n xmin = {a} \n xmax = {b} \n text = "{text}" \n'
        for i, (a, b, text) in enumerate(spans, 1)
    )


def audacity(spans):
    return "".join(f"{a:.6f}\t{b:.6f}\t{text}\n" for a, b, text in spans)


def eaf(*tiers, media=""):
    """A tier is its attributes and its spans. A span of two items refers to another annotation."""
    slots, body = [], []
    for attributes, spans in tiers:
        body.append(f"<TIER {attributes}>")
        for *where, text in spans:
            n, value = len(slots) // 2, f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
            tag, links = (
                "REF_ANNOTATION",
                f'ANNOTATION_ID="r{len(body)}" ANNOTATION_REF="{where[0]}"',
            )
            if where[1:]:
                tag = "ALIGNABLE_ANNOTATION"
                links = (
                    f'ANNOTATION_ID="a{n}" TIME_SLOT_REF1="t{2 * n}" TIME_SLOT_REF2="t{2 * n + 1}"'
                )
                slots += ["" if t is None else f'TIME_VALUE="{t * 1000:.0f}"' for t in where]
            body.append(f"<ANNOTATION><{tag} {links}>{value}</{tag}></ANNOTATION>")
        body.append("</TIER>")
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{i}" {time}/>' for i, time in enumerate(slots))
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT><HEADER>{media}</HEADER>'
        f"<TIME_ORDER>{order}</TIME_ORDER>{''.join(body)}</ANNOTATION_DOCUMENT>"
    )


def srt(spans):
    return "".join(
        f"{i}\n00:00:{a:06.3f} --> 00:00:{b:06.3f}\n{text}\n\n".replace(".", ",", 2)
        for i, (a, b, text) in enumerate(spans, 1)
    )


def vtt(spans):
    cues = (f"00:{a:06.3f} --> 00:{b:06.3f} align:start\n{text}\n\n" for a, b, text in spans)
    return "WEBVTT\n\nNOTE 2 people\n\n" + "".join(cues)


def rttm(*turns):
    return "".join("SPEAKER {} {} {} {} <NA> <NA> {} <NA> <NA>\n".format(*turn) for turn in turns)


def region(start, end, control="label", **value):
    return {"from_name": control, "value": {"start": start, "end": end, "channel": 0, **value}}


def task(audio, *results, **fields):
    return {"id": 1, "data": {"audio": audio}, "annotations": [{"result": results, **fields}]}


@pytest.fixture
def read(tmp_path):
    """List a file with this content, beside the recording `a.wav`."""
    (tmp_path / "a.wav").touch()

    def read(name, content, *fields, **settings):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, "utf-8")
        found = list_audio(tmp_path / name, DataSettings(**settings))
        names = fields or ("start", "end", "label")
        return [tuple(getattr(u, name) for name in names) for u in found]

    return read


@pytest.mark.parametrize(
    ("suffix", "text", "settings"),
    [
        (".TextGrid", textgrid(SPANS), {}),
        (".txt", audacity(SPANS), {}),
        (".eaf", eaf(('TIER_ID="default"', []), ('TIER_ID="mood"', SPANS)), {}),
        (".srt", srt(SPANS), {"segments": "*.srt", "label_column": "text"}),
        (".en.vtt", vtt(SPANS), {"segments": "*.vtt", "label_column": "text"}),
        (
            "_turns.csv",
            "start;end;label\n0,05;0,25;anger\n0,3;0,55;größe",
            {"segments": "*_turns.csv"},
        ),
    ],
    ids=["Praat", "Audacity", "ELAN", "SRT", "WebVTT", "table"],
)
def test_every_format_gives_the_corpus_of_a_manifest(tmp_path, load, suffix, text, settings):
    rows, folder = [], tmp_path / "calls"
    for i, encoding in enumerate(["utf-8", "utf-8-sig", "utf-16"]):
        file = write_audio(folder / f"s{i}_1.wav", noise(i, 0.6))
        (folder / f"s{i}_1{suffix}").write_text(text, encoding, newline=["\n", "\r\n", "\r"][i])
        rows += [
            {"file": file, "start": a, "end": b, "label": x, "speaker": f"s{i}"}
            for a, b, x in SPANS
        ]
    write_audio(folder / "s9_1.wav", noise(9))
    (folder / "s9_1.txt").write_text("0 4000 What was said.")
    corpus = load(folder, pattern="{speaker}_*", **settings)
    assert corpus.digest == load(rows).digest
    mention(corpus.warnings, "no segments", "s9_1.wav")
    files = tuple(folder.glob(f"s[012]_1{suffix}"))
    assert load(files, pattern="{speaker}_*", **settings).digest == corpus.digest


def test_a_draft_and_its_correction_need_a_choice(tmp_path, read, refusal):
    read("a.TextGrid", textgrid(SPANS))
    read("a.eaf", eaf(('TIER_ID="mood"', SPANS[:1])))
    mention(refusal(tmp_path), "'a.TextGrid', 'a.eaf'", "--segments")
    assert len(list_audio(tmp_path, DataSettings(segments="*.eaf"))) == 1


def test_numbers_in_a_long_textgrid(read):
    spans = [(-0.5, 6.25e-05, "x"), (6.25e-05, "1E1", 'item [2]: ""3"" !')]
    expected = [(0, 6.25e-05, "x"), (6.25e-05, 10, 'item [2]: "3" !')]
    assert read("a.TextGrid", textgrid(spans)) == expected
    with pytest.raises(InputError, match="start '-2'"):
        read("a.TextGrid", textgrid([(-2, 3, "x")]))


def test_a_textgrid_that_is_cut_short_is_refused(read):
    with pytest.raises(InputError, match="not a whole one"):
        read("a.TextGrid", textgrid(SPANS).partition(" intervals [2]")[0])


def test_points_and_frequencies_in_a_label_track(read, caplog):
    assert read("a.txt", "1,5\t2\tx\n\\\t-1\t6334.5\n3\t3\tclick\n4\t5\t\n") == [
        (1.5, 2, "x"),
        (4, 5, ""),
    ]
    mention(caplog.text, "1 labels", "mark a point")
    with pytest.raises(InputError, match="Line 2 of"):
        read("a.txt", "1\t2\tx\n3 4 y\n")


def test_participants_dependent_tiers_and_the_offset_in_elan(tmp_path, read):
    (tmp_path / "the call.flac").touch()
    media = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/v.mp4" MIME_TYPE="video/mp4"/>'
    media += '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/the%20call.wav" MIME_TYPE="audio/x-wav" '
    document = eaf(
        ('TIER_ID="words@A" PARTICIPANT="Ann"', [(1, 3, "so"), (None, 4, "well")]),
        ('TIER_ID="Bo_words" PARTICIPANT="Bo"', [(2, 3, "no")]),
        ('TIER_ID="emotion@A" PARENT_REF="words@A"', [("a0", "calm")]),
        ('TIER_ID="Bo_emotion" PARTICIPANT="Bo"', [("a2", "anger")]),
        media=media + 'TIME_ORIGIN="500"/>',
    )
    fields = "path", "start", "end", "label", "speaker", "extras"
    assert read("notes.eaf", document, *fields) == [
        (tmp_path / "the call.flac", 1.5, 3.5, "calm", "Ann", {"words": "so"}),
        (tmp_path / "the call.flac", 2.5, 3.5, "anger", "Bo", {"words": "no"}),
    ]
    with pytest.raises(InputError, match="'well' of 'words' has no times"):
        read("a.eaf", document, label_column="words")
    with pytest.raises(InputError, match="not a whole ELAN file"):
        read("a.eaf", document[:-30])


@pytest.mark.parametrize(("unit", "times"), [("ss.msec", "1.2\t1.5"), ("msec", "1200\t1500")])
def test_the_table_that_elan_exports(tmp_path, read, unit, times):
    text = f"Begin Time - {unit}\tEnd Time - {unit}\temotion\tFile\n{times}\tx\ta.eaf\n"
    assert read("export.txt", text, "path", "start", "end") == [(tmp_path / "a.wav", 1.2, 1.5)]


def test_a_diariser_numbers_its_speakers_anew_in_each_recording(tmp_path, read):
    (tmp_path / "b.flac").touch()
    text = ";; turns\nSPKR-INFO a 1 <NA> <NA> <NA> unknown Ann <NA> <NA>\n" + rttm(
        ("a", 1, 0.1, 0.2, "SPEAKER_00"),
        ("a", 1, 0.2, 1, "Ann"),
        ("b", 1, 0, 1, "SPEAKER_00"),
        ("b", 2, 0, 2, "Ann"),
    )
    assert read("all.rttm", text, "file", "channel", "start", "end", "speaker") == [
        ("a", None, 0.1, 0.3, "a/SPEAKER_00"),
        ("a", None, 0.2, 1.2, "a/Ann"),
        ("b", 1, 0, 1, "b/SPEAKER_00"),
        ("b", 2, 0, 2, "b/Ann"),
    ]
    assert read("all.rttm", text, "file", where="speaker=SPEAKER_00") == [("a",), ("b",)]
    assert read("a.rttm", rttm(("waveform", 1, 0, 1, "x")), "path") == [(tmp_path / "a.wav",)]
    with pytest.raises(InputError, match=r"Line 1 .*no space within a name"):
        read("a.rttm", "SPEAKER a 1 0 1 <NA> <NA> Ann Lee <NA>")


def test_turns_that_a_folder_leaves_unused_are_named(tmp_path, read, caplog):
    read("a.rttm", rttm(("a", 1, 0, 1, "x")))
    assert [u.end for u in list_audio(tmp_path, DataSettings())] == [None]
    mention(caplog.text, "--segments '*.rttm'")


@pytest.mark.parametrize(
    ("texts", "speakers"),
    [
        (
            ["<v Ann Lee>Hi</v>", "<v.loud Bo>No: never", "<v Bo>Hi\n<v Cy>Hi"],
            ["Ann Lee", "Bo", ""],
        ),
        (["[SPEAKER_01]: Hi", "[music]", "Well"], ["a/SPEAKER_01", "", ""]),
        (["Ann Lee: Hi", "Bo: At 10:30", "Yes"], ["Ann Lee", "Bo", ""]),
        (["Listen: no", "Hi", "Yes"], ["", "", ""]),
    ],
)
def test_speakers_in_subtitles(read, texts, speakers):
    spans = [(i, i + 1, text) for i, text in enumerate(texts)]
    for name, text in ("a.srt", srt(spans)), ("a.vtt", vtt(spans)):
        assert [speaker for (speaker,) in read(name, text, "speaker")] == speakers


def test_a_mistyped_cue_is_not_skipped(read):
    for name, text in ("a.srt", srt(SPANS)), ("a.vtt", vtt(SPANS)):
        with pytest.raises(InputError, match="1 cues"):
            read(name, text.replace("300 -->", "300 ->"))


def test_only_the_participants_turns_of_an_interview(tmp_path):
    turns = "start_time\tstop_time\tspeaker\tvalue\n0\t1\tEllie\thi\n1\t2\tParticipant\tyes\n"
    for number in 300, 3001:
        (tmp_path / f"{number}_AUDIO.wav").touch()
        (tmp_path / f"{number}_TRANSCRIPT.csv").write_text(turns)
    people = [{"Participant_ID": 300, "label": "x"}, {"Participant_ID": 3001, "label": "y"}]
    settings = {
        "segments": "*_TRANSCRIPT.csv",
        "pattern": "{Participant_ID}_*",
        "speaker_column": "Participant_ID",
        "labels": write_csv(tmp_path / "people.csv", people),
    }
    found = list_audio(tmp_path, DataSettings(**settings, where={"speaker": "Participant"}))
    assert sorted((u.speaker, u.path.name, u.start, u.label) for u in found) == [
        ("300", "300_AUDIO.wav", 1, "x"),
        ("3001", "3001_AUDIO.wav", 1, "y"),
    ]
    with pytest.raises(InputError, match="holds 'Ellie', 'Participant'"):
        list_audio(tmp_path, DataSettings(**settings, where="speaker=Patient"))
    (tmp_path / "300_TRANSCRIPT.csv").write_text(turns.replace("stop_time", "end"))
    with pytest.raises(InputError, match="different columns"):
        list_audio(tmp_path, DataSettings(**settings))
    (tmp_path / "300_TRANSCRIPT.csv").write_text(f"Exported today\n{turns}")
    with pytest.raises(InputError, match="no column of starts"):
        list_audio(tmp_path, DataSettings(**settings))


def test_regions_in_each_export_of_label_studio(tmp_path, read, caplog):
    regions = [region(a, b, labels=[text]) for a, b, text in SPANS]
    full = [task("a.wav", *regions), task("b.wav", *regions, was_cancelled=True)]
    flat = {"annotation_id": 1, "annotator": 1, "audio": "a.wav", "lead_time": 2}
    values = [each["value"] for each in regions]
    assert read("full.json", full) == read("min.json", [flat | {"label": values}]) == SPANS
    mention(caplog.text, "without a region", "rows 2")
    table = write_csv(tmp_path / "t.csv", [flat | {"label": json.dumps(values)}])
    text = table.read_text()
    assert read("export.csv", text.replace("annotator", "ANNOTATOR")) == SPANS
    with pytest.raises(InputError, match="not as Label Studio exports"):
        read("export.csv", text.replace("]}]", ""))


@pytest.mark.parametrize("control", ["label", "tone"])
def test_a_control_in_full_width_letters_keeps_its_regions(read, control):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in control)
    names = zip([wide, control], SPANS, strict=True)
    regions = [region(a, b, name, labels=[text]) for name, (a, b, text) in names]
    flat = {"annotation_id": 1, "annotator": 1, "audio": "a.wav"}
    rows = [flat | {each["from_name"]: [each["value"]]} for each in regions]
    for column in None, control, wide:
        assert read("full.json", [task("a.wav", *regions)], label_column=column) == SPANS
        assert read("min.json", rows, label_column=column) == SPANS


@pytest.mark.parametrize("name", [{}, {"from_name": ""}, {"from_name": None}])
def test_a_region_without_a_control_is_refused(read, name):
    whole, relation = region(0, 1, labels=["x"]), {"type": "relation"}
    assert read("full.json", [task("a.wav", whole, relation)]) == [(0, 1, "x")]
    with pytest.raises(InputError, match="row 1 has no from_name"):
        read("full.json", [task("a.wav", whole, {"value": whole["value"], **name})])


def test_choices_for_each_region_in_label_studio(read):
    results = [region(0, 2, "who", labels=["Ann"]), region(0.5, 1.5, "who", labels=["Bo"])]
    results += [region(0, 2, "emotion", choices=["x"]), region(0.5, 1.5, "emotion", choices=["y"])]
    found = read("full.json", [task("a.wav", *results)], "label", "speaker", speaker_column="who")
    assert found == [("x", "Ann"), ("y", "Bo")]
    with pytest.raises(InputError, match="full JSON"):
        read(
            "min.json", [{"annotation_id": 1, "annotator": 1, "audio": "a", "emotion": ["x", "x"]}]
        )


@pytest.mark.parametrize(
    ("address", "file"),
    [
        ("/data/upload/3/0a1b2c3d-ann_take_1.wav", "day 1/ann_take (1).wav"),
        ("/data/upload/3/0a1b2c3d-ann_1.wav", "upload/3/0a1b2c3d-ann_1.wav"),
        ("/data/local-files/?d=study/day%201/ann_1.wav", "day 1/ann_1.wav"),
        ("s3://bucket/study/ann_1.wav", "ann_1.wav"),
    ],
)
def test_the_addresses_of_label_studio_lead_to_the_users_files(tmp_path, read, address, file):
    write_audio(path := tmp_path / "audio" / file, noise(0))
    export = [task(address, {"from_name": "mood", "value": {"choices": ["calm"]}})]
    settings = {"audio_root": tmp_path / "audio", "pattern": "{speaker}_*"}
    found = read("export.json", export, "path", "end", "label", "speaker", **settings)
    assert found == [(path, None, "calm", "ann")]


def test_each_file_may_be_a_speaker_and_start_a_little_early(read):
    found = read(
        "m.csv", "file,start,end\na,-0.4575,1.4", "speaker", "start", speaker_column="file"
    )
    assert found == [("a", 0)]


@pytest.mark.skipif(not shutil.which("awk"), reason="The recipe needs awk")
def test_the_recipe_for_the_ratings_of_iemocap(tmp_path, refusal):
    (folder := tmp_path / "Session1/dialog/EmoEvaluation").mkdir(parents=True)
    write_audio(tmp_path / "Session1/sentences/wav/Ses01F_impro01_M000.wav", noise(0))
    (ratings := folder / "Ses01F_impro01.txt").write_text(
        "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
        "[1.0 - 3.0]\tSes01F_impro01_M000\tang\t[2.0, 3.0, 3.5]\nC-E1:\tAnger;\t()\n\n"
        "[4.0 - 5.0]\tSes01F_impro01_M001\txxx\t[2.0, 3.0, 3.5]\n"
    )
    mention(refusal(ratings), "IEMOCAP")
    _, listing, check = refusal(tmp_path).splitlines()
    subprocess.run(listing, shell=True, cwd=tmp_path, check=True)
    _, _, table, _, pattern, _, column = shlex.split(check)
    (found,) = list_audio(tmp_path / table, DataSettings(pattern=pattern, speaker_column=column))
    assert (found.path.is_file(), found.label, found.speaker) == (True, "ang", "01M")


def test_two_files_of_one_kind_for_a_recording_need_a_choice(tmp_path, read, refusal):
    media = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///x/a.wav"/>'
    for name in "a.eaf", "a_corrected.eaf":
        read(name, eaf(('TIER_ID="mood"', SPANS), media=media))
    mention(refusal(tmp_path), "'a.eaf', 'a_corrected.eaf'", "--segments")


@pytest.mark.parametrize("link", ["a.wav", "old/b.wav"])
def test_an_elan_file_prefers_its_namesake_to_a_stale_link(tmp_path, read, link):
    for name in "old/b.wav", "b.wav":
        write_audio(tmp_path / name, noise(0))
    media = f'<MEDIA_DESCRIPTOR MEDIA_URL="file://{tmp_path / link}" MIME_TYPE="audio/x-wav"/>'
    tier = 'TIER_ID="mood"', SPANS[:1]
    assert read("b.eaf", eaf(tier, media=media), "path") == [(tmp_path / "b.wav",)]
    media += '<MEDIA_DESCRIPTOR MEDIA_URL="file:///x/c.mp4" MIME_TYPE="video/mp4"/>'
    (tmp_path / "c.mp4").touch()  # It is linked too, so the link to the sound is meant.
    assert read("c.eaf", eaf(tier, media=media), "path") == [(tmp_path / link,)]


def test_annotators_who_mark_the_same_speech(tmp_path, load, refusal):
    def export(name, *annotators):
        tasks = [task(f"s{i}_1.wav") for i in range(3)]
        for each in tasks:
            each["annotations"] = [
                {"completed_by": n, "result": [region(a, b, labels=[x]) for a, b, x in spans]}
                for n, spans in enumerate(annotators, 1)
            ]
        (tmp_path / name).write_text(json.dumps(tasks))
        return tmp_path / name

    for i in range(3):
        write_audio(tmp_path / f"s{i}_1.wav", noise(i, 1))
    first = [(0, 0.3, "x"), (0.3, 0.6, "y"), (0.6, 0.9, "x")]
    second = [(0.03, 0.31, "x"), (0.33, 0.61, "y"), (0.63, 0.91, "y")]
    flags = {"pattern": "{speaker}_*", "hold_out_test": False}
    both = export("both.json", first, second)
    for data in both, (export("a.json", first), export("b.json", second)):
        corpus = load(data, **flags)
        assert sorted((u.start, u.end, u.label) for u in corpus.utterances)[::3] == first[:2]
        assert len(corpus) == 6
        mention(corpus.warnings, "disagree", "0.63 s to 0.91 s")
    assert len(load(both, **flags, where="annotator=2")) == 9
    mention(refusal(export("all.json", first[2:], second[2:]), **flags), "disagree", "--where")
    windows = [
        {"file": f"s{i}_1.wav", "speaker": i, "start": a, "end": b, "label": x}
        for i in range(3)
        for a, b, x in first + second
    ]
    assert len(load(windows, hold_out_test=False)) == 18
