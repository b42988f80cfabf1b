"""The split of each row, from its column, the name of its table, another column or its path."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.readers.files import name_within
from boaw_mlops.corpus.readers.listings import Listing
from boaw_mlops.corpus.readers.tables import Source
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.text import Split, split_called, split_in

_MOST_NAMES = 20
"""A column with more values is text, whatever its cells mention."""


def with_splits(listing: Listing, source: Source) -> Listing:
    if source.settings.split_column == "":
        return listing
    if listing.has_splits:
        listing = _with_test_names(listing, source)
    elif not source.settings.split_column:
        listing = _guessed(listing, source)
    if not source.split:
        return listing
    if others := set(filter(None, map(split_called, listing.values("split")))) - {source.split}:
        source.warn(
            f"{source} is named after the {source.split} split, but its rows also say "
            f"{listed(others)}. They are followed."
        )
    return listing.with_splits([source.split] * len(listing.rows))


def _with_test_names(listing: Listing, source: Source) -> Listing:
    """Keep the column for breakdowns, if it tells several test splits apart."""
    names = {name.casefold() for name in listing.values("split") if split_called(name) == "test"}
    if len(names) < 2 or not source.needed:
        return listing
    source.warn(f"In {source}, {listed(names)} are scored together, as the test split.")
    column = listing.columns["split"]
    rows = [replace(row, extras={**row.extras, column: row["split"]}) for row in listing.rows]
    return replace(listing, rows=rows)


def _guessed(listing: Listing, source: Source) -> Listing:
    """Use the splits that other columns or paths name, if beyond doubt. Say so either way."""
    found: dict[tuple[Split | None, ...], str] = {}
    for origin, names in _candidates(listing, source):
        splits = tuple(map(split_in, names))
        if "train" in splits and {"dev", "test"} & set(splits):
            found.setdefault(splits, origin)
    if not found:
        return listing
    splits, *rivals = [each for each in found if None not in each] or [()]
    if not splits:
        doubt = "some rows are in none of train, dev and test"
    elif rivals:
        doubt = "they disagree"
    elif shared := _shared_speakers(listing, splits):
        doubt = f"they share the speakers {listed(shared)}"
    else:
        if source.needed:
            source.warn(
                f"The splits of {source} are taken from {found[splits]}. "
                "--split-column '' ignores them."
            )
        return listing.with_splits(splits)
    if source.needed:
        source.warn(
            f"{source} names splits in {' and '.join(found.values())}. These are not used, since "
            f"{doubt}. To use a column, name it with --split-column."
        )
    return listing


def _candidates(listing: Listing, source: Source) -> Iterator[tuple[str, list[str]]]:
    """Give each column without a role, and each level of the paths that mentions a split."""
    for column in listing.other_columns:
        cells = [row.extras.get(column, "") for row in listing.rows]
        if len(set(cells)) <= _MOST_NAMES:
            yield f"its column {column!r}", cells
    for first in (name_within(source.path, row["file"], row.path) for row in listing.rows[:1]):
        for level in (i for i, name in enumerate(first.split("/")) if split_in(name)):
            paths = (
                name_within(source.path, row["file"], row.path).split("/") for row in listing.rows
            )
            yield f"its paths, such as {first!r}", ["".join(p[level : level + 1]) for p in paths]


def _shared_speakers(listing: Listing, splits: Sequence[Split | None]) -> list[str]:
    homes = defaultdict(set)
    for row, split in zip(listing.rows, splits, strict=True):
        homes[Speaker.named(row["speaker"]).name].add(split)
    return [speaker for speaker, own in homes.items() if speaker and len(own) > 1]
