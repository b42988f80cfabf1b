"""What spare columns and names hint at. Clear splits are taken, and the rest is pointed out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.names import Split, split_called, split_in, words
from boaw_mlops.corpus.readers.columns import channel_number, chosen_column, plain
from boaw_mlops.corpus.readers.files import name_within
from boaw_mlops.corpus.readers.listings import Listing
from boaw_mlops.corpus.readers.tables import Source
from boaw_mlops.corpus.speakers import Speaker

_MOST_NAMES = 20
"""A column with more values is text, whatever its cells mention."""
_SIGNS = {
    "split": "split splits partition fold folds set subset train test",
    "speaker": "speaker speakers spk spkr subject subj participant patient actor talker person "
    "user child caller",
    "start": "start begin beg onset offset end stop time times timestamp from tstart tend "
    "starttime endtime timestamps t",
}
"""Words of a column's name."""
_ADVICE = {
    "split": "a split, but is not used as one. To use it, write train, dev or test in it and pass "
    "--split-column.",
    "speaker": "the speakers, but is not used for them. To use it, pass --speaker-column.",
    "start": "a time, but each row is taken as a whole file. To cut segments, pass --start-column "
    "and --end-column.",
}


def unheeded(listing: Listing, source: Source) -> Iterator[str]:
    extras = listing.spare
    for role, signs in _SIGNS.items():
        if role in listing.columns or chosen_column(role, source.settings) is not None:
            continue
        matters = source.settings.end_column != "" if role == "start" else source.needed
        if matters and (alike := [name for name in extras if {*words(name)} & {*signs.split()}]):
            yield f"In {source}, {listed(alike)} looks like {_ADVICE[role]}"
    for name in (name for name in extras if plain(name) == "channel"):
        sides = ((row.path, channel_number(row.extras.get(name, ""))) for row in listing.rows)
        named = {(path, side) for path, side in sides if side}
        if len(named) > len({path for path, _ in named}):
            yield (
                f"Rows of one file differ in the column {name!r}, but all get the mix of its "
                f"channels. To give each its own, pass --channel-column {name!r}."
            )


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
    """Take splits from elsewhere only if they are beyond doubt, and say so either way."""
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
    """Give each spare column, and each level of the paths that mentions a split."""
    for column in listing.spare:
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
