import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.base.spreadsheet import write_csv


def written(table):
    stream = io.StringIO()
    write_csv(table, stream)
    return list(csv.reader(io.StringIO(stream.getvalue(), newline="")))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "-", "-inf"])
def test_formulas_become_text_in_cells_and_headers(text, dtype):
    table = pd.DataFrame({text: pd.Series([text], dtype=dtype)})
    assert written(table) == [[f"'{text}"], [f"'{text}"]]
    assert table[text].tolist() == [text]


@pytest.mark.parametrize("text", ["-1", "+2", "-0.5", "-.5", "-1e-05", "01", "NA", "a=b", "größe"])
def test_numbers_and_ordinary_text_stay_as_they_are(text):
    assert written(pd.DataFrame({text: [text]})) == [[text], [text]]


def test_missing_values_numbers_and_repeated_headers_survive(tmp_path):
    table = pd.DataFrame([["=怒", -1, None], [None, 2, -0.25]], columns=["a", "a", 3], index=[7, 5])
    write_csv(table, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes() == "a,a,3\n'=怒,-1,\n,2,-0.25\n".encode()


def test_whole_numbers_stay_whole_beside_gaps():
    table = pd.DataFrame({"N": [64, None], "C": [1.0, 2.0]}, dtype=object)
    assert written(table)[1:] == [["64", "1.0"], ["", "2.0"]]


@given(st.lists(st.text('=+-@\r\n\t",a '), min_size=1, max_size=5))
def test_no_text_adds_a_cell_or_starts_a_formula(texts):
    rows = written(pd.DataFrame({"n": range(len(texts)), "text": texts}))[1:]
    assert [number for number, _ in rows] == [str(n) for n in range(len(texts))]
    assert not any(text.lstrip().startswith(tuple("=+-@")) for _, text in rows)
