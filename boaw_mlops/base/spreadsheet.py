"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"\t|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def write_csv(table: pd.DataFrame, file: Path | TextIO, *, header: bool = True) -> None:
    """Write UTF-8 without the index. Text that could pass for a formula gets an apostrophe.

    >>> import sys
    >>> write_csv(pd.DataFrame({"label": ["=1+1", "-1"], "@p": [0.5, -0.5]}), sys.stdout)
    label,'@p
    '=1+1,0.5
    -1,-0.5
    """
    safe = table.set_axis([_as_text(name) for name in table.columns], axis="columns")
    for position, (_, column) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(column):
            safe.isetitem(position, np.array([_as_text(cell) for cell in column], dtype=object))
    safe.to_csv(file, header=header, index=False, lineterminator="\n")


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Before Python 3.13 the writer leaves a carriage return unquoted, and it would start a row.
    text = re.sub(r"\r\n?", "\n", cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
