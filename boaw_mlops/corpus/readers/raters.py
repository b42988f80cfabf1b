"""A table with a column for each rater, as one with a row for each vote."""

import re
from collections.abc import Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.readers.columns import SYNONYMS, named_column, role_of
from boaw_mlops.corpus.readers.tables import Source, Table

_USUAL_NAMES = f"label {SYNONYMS['label']} rater annotator judge listener expert coder vote rating"
_NO_RATERS = (
    "mean avg average median sd std var min max sum consensus majority final gold count comment "
    "agreement confidence"
)
"""Words of columns that sum the votes up, or stand beside them."""


def with_a_row_for_each_vote(table: Table, source: Source) -> Table:
    """Turn `fluency_1` and `fluency_2` into two rows with a `fluency`, if there is none."""
    if not (source.settings.votes and source.needed and (raters := _raters(table.header, source))):
        return table
    for name, columns in raters.items():
        names = listed(table.header[i] for i in columns)
        source.warn(source.about(f"The votes for {name!r} are taken from {names}."))
    taken = {i for columns in raters.values() for i in columns}
    kept = [i for i in range(len(table.header)) if i not in taken]
    # A target with a single column has one vote, not the same from every rater.
    single = {i for name in source.settings.tasks for i in named_column(name, table.header)}
    turns = range(max(map(len, raters.values())))

    def vote(cells: Sequence[str], turn: int) -> list[str]:
        others = ["" if turn and i in single else cells[i] for i in kept]
        return others + [cells[own[turn]] if turn < len(own) else "" for own in raters.values()]

    return replace(
        table,
        header=[*(table.header[i] for i in kept), *raters],
        rows=[(number, vote(cells, turn)) for number, cells in table.rows for turn in turns],
        annotations=[origin for origin in table.annotations for _ in turns],
    )


def _raters(header: Sequence[str], source: Source) -> dict[str, list[int]]:
    """Find the columns of votes, for each target that has no column of its own."""
    settings = source.settings
    if names := list(settings.tasks) or list(filter(None, [settings.label_column])):
        lacking = (name for name in names if not named_column(name, header))
        return {n: own for n in lacking if len(own := rater_columns(n, names, header)) > 1}
    if any(role_of(column, settings) == "label" for column in header):
        return {}
    found = (rater_columns(name, [name], header) for name in _USUAL_NAMES.split())
    return next(({"label": own} for own in found if len(own) > 1), {})


def rater_columns(name: str, names: Sequence[str], header: Sequence[str]) -> list[int]:
    """Give the columns that `name` lists with commas, or else those that are named after it.

    Where the raters are numbered, the other columns of that name hold something else.

    >>> rater_columns("pitch", ["pitch"], ["pitch_1", "pitch_1_time", "pitch_2", "pitch_n"])
    [0, 2]
    >>> header = ["pitch1", "Ann pitch", "pitch_mean", "pitch_range_1", "pitched"]
    >>> rater_columns("pitch", ["pitch", "pitch_range"], header)
    [0, 1]
    >>> rater_columns("pitch1,pitched", [], header)
    [0, 4]
    """
    if all(columns := [named_column(part.strip(), header) for part in name.split(",")]):
        return [found[0] for found in columns]

    def namesake(column: str) -> str:
        """Give the longest of `names` with which the column begins or ends."""
        words = _words(column)
        fitting = (
            each
            for each in names
            if (own := _words(each)) in (words[: len(own)], words[-len(own) :])
            and not {*words}.difference(own).intersection(_NO_RATERS.split())
        )
        return max(fitting, key=len, default="")

    named = {i: _words(column) for i, column in enumerate(header) if namesake(column) == name}
    numbered = {i: len(words) for i, words in named.items() if any(map(str.isdigit, words))}
    plainest = [i for i, length in numbered.items() if length == min(numbered.values())]
    return plainest if len(plainest) > 1 else list(named)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
