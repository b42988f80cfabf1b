import csv
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from boaw_mlops.errors import InputError
from boaw_mlops.poolers import BoawStream
from boaw_mlops.poolers.openxbow import encode_file, export
from tests.poolers.fittings import fit, random_frames

WORDS = "codebookNumeric\n3;1;1;0.0;0.0\n0\n10\n20\n"
FRAMES = "u;1\nu;2\nu;-1\nu;9\n"


def table(lines):
    rows = list(csv.reader(lines, delimiter=";"))
    return [row[0] for row in rows], np.array([row[1:] for row in rows], float)


@pytest.fixture
def encode(tmp_path):
    def encode(frames=FRAMES, codebook=WORDS, norm=None):
        (tmp_path / "frames.csv").write_bytes(frames.encode())
        (tmp_path / "codebook").write_bytes(codebook.encode())
        return encode_file(tmp_path / "frames.csv", tmp_path / "codebook", norm)

    return encode


@pytest.mark.parametrize(
    ("name", "norm"),
    [("paper", 1), ("standardized-log", None), ("normalized-idf", 3), ("gaussian", 2)],
)
def test_bags_equal_those_of_openxbow(name, norm):
    if not os.environ.get("BOAW_TEST_OPENXBOW"):
        pytest.skip("BOAW_TEST_OPENXBOW is not set")
    folder = Path(os.environ["BOAW_TEST_OPENXBOW"])
    names, bags = table(encode_file(folder / "frames.csv", folder / f"{name}.codebook", norm))
    quoted, expected = table((folder / f"{name}.bags.csv").read_text().splitlines())
    assert [f"'{name}'" for name in names] == quoted
    assert_allclose(bags, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("codebook", "norm", "expected"),
    [
        (WORDS, None, [3, 1, 0]),
        (WORDS.replace("3;1;1", "3;1;2"), 1, [3, 3, 0]),
        (WORDS.replace("3;1;1", "3;1;2"), 2, [1.5, 1.5, 0]),
        ("idf\n1;4;1\n" + WORDS, 3, [1.8, 2.4, 0]),
        ("idf\n0;0;1\n" + WORDS, 2, [0, 0, 0]),
        ("log\nidf\n1;3;1\n" + WORDS, None, np.log10([4, 8, 1])),
        ("standardizeInput\n0;-2\n1;0.5\n" + WORDS, None, [1, 2, 1]),
        ("normalizeInput\nInfinity;-5\n1;0\n" + WORDS, None, [1, 3, 0]),
        (WORDS.replace("1;0.0", "1;1.0"), None, [2 * np.exp(-0.5) + np.exp(-2), np.exp(-0.5), 0]),
    ],
)
def test_bags_worked_out_by_hand(encode, codebook, norm, expected):
    assert_allclose(table(encode(FRAMES, codebook, norm))[1], [expected], rtol=1e-5)


def test_codebooks_take_consecutive_columns(encode):
    second = "codebookNumeric\n2;2;1;0.0;0.0\n0;0\n5;5\n"
    lines = encode("b;19;4;4\nb;1;6;5\na;11;0;1\n", WORDS + second)
    assert list(lines) == ["b;1.0;0.0;1.0;0.0;2.0", "a;0.0;1.0;0.0;1.0;0.0"]


@pytest.mark.parametrize(
    "settings",
    [
        {"weighting": "none", "frame_scaling": "raw"},
        {"weighting": "none", "frame_scaling": "minmax", "idf": True, "a": 1},
        {"weighting": "log", "sigma": 1.5},
        {"weighting": "sqrt"},
    ],
)
def test_an_exported_pooler_gives_the_same_bags(encode, settings):
    frames = random_frames()
    ((size, pooler, vectors),) = fit(BoawStream(N=64, **settings), frames)
    lines = [";".join(map(str, [row, *frame])) for row, u in enumerate(frames) for frame in u]
    bags = table(encode("\n".join(lines), export(pooler), norm=1))[1] / size
    expected = vectors**2 if settings["weighting"] == "sqrt" else vectors
    assert_allclose(bags, expected, rtol=1e-5, atol=1e-8)


def test_frames_as_windows_and_opensmile_write_them(encode):
    frames = "\ufeff'u'; 1e0\r\n\r\n'u' ;\"2\"\r\n;\r\nu;-1;\r\nu;+9"
    assert list(encode(frames)) == list(encode(FRAMES))


def test_names_stay_text(encode):
    assert table(encode('"a;b";1\n=1+1;1\nżółć;1\n'))[0] == ["a;b", "'=1+1'", "żółć"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"frames": "\n"}, "holds no frames"),
        ({"frames": "name;energy\nu;1\n"}, "line 1: 'energy' is not a usable number"),
        ({"frames": "u;1\nv;1,5\n"}, "line 2: '1,5' .* decimal point"),
        ({"frames": "u;nan\n"}, "'nan' is not a usable"),
        ({"frames": "u;1e30\n"}, "'1e30' is not a usable"),
        ({"frames": "u;0.01;1\n"}, "a name and 1 numbers .* found 3"),
        ({"frames": "u,1\n"}, "separated by ';'"),
        ({"frames": ";1\n"}, "name is empty"),
        ({"frames": "u;1\nv;1\nu;1\n"}, "line 3: 'u' comes back"),
        ({"codebook": "log\n"}, "no codebookNumeric"),
        ({"codebook": "codebookText\n" + WORDS}, "line 1: 'codebookText' is not expected"),
        ({"codebook": WORDS + "30\n"}, "line 6: '30' is not expected"),
        ({"codebook": WORDS.removesuffix("20\n")}, "cut short"),
        ({"codebook": WORDS.replace("3;1;1", "3;1;4")}, "no more assignments than words"),
        ({"codebook": WORDS.replace("0.0\n", "0.5\n")}, "off threshold"),
        ({"codebook": "idf\n1;1\n" + WORDS}, "line 2: expected 3 numbers"),
        ({"norm": 4}, "no norm 4"),
    ],
)
def test_faults_are_named_before_any_output(encode, fault, message):
    with pytest.raises(InputError, match=message):
        encode(**fault)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent"):
        encode_file(tmp_path / "frames.csv", tmp_path / "absent", None)
