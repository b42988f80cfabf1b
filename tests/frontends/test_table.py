from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from boaw_mlops.base.records import digest
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.extraction import look_up


def named(file, **fields):
    return Utterance(file=file, path=Path("/absent") / file, digest="same", **fields)


A, B = named("a.wav", row=2, label="1"), named("sub/b.wav", row=3, label="2")


@pytest.fixture
def table(tmp_path):
    def write(text, name="features.csv", **settings):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return FeatureTable(path=tmp_path / name, **settings)

    return write


def lists(rows):
    return [array.tolist() for array in rows]


@pytest.mark.parametrize(
    "text",
    [
        "file,x,y\nsub/b.wav,3,4\nunused.wav,NaN,\na.wav,1.5,-2\n",
        "\ufeffFile;x;y\r\nsub\\b.wav;3;4\r\n./a.wav;1,5;-2\r\n",
        ",file,Label,speaker_id,x,y\n0,a.wav,1,7,1.5,-2\n1,sub/b.wav,2,8,3,4\n",
        "file,start,end,x,y\na.wav,0,1.2,1.5,-2\nsub/b.wav,0 days,0 days 00:00:02,3,4\n",
        "name;frameIndex;frameTime;x;y\n'a.wav';0;0.0;1.5e+00;-2\n'sub/b.wav';0;0.0;3;4\n",
        '"file", "x", "y"\n "a.wav", 1.5, -2\n\n "sub/b.wav", 3, 4',
    ],
)
def test_rows_follow_the_utterances_and_hold_only_features(table, text):
    assert lists(table(text).rows_for([A, B])) == [[[1.5, -2]], [[3, 4]]]


@given(
    arrays(np.float32, (2, 3), elements=st.floats(-(2.0**100), 2.0**100, width=32)),
    st.sampled_from(["csv", "parquet"]),
)
def test_what_pandas_writes_is_read_exactly(tmp_path_factory, values, kind):
    path = tmp_path_factory.mktemp("table") / f"features.{kind}"
    getattr(pd.DataFrame(values, columns=[*"xyz"]).assign(file=[*"ab"]), f"to_{kind}")(path)
    rows = FeatureTable(path=path).rows_for([named("a"), named("b")])
    np.testing.assert_array_equal(np.concatenate(rows), values)


def test_the_arff_of_opensmile(table):
    names = ["name string", "frameTime numeric", "x numeric", "'y z' numeric", "class {a,b}"]
    head = "@relation r\n% note\n" + "".join(f"@attribute {name}\n" for name in names)
    features = table(f"{head}\n@data\n'sub/b.wav',0,3,4,?\n'a.wav',0,1.5e0,-2,a\n", "f.arff")
    assert lists(features.rows_for([A, B])) == [[[1.5, -2]], [[3, 4]]]
    assert features.bundled().columns == ("x", "y z")


@given(st.lists(st.tuples(st.sampled_from(["a", "./a", "b"]), st.integers(1, 2)), min_size=1))
def test_a_tidy_file_and_an_untidy_one_give_the_same_frames(tmp_path_factory, keys):
    path = tmp_path_factory.mktemp("table") / "features.csv"
    text = "".join(f"{file},{end - 1},{end},{i}\n" for i, (file, end) in enumerate(keys))
    segments = sorted({(file[-1], end) for file, end in keys})
    wanted = [named(file, start=end - 1, end=end) for file, end in segments]
    expected = [[[i] for i, (f, e) in enumerate(keys) if (f[-1], e) == own] for own in segments]
    for title in "", "Features, by frame\n":
        path.write_text(f"{title}file,start,end,x\n{text}")
        assert lists(FeatureTable(path=path, frames=True).rows_for(wanted)) == expected


def test_a_stray_quote_swallows_no_frames(table):
    frames = table('file,x,label\na.wav,1,"p\na.wav,2,q"\na.wav,3,r\n', frames=True)
    with pytest.raises(InputError, match="joins rows 2-3"):
        frames.rows_for([A])


