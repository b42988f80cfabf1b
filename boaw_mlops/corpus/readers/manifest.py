"""From one table to utterances. Every format ends here, in `read_manifest`."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from boaw_mlops.corpus.findings import Fault, listed
from boaw_mlops.corpus.readers.columns import (
    PLACEHOLDER,
    ROLES,
    channel_number,
    chosen_column,
    list_columns,
    missing_column,
    named_column,
    plain,
)
from boaw_mlops.corpus.readers.files import (
    is_unicode,
    link_follower,
)
from boaw_mlops.corpus.readers.joining import join_labels
from boaw_mlops.corpus.readers.listings import (
    Listing,
    Row,
    rows_where,
    with_paths,
    with_pattern_fields,
)
from boaw_mlops.corpus.readers.patterns import Pattern
from boaw_mlops.corpus.readers.raters import rater_columns, with_a_row_for_each_vote
from boaw_mlops.corpus.readers.sources import read_table
from boaw_mlops.corpus.readers.split_names import with_splits
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.readers.times import BAD_TIME, Segment, segment_reader
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.text import NO_VALUE, split_called, unescaped, words
from boaw_mlops.corpus.utterances import Utterance, label_fields

_NO_FILE = Fault("Rows that name no file", "Fill in the file, or remove the row.")
_BAD_SPLIT = Fault(
    "Unknown splits",
    "Write train, dev or test. If this column is something else, pass --split-column ''.",
)
BAD_CHANNEL = Fault(
    "Unknown channels",
    "Write 1, A or left for the first, 2, B or right for the second, or nothing for the mix.",
)
_BAD_NAME = Fault(
    "Paths that are not valid UTF-8", "Rename these files or their folders.", skippable=True
)
_SIGNS = {
    "split": "split splits partition fold folds set subset train test",
    "speaker": "speaker speakers spk spkr subject subj participant patient actor talker person "
    "user child caller",
    "start": "start begin beg onset offset end stop time times timestamp from tstart tend "
    "starttime endtime timestamps t",
}
"""For each role, the words in a column's name that suggest it."""
_ADVICE = {
    "split": "a split, but is not used as one. To use it, write train, dev or test in it and pass "
    "--split-column.",
    "speaker": "the speakers, but is not used for them. To use it, pass --speaker-column.",
    "start": "a time, but each row is taken as a whole file. To cut segments, pass --start-column "
    "and --end-column.",
}


@dataclass(frozen=True)
class Reading:
    """What one source gave."""

    utterances: list[Utterance]
    has_splits: bool
    complete: bool
    """Whether it has the columns that it needs, not counting the speakers'."""
    no_speakers: str
    """What to say if it has no column of speakers, and they turn out to be needed."""


def read_manifest(table: Table, source: Source) -> Reading:
    """Give the table's columns their roles, add what else is known, and check each row."""
    source = _with_trained_column(table, source)
    listing, settings = _complete_listing(with_a_row_for_each_vote(table, source), source)
    listing = with_splits(listing, source)
    targets = _target_columns(listing, source)
    problems = [
        *_column_problems(listing, settings, source),
        *_target_problems(targets, listing, source),
    ]
    for problem in problems:
        source.findings.problem(source.about(problem))
    source.findings.warnings.extend(_unused_column_notes(listing, targets.values(), source))
    utterances = list(_utterances(listing, targets, source))
    settled = settings.speaker_column or "speaker" in listing.columns | listing.doubts
    no_speakers = (
        "" if settled else source.about(missing_column("speaker", listing.header, settings))
    )
    return Reading(utterances, listing.has_splits, not problems, no_speakers)


def _with_trained_column(table: Table, source: Source) -> Source:
    """Take the labels from the column that the model was trained on, if there is one so named."""
    settings, name = source.settings, source.trained_on
    if not name or settings.label_column is not None:
        return source
    tables = [table, *(read_table(path.expanduser(), settings) for path in settings.labels or ())]
    header = [column for each in tables for column in each.header]
    header += Pattern(settings.pattern).fields if settings.pattern else ()
    if named_column(name, header) or (settings.votes and rater_columns(name, [name], header)[1:]):
        return replace(source, settings=settings.with_columns({"label": name}))
    return source


def _complete_listing(table: Table, source: Source) -> tuple[Listing, DataSettings]:
    """Apply --pattern, --labels and --where. Give the listing, and the settings that hold for it.

    A table of labels prevails over the source's own columns, and those over the pattern's fields.
    """
    settings = source.settings
    pattern = None if settings.pattern is None else Pattern(settings.pattern)
    labels = {
        path: with_a_row_for_each_vote(read_table(path.expanduser(), settings), source)
        for path in settings.labels or ()
    }
    own = [*table.header, *(pattern.fields if pattern else ())]
    if source.one_of_several:
        header = [*own, *(name for each in labels.values() for name in each.header)]
        for role in (absent := _absent(_checked_roles(settings), header, settings)):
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
    listing = with_paths(listing, table.root or settings.audio_root or source.folder, source)
    if pattern:
        listing = with_pattern_fields(listing, pattern, replace(source, settings=lenient))
    if labels:
        listing = join_labels(listing, labels, replace(source, settings=settings))
    for column, value in settings.where or ():
        listing = rows_where(listing, column, value, source)
    return listing, settings


def _absent(roles: Iterable[str], header: Sequence[str], settings: DataSettings) -> list[str]:
    """Give the roles whose chosen column is not there."""
    return [
        role
        for role in roles
        if (name := chosen_column(role, settings))
        and not all(named_column(each, header) for each in PLACEHOLDER.findall(name) or [name])
    ]


