"""Tables of labels, joined to the recordings by file or by speaker."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.readers.columns import list_columns, plain
from boaw_mlops.corpus.readers.files import AMBIGUOUS, Endings
from boaw_mlops.corpus.readers.listings import Listing, Row
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import Speaker
from boaw_mlops.corpus.text import SPLITS, split_in
from boaw_mlops.corpus.utterances import Task
from boaw_mlops.errors import InputError

_LAST_WORDS: dict[Task, tuple[str, str]] = {
    "classification": ("label", "binary"),
    "regression": ("label", "score"),
}
"""How the name of a column of labels may end, as in `PHQ8_Binary`."""


def join_labels(audio: Listing, tables: Mapping[Path, Table], source: Source) -> Listing:
    """Give each recording once for each of its rows of labels, whose cells prevail.

    With several tables, each is the split that it or its folder is named after, or else train.
    """
    labels: dict[int, list[Row]] = defaultdict(list)
    joined = audio
    splits = {path: split_in(path.stem) or SPLITS.get(path.parent.name.lower()) for path in tables}
    for path, raw in tables.items():
        table = Listing.of(raw, source.settings)
        key, matches = _matches(audio, table, path, source)
        columns = _label_column(audio, table, path, source) | _no_times(table, key, source.settings)
        table = Listing.of(raw, source.settings.with_columns(columns))
        if len(tables) > 1 and {"dev", "test"} & {*splits.values()}:
            table = table.with_splits([splits[path] or "train"] * len(table.rows))
        for row, found in zip(table.rows, matches, strict=True):
            cells = {role: cell for role, cell in row.cells.items() if role not in (key, "file")}
            for i in found:
                labels[i].append(replace(row, cells=cells))
        joined = joined.extended(table, [])
    labels |= {i: [row] for i, row in enumerate(audio.rows) if row.skipped}
    if left := [row["file"] for i, row in enumerate(audio.rows) if i not in labels]:
        source.warn(
            f"{len(left)} recordings have no row in --labels, and were left out: {listed(left)}."
        )
    rows = [row.updated(own) for i, row in enumerate(audio.rows) for own in labels.get(i, ())]
    return replace(joined, rows=rows)


def _matches(
    audio: Listing, table: Listing, path: Path, source: Source
) -> tuple[str, list[list[int]]]:
    """Give the role by which the table joins, and the positions of each row's recordings."""
    for key in _keys(audio, table, path):
        find = _by_file(audio, path, source) if key == "file" else _by_speaker(audio, table)
        if any(matches := [find(row) for row in table.rows]):
            break
    unused = {row[key] for row, found in zip(table.rows, matches, strict=True) if not found}
    if not any(matches):
        source.findings.problem(
            f"No recording fits a row of {path}, whose {key}s are {listed(unused)}. Those of "
            f"the recordings are {listed(audio.values(key))}. Check --pattern, "
            "or name the column to join by with --speaker-column or --file-column."
        )
    elif unused:
        source.warn(f"{len(unused)} {key}s in {path} have no recording: {listed(unused)}.")
    return key, matches


def _label_column(audio: Listing, table: Listing, path: Path, source: Source) -> dict[str, str]:
    """Where nothing else gives the labels, choose the one column whose name hints at them."""
    settled = "label" in audio.columns | table.columns | table.doubts
    if settled or "label" not in source.needed or source.settings.label_column is not None:
        return {}
    hinted = [
        name for name in table.other_columns if plain(name).endswith(_LAST_WORDS[source.task])
    ]
    if len(hinted) != 1:
        return {}
    source.warn(f"The labels are taken from {hinted[0]!r} in {path}. --label-column picks others.")
    return {"label": hinted[0]}


def _no_times(table: Listing, key: str, settings: DataSettings) -> dict[str, str]:
    """In a table with one row for each person, `onset` and `duration` are those of an illness."""
    of_people = key == "speaker" and len(table.values(key)) == len(table.rows)
    has_segments = table.columns.keys() >= {"start", "end"} or settings.start_column
    return {"start": ""} if of_people and not has_segments else {}


def _keys(audio: Listing, table: Listing, path: Path) -> Sequence[str]:
    """Give the roles to try. What seems to be a file, such as `name`, may be a person."""
    if keys := [r for r in ("file", "speaker") if r in table.columns and r in audio.columns]:
        return keys
    if "speaker" not in table.columns:
        raise InputError(
            table.doubts.get("file")
            or table.doubts.get("speaker")
            or f"{path} has no column of speakers or of files: {list_columns(table.header)}. "
            "Name the one to join by with --speaker-column or --file-column."
        )
    raise InputError(
        f"{path} has a row for each speaker, but nothing says who speaks in a recording. "
        "Say where the paths hold the speaker, as in --pattern '{speaker}_*'."
    )


def _by_speaker(audio: Listing, table: Listing) -> Callable[[Row], list[int]]:
    """Match rows by speaker. The row `7` also matches the speaker `07`, if that is unambiguous."""
    positions, numbered = defaultdict(list), defaultdict(list)
    for i, row in enumerate(audio.rows):
        positions[Speaker.named(row["speaker"]).name].append(i)
    positions.pop("", None)
    for speaker in positions.keys() - table.values("speaker"):
        numbered[_as_number(speaker)].append(positions[speaker])

    def find(row: Row) -> list[int]:
        alike = numbered[_as_number(row["speaker"])]
        own = positions[Speaker.named(row["speaker"]).name]
        return own or (alike[0] if len(alike) == 1 else [])

    return find


def _as_number(speaker: str) -> str:
    """A spreadsheet saves the ID 07 as 7, and pandas as 7.0 if its column has a gap."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", speaker)


def _by_file(audio: Listing, table: Path, source: Source) -> Callable[[Row], list[int]]:
    positions = defaultdict(list)
    for i, row in enumerate(audio.rows):
        positions[row.path or Path(row["file"])].append(i)
    endings = Endings(positions)

    def find(row: Row) -> list[int]:
        paths = endings.find(row["file"]) or endings.find(
            str(table.absolute().parent / row["file"])
        )
        if paths[1:]:
            detail = f"row {row.number} of {table} ({row['file']}): {listed(map(str, paths))}"
            source.findings.fault(AMBIGUOUS, row.number, detail)
        return positions[paths[0]] if paths else []

    return find
