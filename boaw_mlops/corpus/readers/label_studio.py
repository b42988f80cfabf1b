"""Label Studio's exports: full JSON, and JSON-MIN, CSV and TSV, which have a row per annotation.

Each record, which Label Studio calls a task, is a recording. Each control of the labelling
interface is a tier.
"""

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from boaw_mlops.corpus.findings import listed, row_ranges
from boaw_mlops.corpus.readers.columns import plain, role_of
from boaw_mlops.corpus.readers.files import AMBIGUOUS
from boaw_mlops.corpus.readers.tables import Cells, Source, Table, as_text, files_below
from boaw_mlops.corpus.readers.tiers import Interval, Tier, leading_tier, segments_of
from boaw_mlops.errors import InputError

_BOOKKEEPING = "annotationid", "createdat", "updatedat", "leadtime"
_ADDRESS = re.compile(
    r"(?:https?://[^/]+)?/?(?:data/)?(?P<upload>upload/\d+/(?:[0-9a-f]{8}-)?(?P<name>[^/?]+))"
    r"|(?:(?:https?://[^/]+)?/data/local-files/?\?d=|\w+://[^/]+/)(?P<stored>[^?]+)(?:\?.*)?"
)
"""Where the server keeps an upload, or where it finds a file in a storage."""


class _Annotation(NamedTuple):
    number: int
    data: Cells
    tiers: list[Tier]


def recognises(record: Collection[str]) -> bool:
    names = set(map(plain, record))
    return names >= {"annotations", "data"} or names >= {"annotationid", "annotator"}


def table(records: Sequence[tuple[int, Mapping[str, Any]]], source: Source) -> Table:
    try:
        annotations = [a for n, r in records if r for a in _annotations(n, r, source)]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{source.path} is not as Label Studio exports it ({error!r}). Export it as JSON."
        ) from error
    rows = list(_rows(annotations, source))
    found = Table.of_records([(annotations[i].number, cells) for i, cells in rows])
    origins = [f"{source.path} {i}" for i, _ in rows]
    return _with_audio(replace(found, annotations=origins), source)


def _annotations(number: int, record: Mapping[str, Any], source: Source) -> Iterator[_Annotation]:
    if "annotations" not in record:
        yield _flat_annotation(number, record, source)
        return
    data, named = record["data"], source.settings.label_column
    done = [each for each in record["annotations"] if not each.get("was_cancelled")]
    for annotation in done or [{"result": []}]:
        tiers: dict[str, list[Interval]] = defaultdict(list)
        for result in annotation["result"]:
            if result.keys() & {"from_name", "value"}:  # A relation between regions has neither.
                if not as_text(result.get("from_name")):
                    raise ValueError(f"a result in row {number} has no from_name")
                tiers[_tier_name(result["from_name"])] += _intervals(result["value"])
        if named and named in data:
            tiers.setdefault(_tier_name(named), list(_intervals(data[named])))
        who = annotation.get("completed_by")
        who = who.get("id") if isinstance(who, dict) else who
        own = data if who is None else {"annotator": who, **data}
        yield _Annotation(number, own, [Tier(*each) for each in tiers.items()])


def _flat_annotation(number: int, row: Mapping[str, Any], source: Source) -> _Annotation:
    data, tiers = {}, []
    for name, cell in row.items():
        if isinstance(cell, str) and re.match(r'\[[{"]|\{"', cell):
            cell = _parsed(cell)
        is_label = role_of(name, source.settings) == "label"
        if isinstance(cell, list) and (is_label or any(isinstance(v, dict) for v in cell)):
            # These exports keep the text of a choice for a region, but not its times.
            values = [v if isinstance(v, dict) else _untimed(v) for v in cell]
            tiers.append(Tier(_tier_name(name), [each for v in values for each in _intervals(v)]))
        elif is_label:
            tiers.append(
                Tier(_tier_name(name), list(_intervals(cell)) if cell not in ("", None) else [])
            )
        elif plain(name) not in _BOOKKEEPING:
            data[name] = cell
    return _Annotation(number, data, tiers)


