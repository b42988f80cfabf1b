"""How scores are written for people."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple


class Measure(NamedTuple):
    title: str
    factor: int = 1
    decimals: int = 3
    declined_as: str = "the mean label"
    """What a row without an answer counts as."""

    def show(self, value: float | None, sign: str = "") -> str:
        return "" if value is None else f"{value * self.factor:{sign}z.{self.decimals}f}"

    def estimate(self, key: str, values: Mapping[str, float]) -> str:
        """Write a value by name, with its interval if `values` has one.

        >>> MEASURES["uar"].estimate("x", {"x": 0.75, "x_low": 0.6, "x_high": 0.9})
        'UAR (%) 75.0 [60.0, 90.0]'
        """
        low, high = (self.show(values.get(f"{key}_{end}")) for end in ("low", "high"))
        return f"{self.title} {self.show(values[key])}" + (low and f" [{low}, {high}]")


MEASURES = {
    "uar": Measure("UAR (%)", 100, 1, "wrong"),
    "accuracy": Measure("Accuracy (%)", 100, 1, "wrong"),
    "f1": Measure("Macro F1 (%)", 100, 1, "wrong"),
    "auc": Measure("AUC"),
    "sensitivity": Measure("Sensitivity (%)", 100, 1),
    "specificity": Measure("Specificity (%)", 100, 1),
    "spearman": Measure("Spearman"),
    "pearson": Measure("Pearson"),
    "ccc": Measure("CCC"),
    "mae": Measure("MAE"),
}
DETECTION = ("auc", "sensitivity", "specificity")


def describe_detection(found: Mapping[str, float]) -> str:
    names = [name for name in DETECTION if name in found]
    estimates = ", ".join(MEASURES[name].estimate(name, found) for name in names)
    return f"{estimates}, at a threshold of {found['threshold']:.3f}"


def count_of(number: int, noun: str) -> str:
    """Write a number with its noun.

    >>> count_of(1, "clip"), count_of(1200, "clip")
    ('1 clip', '1,200 clips')
    """
    return f"{number:,} {noun}{'s' * (number != 1)}"


def headline(note: str) -> str:
    """Leave out a note's further lines, which may list thousands of files."""
    return note.partition("\n")[0].rstrip(":")


def table_text(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def safe_prefixes(targets: Collection[str]) -> dict[str, str]:
    """Give what each target's metrics and files begin with. A sole target has no name and none.

    >>> safe_prefixes(["mood", "a/b", "a%b"]), safe_prefixes([""])
    ({'mood': 'mood.', 'a/b': 'a_b-2.', 'a%b': 'a_b-3.'}, {'': ''})
    """
    safe = [re.sub(r"[^\w-]", "_", name)[:40] for name in targets]
    return {
        name: text and (f"{text}." if safe.count(text) == 1 else f"{text}-{number}.")
        for number, (name, text) in enumerate(zip(targets, safe, strict=True), start=1)
    }
