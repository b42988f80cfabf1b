"""From a table of text to utterances. Every way in ends here."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from boaw_mlops.corpus.findings import Fault, Findings
from boaw_mlops.corpus.names import SPLITS
from boaw_mlops.corpus.numbers import read_numbers
from boaw_mlops.corpus.readers.columns import (
    SYNONYMS,
    channel_number,
    find_column,
    missing_column,
    plain,
)
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError

_NO_FILE = Fault("Rows that name no file", "Fill in the file, or remove the row.")
_BAD_SPLIT = Fault(
    "Unknown splits",
    "Write train, dev or test. If this column is something else, pass --split-column ''.",
)
BAD_TIME = Fault(
    "Unusable times",
    "Write `start` and `end` as seconds, such as 1234.5, with no unit or thousands separator, "
    "and the start before the end.",
)
BAD_CHANNEL = Fault(
    "Unknown channels",
    "Write 1, A or left for the first, 2, B or right for the second, or nothing for the mix.",
)
_BAD_NAME = Fault(
    "Paths that are not valid UTF-8", "Rename these files or their folders.", skippable=True
)
_MAX_TIME = 1e9


def read_manifest(table: Table, source: Source) -> tuple[list[Utterance], frozenset[str]]:
    """Give the rows, and the roles of the columns that were found."""
    settings, findings = source.settings, source.findings
    folder = source.path if source.path.is_dir() else source.path.parent
    root = (table.root or settings.audio_root or folder).expanduser().absolute()
    if table.channel_column:
        settings = settings.model_copy(update={"channel_column": table.channel_column})
    columns = _find_columns(table, settings, findings, source.needed)
    rows = [{role: cells[i] for role, i in columns.items()} for _, cells in table.rows]
    roles = {role for role in columns if role != "split" or any(row[role] for row in rows)}
    times = read_numbers(row.get(role, "") for row in rows for role in ("start", "end"))
    others = [(i, name) for i, name in enumerate(table.header) if i not in columns.values()]
    utterances = []
    for (number, cells), row in zip(table.rows, rows, strict=True):
        if not _is_readable(number, row, times, "split" in roles, findings):
            continue
        path = _resolve(row["file"], root)
        if not (is_unicode(row["file"]) and is_unicode(path)):
            findings.fault(_BAD_NAME, number, str(root / row["file"]))
            continue
        label = unicodedata.normalize("NFC", row.get("label", ""))
        utterances.append(
            Utterance(
                file=row["file"],
                path=path,
                start=times.get(row.get("start", "")),
                end=times.get(row.get("end", "")),
                channel=channel_number(row.get("channel", "")),
                label="" if label == "?" else label,
                speaker=unicodedata.normalize("NFC", row.get("speaker", "")),
                split=SPLITS.get(row.get("split", "").casefold(), "train"),
                row=number,
                extras={name: cells[i] for i, name in others if name},
            )
        )
    findings.warnings.extend(_unheeded_channels(utterances))
    return utterances, frozenset(roles)


def is_unicode(name: str | Path) -> bool:
    """Python keeps the bytes of a name that are not UTF-8 as surrogates, which no record takes."""
    return not re.search("[\ud800-\udfff]", str(name))


def _unheeded_channels(utterances: list[Utterance]) -> Iterator[str]:
    """Point out a column by which rows of one file seem to mean different channels of it."""
    names = [name for u in utterances[:1] for name in u.extras if plain(name) == "channel"]
    for name in names:
        named = {(u.path, n) for u in utterances if (n := channel_number(u.extras[name]))}
        if len(named) > len({path for path, _ in named}):
            yield (
                f"Rows of one file differ in the column {name!r}, but all get the mix of its "
                f"channels. To give each its own, pass --channel-column {name!r}."
            )


def _find_columns(
    table: Table, settings: DataSettings, findings: Findings, needed: Collection[str]
) -> dict[str, int]:
    columns = {}
    for role in SYNONYMS:
        try:
            column = find_column(role, table.header, settings)
        except InputError as error:
            if role != "label" or role in needed or settings.label_column:
                findings.problem(str(error))
            continue
        if column is not None:
            columns[role] = column
        elif role == "file" or role in needed:
            findings.problem(missing_column(role, table.header, settings))
    times = [table.header[columns[role]] for role in ("start", "end") if role in columns]
    if len(times) == 1:
        findings.problem(
            f"The column {times[0]!r} has no counterpart. Segments need both `start` and `end`, "
            "in seconds: name the other with --start-column or --end-column. If the files are "
            "already cut, rename the column."
        )
    return columns


def _is_readable(
    number: int,
    row: Mapping[str, str],
    times: Mapping[str, float],
    has_splits: bool,
    findings: Findings,
) -> bool:
    if "file" not in row:
        return False
    place = f"row {number}" if number else row["file"]
    start, end = row.get("start", ""), row.get("end", "")
    first = times.get(start, -1) if start or end else 0
    last = times.get(end, -1) if end else _MAX_TIME
    faults = []
    if not row["file"]:
        faults.append((_NO_FILE, place))
    if has_splits and row["split"].casefold() not in SPLITS:
        faults.append((_BAD_SPLIT, f"{place}: {row['split']!r}"))
    if row.get("channel") and not channel_number(row["channel"]):
        faults.append((BAD_CHANNEL, f"{place}: {row['channel']!r}"))
    if not 0 <= first <= last <= _MAX_TIME:
        faults.append((BAD_TIME, f"{place}: start {start!r}, end {end!r}"))
    for fault, detail in faults:
        findings.fault(fault, number, detail)
    return not faults


def _resolve(file: str, root: Path) -> Path:
    file = file.replace("\\", "/")
    path = Path.home() / file[2:] if file.startswith("~/") else root / file
    return Path(os.path.realpath(path))
