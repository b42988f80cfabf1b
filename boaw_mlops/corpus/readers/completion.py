"""From a source's table to a listing with all that is known: its files, their names, and labels."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from boaw_mlops.corpus.findings import Fault, listed
from boaw_mlops.corpus.names import speaker_in, split_called
from boaw_mlops.corpus.readers.columns import PLACEHOLDER, ROLES, chosen_column, named_column
from boaw_mlops.corpus.readers.files import AMBIGUOUS, Locator, spelling
from boaw_mlops.corpus.readers.joining import join_labels
from boaw_mlops.corpus.readers.listings import Listing, Row
from boaw_mlops.corpus.readers.patterns import Pattern
from boaw_mlops.corpus.readers.sources import read_table
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings


def complete(table: Table, source: Source) -> tuple[Listing, DataSettings]:
    """Give the listing, and the settings that apply to it.

    A table of labels prevails over the source's own columns, and those over the pattern's fields.
    """
    settings, findings = source.settings, source.findings
    if table.channel_column:
        settings = settings.model_copy(update={"channel_column": table.channel_column})
    pattern = None if settings.pattern is None else Pattern(settings.pattern)
    labels = {path: read_table(path.expanduser(), settings) for path in settings.labels or ()}
    own = [*table.header, *(pattern.fields if pattern else ())]
    if source.one_of_several:
        header = [*own, *(name for each in labels.values() for name in each.header)]
        for role in (absent := _absent(ROLES, header, settings)):
            findings.warnings.append(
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
        tables = {path: Listing.of(each, settings) for path, each in labels.items()}
        listing = join_labels(listing, tables, findings)
    return _with_splits(listing, source), settings


def _absent(roles: Iterable[str], header: Sequence[str], settings: DataSettings) -> list[str]:
    """Give the roles whose chosen column is not there."""
    return [
        role
        for role in roles
        if (name := chosen_column(role, settings))
        and not all(named_column(each, header) for each in PLACEHOLDER.findall(name) or [name])
    ]


def _unchosen(roles: Iterable[str], settings: DataSettings) -> DataSettings:
    return settings.model_copy(
        update={f"{r}_column": "" if r == "channel" else None for r in roles}
    )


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
            row = replace(row, path=path)
        rows.append(row)
    return replace(listing, rows=rows)


def _name(row: Row, source: Source) -> str:
    """Give the path within the source, with the suffix that the table may have left out."""
    name = spelling(row["file"]).removeprefix(f"{spelling(str(source.path))}/")
    found = row.path is not None and row.path.stem == posixpath.basename(name)
    return name + row.path.suffix if found and row.path else name


def _with_fields(listing: Listing, pattern: Pattern, source: Source) -> Listing:
    """A file that does not fit is a fault, unless its table says all that the pattern would."""
    cells = pattern.read([_name(row, source) for row in listing.rows])
    blank = [""] * len(pattern.fields)
    names = Listing.of(Table(pattern.fields, [(0, c or blank) for c in cells]), source.settings)
    required = not listing.header[1:] or names.columns.keys() - listing.columns.keys()
    unmatched = Fault(
        f"Files that do not fit the pattern {source.settings.pattern!r}",
        "Change --pattern.",
        skippable=True,
    )
    rows = []
    for row, fields, fits in zip(listing.rows, names.rows, cells, strict=True):
        if fits:
            rows.append(replace(fields.updated(row), number=row.number, path=row.path))
        elif required and row["file"]:
            source.findings.fault(unmatched, row.number, _name(row, source))
        else:
            rows.append(row)
    return names.extended(listing, rows)


def _with_splits(listing: Listing, source: Source) -> Listing:
    """Without a column of splits, go by the name of the source, or else by those of its files."""
    if source.settings.split_column == "":
        return listing
    if source.split:
        if others := {split_called(row["split"]) or source.split for row in listing.rows} - {
            source.split
        }:
            source.findings.warnings.append(
                f"{source} is named after the {source.split} split, but its split column also "
                f"says {listed(others)}. The column is followed."
            )
        return listing.with_splits([source.split] * len(listing.rows))
    if listing.has_splits or source.settings.split_column:
        return listing
    paths = [_name(row, source).split("/") for row in listing.rows]
    for level in range(min(map(len, paths), default=0)):
        splits = [split_called(path[level]) for path in paths]
        if None not in splits and "train" in splits and len(set(splits)) > 1:
            named = listing.with_splits(splits)
            if shared := _shared_speakers(named.rows):
                source.findings.warnings.append(
                    f"The paths in {source} name splits, but these are not used, since they share "
                    f"the speakers {listed(shared)}."
                )
                return listing
            if source.needed:
                source.findings.warnings.append(
                    f"The splits of {source} are taken from its paths, such as "
                    f"{'/'.join(paths[0])!r}. --split-column '' ignores them."
                )
            return named
    return listing


def _shared_speakers(rows: Iterable[Row]) -> list[str]:
    splits = defaultdict(set)
    for row in rows:
        splits[speaker_in(row["speaker"])].add(row["split"])
    return [speaker for speaker, own in splits.items() if speaker and len(own) > 1]
