"""Tables of labels, joined to the recordings by file or by speaker."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from boaw_mlops.corpus.findings import Findings, listed
from boaw_mlops.corpus.names import speaker_in, split_in
from boaw_mlops.corpus.readers.columns import list_columns
from boaw_mlops.corpus.readers.files import AMBIGUOUS, Endings
from boaw_mlops.corpus.readers.listings import Listing, Row
from boaw_mlops.errors import InputError


def join_labels(audio: Listing, tables: Mapping[Path, Listing], findings: Findings) -> Listing:
    """Give each recording once for each of its rows of labels, whose cells prevail.

    Of several tables, one that is named after a split is that split.
    """
    labels: dict[int, list[Row]] = defaultdict(list)
    joined = audio
    for path, table in tables.items():
        if len(tables) > 1 and (split := split_in(path.stem)):
            table = table.with_splits([split] * len(table.rows))
        for key in _keys(audio, table, path):
            find = (
                _by_file(audio.rows, path, findings) if key == "file" else _by_speaker(audio.rows)
            )
            if any(matches := [find(row) for row in table.rows]):
                break
        unused = set()
        for row, found in zip(table.rows, matches, strict=True):
            cells = {role: cell for role, cell in row.cells.items() if role not in (key, "file")}
            for i in found:
                labels[i].append(replace(row, cells=cells))
            unused |= set() if found else {row[key]}
        if not any(matches):
            findings.problem(
                f"No recording fits a row of {path}, whose {key}s are {listed(unused)}. Those of "
                f"the recordings are {listed({row[key] for row in audio.rows})}. Check --pattern, "
                "or name the column to join by with --speaker-column or --file-column."
            )
        elif unused:
            findings.warnings.append(
                f"{len(unused)} {key}s in {path} have no recording: {listed(unused)}."
            )
        joined = joined.extended(table, [])
    if left := [row["file"] for i, row in enumerate(audio.rows) if i not in labels]:
        findings.warnings.append(
            f"{len(left)} recordings have no row in --labels, and were left out: {listed(left)}."
        )
    rows = [row.updated(own) for i, row in enumerate(audio.rows) for own in labels.get(i, ())]
    return replace(joined, rows=rows)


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


def _by_speaker(rows: Sequence[Row]) -> Callable[[Row], list[int]]:
    positions = defaultdict(list)
    for i, row in enumerate(rows):
        positions[_speaker(row)].append(i)
    positions.pop("", None)
    return lambda row: positions[_speaker(row)]


def _speaker(row: Row) -> str:
    """pandas writes the ID 300 as 300.0 if its column has a gap."""
    return re.sub(r"^(\d+)\.0$", r"\1", speaker_in(row["speaker"]))


def _by_file(rows: Sequence[Row], table: Path, findings: Findings) -> Callable[[Row], list[int]]:
    positions = defaultdict(list)
    for i, row in enumerate(rows):
        positions[row.path or Path(row["file"])].append(i)
    endings = Endings(positions)

    def find(row: Row) -> list[int]:
        paths = endings.find(row["file"]) or endings.find(
            str(table.absolute().parent / row["file"])
        )
        if paths[1:]:
            detail = f"row {row.number} of {table} ({row['file']}): {listed(map(str, paths))}"
            findings.fault(AMBIGUOUS, row.number, detail)
        return positions[paths[0]] if paths else []

    return find
