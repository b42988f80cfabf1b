"""Columns that look as if they mattered, but were given no role."""

from collections.abc import Iterator

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.names import words
from boaw_mlops.corpus.readers.columns import channel_number, chosen_column, plain
from boaw_mlops.corpus.readers.listings import Listing
from boaw_mlops.corpus.readers.tables import Source

_SIGNS = {
    "split": "split splits partition fold folds set subset train test",
    "speaker": "speaker speakers spk spkr subject subj participant patient actor talker person "
    "user child caller",
    "start": "start begin beg onset offset end stop time times timestamp from tstart tend "
    "starttime endtime",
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
    extras = list(dict.fromkeys(name for row in listing.rows for name in row.extras))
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
