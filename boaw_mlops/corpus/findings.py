"""What reading and auditing turn up, gathered so that one error can list it all."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby

from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError

_MOST_IN_FULL = 50
_MOST_LISTED = 40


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
    one_table: bool = True
    """Whether a row's number is enough to find it."""
    _problems: list[str] = field(default_factory=list)
    _faults: dict[Fault, list[tuple[int, str]]] = field(default_factory=dict)

    def problem(self, message: str) -> None:
        self._problems.append(message)

    def fault(self, fault: Fault, row: int, detail: str) -> None:
        printable = detail.encode(errors="backslashreplace").decode()
        self._faults.setdefault(fault, []).append((row, printable))

    @contextmanager
    def about(self, target: str, targets: Collection[str]) -> Iterator["Findings"]:
        """Give findings that end up among these, with the target's name if there are several."""
        if len(targets) == 1:
            yield self
            return
        yield (own := Findings(self.skip_bad, one_table=self.one_table))
        self.warnings += [about_target(target, text) for text in own.warnings]
        self._problems += [about_target(target, text) for text in own._problems]
        for fault, cases in own._faults.items():
            named = replace(fault, what=about_target(target, fault.what))
            self._faults[replace(named, remedy=_with_target_flag(target, fault.remedy))] = cases

    @property
    def failed(self) -> bool:
        return bool(self._problems) or any(
            not (f.skippable and self.skip_bad) for f in self._faults
        )

    def unskipped(self, measured: Iterable[Utterance]) -> list[Utterance]:
        """Drop bad rows only with `skip_bad`. Otherwise their absence would raise more problems."""
        return [u for u in measured if u.digest or not self.skip_bad]

    def conclude(self, subject: object) -> tuple[str, ...]:
        """Raise one error with all problems, or else give the warnings."""
        problems, skipped = [], []
        for fault, cases in self._faults.items():
            if self.one_table:
                cases.sort()
            if fault.skippable and self.skip_bad:
                skipped.append(itemise(f"{fault.what}, skipped", [detail for _, detail in cases]))
            else:
                remedy = fault.remedy + (" Or leave them out with --skip-bad." * fault.skippable)
                details = _details(cases, self.one_table)
                problems.append(f"{itemise(fault.what, details, len(cases))}\n{remedy}")
        problems += self._problems
        if problems:
            raise InputError("\n\n".join([f"Cannot use {subject}.", *problems, *skipped]))
        return (*skipped, *self.warnings)


def about_target(target: str, message: str) -> str:
    """Say which of several targets a message is about.

    >>> about_target("age", "Use --task regression.")
    "Target 'age': Use --target age:regression."
    """
    return f"Target {target!r}: {_with_target_flag(target, message)}" if target else message


def _with_target_flag(target: str, message: str) -> str:
    return message.replace("--task ", f"--target {target}:").replace("--label-column", "--target")


def merged_notes(by_target: Mapping[str, Iterable[str]]) -> list[str]:
    """Give what holds for all targets once, and the other notes with their target's name."""
    notes = {target: list(own) for target, own in by_target.items()}
    shared = set.intersection(*map(set, notes.values()))
    named = (n if n in shared else about_target(t, n) for t, own in notes.items() for n in own)
    return list(dict.fromkeys(named))


def itemise(heading: str, items: Iterable[str], total: int = 0) -> str:
    lines = [f"  {item}" for item in items]
    return "\n".join([f"{heading} ({total or len(lines)}):", *lines])


def listed(names: Iterable[str]) -> str:
    """Quote names in order, and only the first of very many."""
    ordered = sorted(names)
    more = ", ..." if ordered[_MOST_LISTED:] else ""
    return ", ".join(map(repr, ordered[:_MOST_LISTED])) + more


def row_ranges(rows: Iterable[int]) -> str:
    """Write row numbers compactly.

    >>> row_ranges([9, 2, 3, 4])
    '2-4, 9'
    """
    consecutive = groupby(enumerate(sorted(set(rows))), lambda pair: pair[1] - pair[0])
    spans = [[row for _, row in span] for _, span in consecutive]
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def where(utterances: Sequence[Utterance]) -> str:
    """Say in a message where the user finds these rows."""
    if not all(u.row for u in utterances):
        return f"as in {utterances[0].file}"
    places = []
    for table in dict.fromkeys(u.table for u in utterances):
        rows = [u.row for u in utterances if u.table == table]
        of_table = f" of {table}" if table else ""
        places.append(f"{'rows' if rows[1:] else 'row'} {row_ranges(rows)}{of_table}")
    return "; ".join(places)


def _details(cases: list[tuple[int, str]], one_table: bool) -> list[str]:
    """List every case; past a screenful, by row number alone."""
    details, rest = [detail for _, detail in cases], [row for row, _ in cases[_MOST_IN_FULL:]]
    if rest and all(rest):
        more = f"rows {row_ranges(rest)}" if one_table else f"{len(rest)} more"
        details[_MOST_IN_FULL:] = [f"and {more}"]
    return details
