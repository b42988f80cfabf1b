"""From a table of text to utterances. Every way in ends here."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from boaw_mlops.corpus.findings import Fault, listed
from boaw_mlops.corpus.names import NO_VALUE, split_called
from boaw_mlops.corpus.readers.columns import (
    ROLES,
    channel_number,
    chosen_column,
    missing_column,
    named_column,
)
from boaw_mlops.corpus.readers.completion import complete
from boaw_mlops.corpus.readers.files import is_unicode, link_follower
from boaw_mlops.corpus.readers.hints import unheeded, with_splits
from boaw_mlops.corpus.readers.listings import Listing, Row
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.readers.times import BAD_TIME, Segment, segment_reader
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.utterances import Utterance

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


@dataclass(frozen=True)
class Reading:
    """What one source gave."""

    utterances: list[Utterance]
    has_splits: bool
    complete: bool
    """Whether its columns were found, that of speakers aside."""
    no_speakers: str
    """What to say if it has no column of speakers, and they turn out to be needed."""


def read_manifest(table: Table, source: Source) -> Reading:
    listing, settings = complete(table, source)
    listing = with_splits(listing, source)
    findings, has_splits = source.findings, listing.has_splits
    problems = list(_column_problems(listing, settings, source))
    for problem in problems:
        findings.problem(source.about(problem))
    findings.warnings.extend(unheeded(listing, source))
    utterances, read_segment = [], segment_reader(listing, settings.time_unit)
    followed = link_follower()
    no_value = (NO_VALUE & listing.values("label")) - dict(settings.map_labels or ()).keys()
    if no_value and "label" in source.needed:
        source.warn(
            f"In {source}, {listed(no_value)} means that a row has no label. If it is a class, "
            f"pass --map-labels '{min(no_value)}={min(no_value)}'."
        )
    for row in listing.rows if "file" in listing.columns else ():
        segment = read_segment(row) if row.path else (None, None)
        faults = list(_faults(row, segment, has_splits, source))
        for fault, detail in faults:
            findings.fault(fault, row.number, detail)
        if row.path and segment and not faults:
            label = unicodedata.normalize("NFC", row["label"])
            utterances.append(
                Utterance(
                    file=row["file"],
                    path=followed(row.path),
                    start=segment[0],
                    end=segment[1],
                    channel=channel_number(row["channel"]),
                    label="" if label == "?" or label in no_value else label,
                    who=Speaker.named(row["speaker"], row["file"]),
                    split=split_called(row["split"]) or "train",
                    table=source.name,
                    row=row.number,
                    extras=row.extras,
                    annotation=row.annotation,
                    skipped=row.skipped,
                )
            )
    settled = settings.speaker_column or "speaker" in listing.columns | listing.doubts
    no_speakers = "" if settled else missing_column("speaker", listing.header, settings)
    return Reading(utterances, has_splits, not problems, no_speakers and source.about(no_speakers))


def _column_problems(listing: Listing, settings: DataSettings, source: Source) -> Iterator[str]:
    found = listing.columns
    for role in ROLES:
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
