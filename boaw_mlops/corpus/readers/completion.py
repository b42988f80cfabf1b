"""From a source's table to a listing with all that is known: its files, their names, and labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from boaw_mlops.corpus.findings import Fault, listed
from boaw_mlops.corpus.readers.columns import (
    PLACEHOLDER,
    ROLES,
    chosen_column,
    list_columns,
    named_column,
)
from boaw_mlops.corpus.readers.files import AMBIGUOUS, Locator, name_within
from boaw_mlops.corpus.readers.joining import join_labels
from boaw_mlops.corpus.readers.listings import Listing, Row
from boaw_mlops.corpus.readers.patterns import Pattern
from boaw_mlops.corpus.readers.sources import read_table
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.errors import InputError


def complete(table: Table, source: Source) -> tuple[Listing, DataSettings]:
    """Give the listing, and the settings that apply to it.

    A table of labels prevails over the source's own columns, and those over the pattern's fields.
    """
    settings = source.settings
    pattern = None if settings.pattern is None else Pattern(settings.pattern)
    labels = {path: read_table(path.expanduser(), settings) for path in settings.labels or ()}
    own = [*table.header, *(pattern.fields if pattern else ())]
    if source.one_of_several:
        header = [*own, *(name for each in labels.values() for name in each.header)]
        for role in (absent := _absent(ROLES, header, settings)):
            source.warn(
                f"{source} has no column {chosen_column(role, settings)!r}, so its {role} is "
                "sought under the usual names."
            )
        settings = _unchosen(absent, settings)
    # The table of labels may have other names than the source for what joins the two.
    lenient = _unchosen(_absent(["file", "speaker"], own, settings) if labels else (), settings)
    listing = Listing.of(table, lenient)
    if "file" not in listing.columns:
        return listing, settings
    folder = source.path if source.path.is_dir() else source.path.parent
    listing = _located(listing, table.root or settings.audio_root or folder, source)
    if pattern:
        listing = _with_fields(listing, pattern, replace(source, settings=lenient))
    if labels:
        listing = join_labels(listing, labels, replace(source, settings=settings))
    for column, value in settings.where or ():
        listing = _where(listing, column, value, source)
    return listing, settings


def _where(listing: Listing, column: str, value: str, source: Source) -> Listing:
    """Keep the rows with this value. A speaker may have its recording's name in front."""
    roles = {name: role for role, name in listing.columns.items()}
    if not (found := named_column(column, listing.header)):
        raise InputError(
            source.about(f"--where names {column!r}, but {list_columns(listing.header)}.")
        )
    name = listing.header[found[0]]
    cells = [row.extras.get(name, row[roles.get(name, "")]) for row in listing.rows]
    own = cells
    if roles.get(name) == "speaker":
        own = [Speaker.named(c, r["file"]).name for c, r in zip(cells, listing.rows, strict=True)]
    rows = [row for row, *both in zip(listing.rows, cells, own, strict=True) if value in both]
    if listing.rows and not rows:
        raise InputError(source.about(f"No row has {name}={value}. It holds {listed(set(own))}."))
    return replace(listing, rows=rows)


def _absent(roles: Iterable[str], header: Sequence[str], settings: DataSettings) -> list[str]:
    """Give the roles whose chosen column is not there."""
    return [
        role
        for role in roles
        if (name := chosen_column(role, settings))
        and not all(named_column(each, header) for each in PLACEHOLDER.findall(name) or [name])
    ]


def _unchosen(roles: Iterable[str], settings: DataSettings) -> DataSettings:
    return settings.with_columns({role: "" if role == "channel" else None for role in roles})


def _located(listing: Listing, root: Path, source: Source) -> Listing:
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


def _with_fields(listing: Listing, pattern: Pattern, source: Source) -> Listing:
    """A file that does not fit is a fault, unless its table says all that the pattern would."""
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
