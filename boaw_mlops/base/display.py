"""How scores are written for people."""

from collections.abc import Sequence
from typing import NamedTuple


class Measure(NamedTuple):
    title: str
    factor: int = 1
    decimals: int = 3
    declined_as: str = "the mean label"
    """What a row without an answer counts as."""

    def show(self, value: float | None, sign: str = "") -> str:
        return "" if value is None else f"{value * self.factor:{sign}z.{self.decimals}f}"


MEASURES = {
    "uar": Measure("UAR (%)", 100, 1, "wrong"),
    "accuracy": Measure("Accuracy (%)", 100, 1, "wrong"),
    "spearman": Measure("Spearman"),
    "pearson": Measure("Pearson"),
    "ccc": Measure("CCC"),
    "mae": Measure("MAE"),
}


def headline(note: str) -> str:
    """Leave out a note's further lines, which may list thousands of files."""
    return note.partition("\n")[0].rstrip(":")


def table_text(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