def _tier_name(control: object) -> str:
    """A name in full-width letters would otherwise make a second tier, and lose its regions."""
    return unicodedata.normalize("NFKC", as_text(control))


def _parsed(cell: str) -> object:
    try:
        return json.loads(cell)
    except json.JSONDecodeError:
        if '"start"' in cell:  # A spreadsheet cuts a long list of regions short.
            raise
        return cell


def _untimed(text: object) -> dict[str, object]:
    return {"start": math.nan, "end": math.nan, "text": text}


def _intervals(value: Any) -> Iterator[Interval]:
    """Give one for each label, so that the audit finds audio that has several."""
    value = value if isinstance(value, dict) else {"text": value}
    times = [float(value[key]) for key in ("start", "end")] if "start" in value else []
    said = next((v for key, v in value.items() if key not in ("start", "end", "channel")), "")
    for label in (said or [""]) if isinstance(said, list) else [said]:
        yield Interval("/".join(label) if isinstance(label, list) else as_text(label), *times)


def _rows(annotations: Sequence[_Annotation], source: Source) -> Iterator[tuple[int, Cells]]:
    """Give each row with the position of its annotation."""
    tiers = [tier for each in annotations for tier in each.tiers]
    lead = leading_tier((tier.name for tier in tiers), source.path, source) if tiers else ""
    has_regions = any(math.isfinite(i.end) for t in tiers if t.name == lead for i in t.intervals)
    bare = []
    for position, (number, data, own) in enumerate(annotations):
        segments = list(segments_of(lead, own, source.path, source))
        if has_regions and not segments:
            bare.append(number)
        else:
            given = {k: v for k, v in data.items() if not lead or k != "label"}
            rows = ({**given, **cells} for cells in segments or [{}])
            yield from ((position, row) for row in rows if any(map(as_text, row.values())))
    if bare:
        source.warn(f"In {source}, tasks without a region were left out: rows {row_ranges(bare)}.")


def _with_audio(found: Table, source: Source) -> Table:
    """Write the server's addresses as the names that the user gave the files."""
    files = [i for i, name in enumerate(found.header) if role_of(name, source.settings) == "file"]
    addresses = {i for _, r in found.rows for i, cell in enumerate(r) if _ADDRESS.fullmatch(cell)}
    if len(files := files or list(addresses)) != 1:
        return found
    (column,), locate = files, _locator(source)
    paths: dict[int, Path] = {}
    for number, cells in found.rows:
        if address := _ADDRESS.fullmatch(cells[column]):
            cells[column], fitting = locate(address)
            if fitting[1:]:
                detail = (
                    f"{source.place(number, '')} ({cells[column]}): {listed(map(str, fitting))}"
                )
                source.findings.fault(AMBIGUOUS, number, detail)
            paths |= {number: fitting[0]} if fitting else {}
    return replace(found, columns={"file": found.header[column]}, embedded=paths)


def _locator(source: Source) -> Callable[[re.Match[str]], tuple[str, list[Path]]]:
    root = (source.settings.audio_root or source.path.parent).expanduser().absolute()

    @cache
    def originals() -> Mapping[str, list[Path]]:
        """Give the user's files, by the name that each would get as an upload."""
        files = defaultdict(list)
        for file in files_below(root):
            files[re.sub(r"[^-\w.]", "", file.name.replace(" ", "_"))].append(file)
        return files

    def locate(address: re.Match[str]) -> tuple[str, list[Path]]:
        parts = unquote(address["upload"] or address["stored"]).replace("\\", "/").split("/")
        name = unquote(address["name"] or address["stored"])
        for path in (root.joinpath(*parts[i:]) for i in range(len(parts))):
            if path.is_file():
                return name, [path]
        files = originals().get(name, []) if address["upload"] else []
        return files[0].as_posix() if len(files) == 1 else name, [root / file for file in files]

    return locate
