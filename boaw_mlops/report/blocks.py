"""What a report is made of. All text in a block is plain; each output format escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Row = Mapping[str, Any]
"""A line of a CSV file: stable keys, unrounded values, and None where there is no value."""

Cell = Callable[[Row], str]
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would be taken for options of the line break before it.
    | {"[": "{[}", "*": "{*}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
)


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    rows: Sequence[Row]
    labels: Mapping[str, Cell]
    """The columns of text, by heading."""
    numbers: Mapping[str, Cell]
    """The columns that follow them, aligned right."""
    stressed: Callable[[Row], bool] = lambda row: False
    clips: Sequence[Row] = ()
    """For each row, how the page finds its audio in a folder that the reader chooses."""

    @cached_property
    def columns(self) -> list[tuple[str, bool, list[str]]]:
        """Heading, whether it is numeric, and cells, of each column with something to show."""
        columns = [
            (heading, numeric, [cell(row) for row in self.rows])
            for numeric, cells in ((False, self.labels), (True, self.numbers))
            for heading, cell in cells.items()
        ]
        return [column for column in columns if any(column[2])]


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    png: bytes | None
    """None if only the values are written."""
    rows: Sequence[Row] = ()
    """The values drawn, unless a table has them."""
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    charts_first: bool = False
    caveats: Sequence[str] = ()
    """The page states each one once, however many targets and sections have it."""
    file_caveat: str = ""
    """For the captions in LaTeX, which are read without the page."""
    references: Sequence[str] = ()


def field(key: str, spec: str = "") -> Cell:
    """Show one value of a row, in a format such as ``".2f"``."""
    return lambda row: "" if row[key] is None else format(row[key], spec)


def number(key: str, spec: str) -> Cell:
    """Like `field`, with a real minus sign."""
    return lambda row: field(key, spec)(row).replace("-", "−")


def show_params(params: Mapping[str, Any]) -> str:
    """Lay settings out for reading.

    >>> show_params({"N": 16384, "C": 1e-05, "codebook": "random"})
    'N = 16384, C = 1e-05, codebook = random'
    """
    return ", ".join(
        f"{key} = {value:g}" if isinstance(value, float) else f"{key} = {value}"
        for key, value in params.items()
    )


def to_latex(table: Table, caveat: str = "") -> str:
    headings, numeric, columns = zip(*table.columns, strict=True)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(table.caption + caveat)}}}",
        rf"\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}",
        r"\toprule",
        _line(headings),
        r"\midrule",
        *map(_line, zip(*columns, strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _line(cells: tuple[str, ...]) -> str:
    return " & ".join(map(_escape, cells)) + r" \\"


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)
