"""A listing is a table whose columns have been given their roles: file, label, speaker and so on.

The functions here complete one: with the paths of its files, and with what a pattern reads in them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from boaw_mlops.corpus.findings import Fault, listed
from boaw_mlops.corpus.readers.columns import (
    PLACEHOLDER,
    ROLES,
    chosen_column,
    find_column,
    is_usual,
    list_columns,
    named_column,
    plain,
)
from boaw_mlops.corpus.readers.files import AMBIGUOUS, Locator, name_within
from boaw_mlops.corpus.readers.patterns import Pattern
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.text import Split
from boaw_mlops.errors import InputError


@dataclass(frozen=True)
class Row:
    number: int
    cells: Mapping[str, str]
    """The cells of the columns that have a role, by role."""
    extras: Mapping[str, str]
    """The other cells, by column."""
    path: Path | None = None
    """The audio file, once it has been found."""
    annotation: str = ""
    skipped: bool = False

    def __getitem__(self, role: str) -> str:
        return self.cells.get(role, "")

    def updated(self, other: "Row") -> Self:
        return replace(
            self, cells={**self.cells, **other.cells}, extras={**self.extras, **other.extras}
        )


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    header: list[str]
    columns: dict[str, str]
    """The name of the column that has each role."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Why a role has no column, where several could be it."""

    @classmethod
    def of(cls, table: Table, settings: DataSettings) -> Self:
        settings = settings.with_columns(
            {role: chosen_column(role, settings) or name for role, name in table.columns.items()}
        )
        for role in ROLES:
            table = _with_composed(table, chosen_column(role, settings) or "")
        found, doubts = {}, {}
        for role in ROLES:
            try:
                if (column := find_column(role, table.header, settings)) is not None:
                    found[role] = column
            except InputError as error:
                doubts[role] = str(error)
        _settle_times(found, table.header, settings)
        extras = {
            name: i for i, name in enumerate(table.header) if name and i not in found.values()
        }
        rows = [
            Row(
                number,
                {role: cells[i] for role, i in found.items()},
                {name: cells[i] for name, i in extras.items()},
                table.embedded.get(number),
                table.annotations[position] if table.annotations else "",
            )
            for position, (number, cells) in enumerate(table.rows)
        ]
        return cls(rows, table.header, {r: table.header[i] for r, i in found.items()}, doubts)

    def extended(self, other: "Listing", rows: list[Row]) -> Self:
        """Give these rows, which have the columns of both listings."""
        header = list(dict.fromkeys([*self.header, *other.header]))
        return type(self)(rows, header, self.columns | other.columns, self.doubts | other.doubts)

    def with_splits(self, splits: Sequence[Split | None]) -> Self:
        """Give a split to each row that has none."""
        rows = [
            replace(row, cells={**row.cells, "split": row["split"] or split or ""})
            for row, split in zip(self.rows, splits, strict=True)
        ]
        return replace(self, rows=rows, columns={"split": "split"} | self.columns)

    def values(self, role: str) -> set[str]:
        return {row[role] for row in self.rows}

    def cells(self, name: str) -> list[str]:
        """Give the cells of a column, whether it has a role or not."""
        role = {column: role for role, column in self.columns.items()}.get(name, "")
        return [row.extras.get(name, row[role]) for row in self.rows]

    @property
    def other_columns(self) -> list[str]:
        """The columns that have no role."""
        return list(dict.fromkeys(name for row in self.rows for name in row.extras))

    @property
    def has_splits(self) -> bool:
        return any(row["split"] for row in self.rows)


def _with_composed(table: Table, template: str) -> Table:
    """Add the column that a template such as ``dia{Dialogue}_utt{Utterance}`` describes."""
    parts = PLACEHOLDER.split(template)
    texts, names = parts[::2], parts[1::2]
    columns = [i for name in names for i in named_column(name, table.header)]
    if not names or len(columns) != len(names) or template in table.header:
        return table

    def compose(cells: Sequence[str]) -> str:
        return "".join(text + cells[i] for text, i in zip(texts, columns, strict=False)) + texts[-1]

    rows = [(number, [*cells, compose(cells)]) for number, cells in table.rows]
    return replace(table, header=[*table.header, template], rows=rows)


def _settle_times(found: dict[str, int], header: Sequence[str], settings: DataSettings) -> None:
    """An `offset` ends what an onset starts, and is otherwise a start. An end beats a duration."""
    if "start" not in found and settings.start_column is None:
        offsets = [
            i
            for i, name in enumerate(header)
            if plain(name) in ("offset", "offsets", "offsetms") and name != settings.end_column
        ]
        found |= {"start": offsets[0]} if offsets else {}
    if found.get("end") == found.get("start"):
        found.pop("end", None)
    if "" in (settings.start_column, settings.end_column):
        found.pop("start", None)
        found.pop("end", None)
    if "start" not in found or "end" in found:
        found.pop("duration", None)
    match [role for role in ("start", "end", "duration") if role in found]:
        case [role] if not (is_usual(header[found[role]]) or chosen_column(role, settings)):
            del found[role]  # Alone, `onset_ms` is a measurement, and `t_start` a time of day.


def with_paths(listing: Listing, root: Path, source: Source) -> Listing:
    """Find the file that each row names."""
    locator, rows = Locator(root), []
    for row in listing.rows:
        if row.path is None and row["file"]:
            path, *others = locator.candidates(row["file"])
            if others:
                paths = listed(map(str, [path, *others]))
                source.findings.fault(
                    AMBIGUOUS, row.number, f"{source.place(row.number, row['file'])}: {paths}"
                )
            row = Row(row.number, row.cells, row.extras, path, row.annotation)
        rows.append(row)
    return replace(listing, rows=rows)


def with_pattern_fields(listing: Listing, pattern: Pattern, source: Source) -> Listing:
    """Add the fields that the pattern reads in each path. The table's own cells prevail.

    A file that does not fit is a fault, unless its table says all that the pattern would.
    """
    paths = [name_within(source.path, row["file"], row.path) for row in listing.rows]
    cells = pattern.read(paths)
    blank = [""] * len(pattern.fields)
    table = Table(pattern.fields, [(0, own or blank) for own in cells])
    names = Listing.of(table, source.settings.with_columns({"file": ""}))
    required = not listing.header[1:] or names.columns.keys() - listing.columns.keys()
    unmatched = Fault(
        f"Files that do not fit the pattern {source.settings.pattern!r}",
        "Change --pattern.",
        skippable=True,
    )
    rows = []
    for row, path, fields, fits in zip(listing.rows, paths, names.rows, cells, strict=True):
        if fits:
            rows.append(row.updated(fields).updated(row))
        elif required and row["file"]:
            source.findings.fault(unmatched, row.number, path)
            rows += [] if source.needed else [replace(row, skipped=True)]
        else:
            rows.append(row)
    return names.extended(listing, rows)


def rows_where(listing: Listing, column: str, value: str, source: Source) -> Listing:
    """Keep the rows with this value. A speaker may have its recording's name in front."""
    if not (found := named_column(column, listing.header)):
        raise InputError(
            source.about(f"--where names {column!r}, but {list_columns(listing.header)}.")
        )
    name = listing.header[found[0]]
    own = cells = listing.cells(name)
    if name == listing.columns.get("speaker"):
        own = [Speaker.named(c, r["file"]).name for c, r in zip(cells, listing.rows, strict=True)]
    rows = [row for row, *both in zip(listing.rows, cells, own, strict=True) if value in both]
    if listing.rows and not rows:
        raise InputError(source.about(f"No row has {name}={value}. It holds {listed(set(own))}."))
    return replace(listing, rows=rows)
