"""What reading and auditing turn up, gathered so that the user hears of everything at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from boaw_mlops.errors import InputError

_MOST_IN_FULL = 50


@dataclass(frozen=True)
class Fault:
    """A kind of problem that many rows can have."""

    what: str
    remedy: str
    skippable: bool = False


@dataclass
class Findings:
    """Problems stop the work; warnings go with the corpus."""

    skip_bad: bool = False
    warnings: list[str] = field(default_factory=list)
    _problems: list[str] = field(default_factory=list)
    _faults: dict[Fault, list[tuple[int, str]]] = field(default_factory=dict)

    def problem(self, message: str) -> None:
        self._problems.append(message)

    def fault(self, fault: Fault, row: int, detail: str) -> None:
        printable = detail.encode(errors="backslashreplace").decode()
        self._faults.setdefault(fault, []).append((row, printable))

    def conclude(self, subject: object) -> tuple[str, ...]:
        """Raise one error with all problems, or else give the warnings."""
        problems, skipped = [], []
        for fault, cases in self._faults.items():
            cases.sort()
            if fault.skippable and self.skip_bad:
                details = [detail for _, detail in cases]
                skipped.append(itemise(f"{fault.what}, skipped", details))
            else:
                remedy = fault.remedy + (" Or leave them out with --skip-bad." * fault.skippable)
                problems.append(f"{_itemise_rows(fault.what, cases)}\n{remedy}")
        problems += self._problems
        if problems:
            raise InputError("\n\n".join([f"Cannot use {subject}.", *problems, *skipped]))
        return (*skipped, *self.warnings)


def itemise(heading: str, items: Iterable[str]) -> str:
    lines = [f"  {item}" for item in items]
    return "\n".join([f"{heading} ({len(lines)}):", *lines])


def row_ranges(rows: Iterable[int]) -> str:
    """Write row numbers compactly.

    >>> row_ranges([9, 2, 3, 4])
    '2-4, 9'
    """
    runs = groupby(enumerate(sorted(set(rows))), lambda pair: pair[1] - pair[0])
    spans = [[row for _, row in run] for _, run in runs]
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _itemise_rows(heading: str, cases: list[tuple[int, str]]) -> str:
    """List every case; past a screenful, by row number alone."""
    rest = [row for row, _ in cases[_MOST_IN_FULL:]]
    if not rest or not all(rest):
        return itemise(heading, (detail for _, detail in cases))
    lines = [f"  {detail}" for _, detail in cases[:_MOST_IN_FULL]]
    return "\n".join([f"{heading} ({len(cases)}):", *lines, f"  and rows {row_ranges(rest)}"])