def _checked_roles(settings: DataSettings) -> list[str]:
    """With ``--target``, the labels' columns have checks of their own."""
    return [role for role in ROLES if not (role == "label" and settings.target)]


def _unchosen(roles: Iterable[str], settings: DataSettings) -> DataSettings:
    """Forget the columns that the user named for these roles."""
    return settings.with_columns({role: "" if role == "channel" else None for role in roles})


def _column_problems(listing: Listing, settings: DataSettings, source: Source) -> Iterator[str]:
    found = listing.columns
    for role in _checked_roles(settings):
        chosen = chosen_column(role, settings)
        needed = role == "file" or (role == "label" and role in source.needed)
        absent = not named_column(chosen, listing.header) if chosen else role not in found
        if role in listing.doubts and role not in found:
            if needed or chosen or role not in ("label", "duration"):
                yield listing.doubts[role]
        elif absent and (needed or chosen) and (role, source.split) != ("label", "test"):
            yield missing_column(role, listing.header, settings)
    times = [found[role] for role in ("start", "end", "duration") if role in found]
    if len(times) == 1:
        yield (
            f"The column {times[0]!r} has no counterpart. A segment needs a `start`, and an `end` "
            "or a `duration`: name the other with --start-column or --end-column. If the files "
            "are already cut, pass --start-column ''."
        )


def _target_columns(listing: Listing, source: Source) -> dict[str, str]:
    """Give each target's column, or an empty text if it has none. A sole target has no name."""
    if not (source.settings.target and source.needed):
        return {"": listing.columns.get("label", "")}
    found = {name: named_column(name, listing.header) for name in source.settings.tasks}
    return {name: listing.header[own[0]] if own else "" for name, own in found.items()}


def _target_problems(targets: Mapping[str, str], listing: Listing, source: Source) -> Iterator[str]:
    if "" in targets or "file" not in listing.columns:
        return
    for column, count in Counter(filter(None, targets.values())).items():
        if count > 1 or listing.header.count(column) > 1:
            yield f"The column {column!r} is named twice, in the table or with --target."
    if (absent := [name for name in targets if not targets[name]]) and source.split != "test":
        message = f"There is no column for the target {listed(absent)}"
        is_required = "every target" in source.needed and not source.one_of_several
        if is_required or not any(targets.values()):
            yield f"{message}: {list_columns(listing.header)}. Write NAME or NAME:regression."
        else:
            source.warn(f"{message} in {source}.")


def _unused_column_notes(
    listing: Listing, targets: Collection[str], source: Source
) -> Iterator[str]:
    """Point out columns that have no role, but look as if they should."""
    extras = [name for name in listing.other_columns if name not in targets]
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


def _utterances(
    listing: Listing, targets: Mapping[str, str], source: Source
) -> Iterator[Utterance]:
    """Give an utterance for each row without a fault, and report the faults of the others."""
    settings, has_splits = source.settings, listing.has_splits
    read_segment, followed = segment_reader(listing, settings.time_unit), link_follower()
    columns = {
        name: listing.cells(column) if name else [row["label"] for row in listing.rows]
        for name, column in targets.items()
    }
    no_value = NO_VALUE.intersection(chain(*columns.values()))
    no_value -= dict(settings.map_labels or ()).keys()
    if no_value and "label" in source.needed:
        source.warn(
            f"In {source}, {listed(no_value)} means that a row has no label. If it is a class, "
            f"pass --map-labels '{min(no_value)}={min(no_value)}'."
        )

    def label(cell: str) -> str:
        is_missing = cell == "?" or cell in no_value
        return "" if is_missing else unicodedata.normalize("NFC", unescaped(cell))

    for position, row in enumerate(listing.rows if "file" in listing.columns else ()):
        segment = read_segment(row) if row.path else (None, None)
        faults = list(_faults(row, segment, has_splits, source))
        for fault, detail in faults:
            source.findings.fault(fault, row.number, detail)
        if row.path and segment and not faults:
            labels = {name: label(cells[position]) for name, cells in columns.items()}
            yield Utterance(
                file=row["file"],
                path=followed(row.path),
                start=segment[0],
                end=segment[1],
                channel=channel_number(row["channel"]),
                **label_fields(labels),
                who=Speaker.named(unescaped(row["speaker"]), row["file"]),
                split=split_called(row["split"]) or "train",
                table=source.name,
                row=row.number,
                extras={k: v for k, v in row.extras.items() if k not in targets.values()},
                annotation=row.annotation,
                skipped=row.skipped,
            )


def _faults(
    row: Row, segment: Segment | None, has_splits: bool, source: Source
) -> Iterator[tuple[Fault, str]]:
    place = source.place(row.number, row["file"])
    if not row.path:
        yield _NO_FILE, place
    elif not (is_unicode(row["file"]) and is_unicode(row.path)):
        yield _BAD_NAME, str(row.path)
    if has_splits and not (split_called(row["split"]) or row.skipped):
        yield _BAD_SPLIT, f"{place}: {row['split']!r}"
    if row["channel"] and not channel_number(row["channel"]):
        yield BAD_CHANNEL, f"{place}: {row['channel']!r}"
    if segment is None:
        times = (
            f"{role} {row[role]!r}" for role in ("start", "end", "duration") if role in row.cells
        )
        yield BAD_TIME, f"{place}: {', '.join(times)}"