def test_frames_keep_their_order(table):
    frames = table("file,x\na.wav,9\nsub/b.wav,5\na.wav,7\n", frames=True)
    assert lists(frames.rows_for([A, B])) == [[[9], [7]], [[5]]]


def test_segments_are_matched_by_time(table):
    segments = [named("a.wav", start=0.1 + 0.2), named("a.wav", end=0.3)]
    assert lists(table("file,start,end,x\na.wav,0,0.30,1\na.wav,0.3,,2\n").rows_for(segments)) == [
        [[2]],
        [[1]],
    ]


def test_a_frame_with_an_unreadable_time_is_not_dropped(table):
    frames = table("file,start,end,x\na.wav,1,2,5\na.wav,n/a,2,6\n", frames=True)
    with pytest.raises(InputError, match="row 3, column 'start': 'n/a'"):
        frames.rows_for([named("a.wav", start=1, end=2)])


def test_a_segment_never_gets_the_features_of_its_whole_recording(table):
    with pytest.raises(InputError, match=r"a\.wav, 1 s to 2 s"):
        table("file,x\na.wav,1\n").rows_for([named("a.wav", start=1, end=2)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,x\nc.wav,1\n", r"row 2 \(a.wav\)\s+row 3 \(sub/b.wav\)"),
        ("file,x\na.wav,1\na.wav,2\nsub/b.wav,3\n", r"(?s)a.wav: rows 2-3.*frames = true"),
        ("file,x\na.wav,NaN\nsub/b.wav,high\n", r"row 2, column 'x': 'NaN'\s+row 3.*'high'"),
        ("file,x,y\na.wav,1,\nsub/b.wav,1e39,1\n", r"row 2, column 'y': ''\s+row 3.*'1e39'"),
        ("clip,x\na.wav,1\n", "no column `file`"),
        ("file,label\na.wav,1\n", "no features"),
    ],
)
def test_faults_are_named(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text).rows_for([A, B])


@pytest.mark.parametrize(
    ("labels", "column", "refused"),
    [
        ("aabbcc", [7, 7, 0, 0, 3, 3], True),
        ("aabbcc", [1, 1, 0, 0, 0, 0], True),
        ("123456", [1, 2, 3, 4, 5, 6], True),
        ("aabbcc", [7, 7, 0, 0, 3, 4], False),
        ("aabbcc", [1, 1, 1, 1, 1, 1], False),
        ("112345", [0, 0, 1, 0, 1, 1], False),
    ],
)
def test_a_column_that_the_label_decides_is_refused(table, labels, column, refused):
    features = table("file,x,code\n")
    arrays = [np.float32([[0, value], [1, value]]) for value in column]
    with pytest.raises(InputError, match="value of 'code'") if refused else nullcontext():
        features.refuse_labels(arrays, list(labels))


def test_an_absent_table_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        FeatureTable(path=tmp_path / "absent.csv").check()


def test_audio_cannot_stand_in_for_the_table():
    with pytest.raises(InputError, match="'prosody'"):
        FeatureTable(path="a.csv", name="prosody").extract(np.zeros(1600))


def test_identity_follows_the_content_and_not_the_path(table):
    first = digest(table("file,x\na.wav,1\n").identity())
    assert digest(table("file,x\na.wav,1\n", "copy.csv").identity()) == first
    assert digest(table("file,x\na.wav,2\n").identity()) != first


def test_looking_up_needs_no_audio_and_follows_edits(table, cache):
    for x in (3, 4):
        file = look_up(table(f"file,x\na.wav,{x}\nsub/b.wav,5\n"), [A, B], cache)
        assert lists(file.open()) == [[[x]], [[5]]]


def test_two_recordings_of_one_name_never_share_a_row(table, cache):
    features = table("file,x\na.wav,1\n")
    ours, theirs = (named("a.wav", recording=content) for content in ("ours", "theirs"))
    look_up(features, [ours, ours], cache)
    with pytest.raises(InputError, match=r"both listed as 'a\.wav'"):
        look_up(features, [ours, theirs], cache)
