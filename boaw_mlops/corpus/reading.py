"""From all that the user gave to one manifest.

Each source is read as a table (`readers.sources`), and each table as utterances
(`readers.manifest`). They are joined here, with their corpora, speakers and labels made consistent.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.data import Data, corpora, home, parts
from boaw_mlops.corpus.findings import Findings, listed
from boaw_mlops.corpus.readers.columns import list_columns, named_column
from boaw_mlops.corpus.readers.manifest import read_manifest
from boaw_mlops.corpus.readers.sources import read_source, split_tables
from boaw_mlops.corpus.readers.tables import Source
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.speakers import DIARISED, common_names
from boaw_mlops.corpus.text import recording_name, split_called
from boaw_mlops.corpus.utterances import Manifest, Task, Utterance

_CORPUS_COLUMNS = "corpus", "dataset", "database"
_UNNAMED = "unnamed"
"""The corpus of rows that leave such a column empty."""


def read_data(
    data: Data,
    settings: DataSettings,
    findings: Findings,
    cache: Cache,
    needed: Collection[str] = (),
    task: Task = "classification",
    trained_on: str = "",
) -> Manifest:
    """List the utterances. `needed` and `trained_on` are as for a `Source`."""
    if settings.target and needed:  # In annotations, the first target's tier gives the segments.
        settings = settings.with_columns({"label": next(iter(settings.tasks))})
    given, root = parts(data), home(data)
    are_segments = settings.segments and all(part.path.is_file() for part in given)
    named = {"": given} if are_segments else corpora(given)
    sources = [
        (corpus, source)
        for corpus, own in named.items()
        for part in own
        for source in split_tables(
            Source(part.path, settings, findings, cache, needed, part.split, part.frame, task=task)
        )
    ]
    findings.warnings += _pooled_tests(sources) if needed else ()
    findings.one_table = len(sources) == 1
    readings, rows, split, annotated = [], [], [], set[str]()
    for corpus, source in sources:
        if not findings.one_table:
            name = corpus if source.frame is not None else _name_from(root, source.path)
            source = replace(source, name=name, one_of_several=len(named) > 1)
        if not (table := read_source(source)).rows:
            findings.problem("It has no rows.")
            findings.conclude(source)
        readings.append(reading := read_manifest(table, replace(source, trained_on=trained_on)))
        annotated.update(table.speakers if settings.corpus_column != "" else ())
        home_name = "" if settings.corpus_column == "" else corpus
        rows += [replace(u, corpus=home_name) if home_name else u for u in reading.utterances]
        split += [reading.has_splits] * len(reading.utterances)
    if len(named) == 1:
        rows = _by_column(rows, settings, findings)
    rows = _with_local_names(rows, annotated)
    rows = with_own_speakers(rows, always=len(named) > 1 or bool(settings.corpus_column))
    if settings.split_column == "":
        rows, split = [replace(u, split="train") for u in rows], [False] * len(rows)
    with_splits = {u.corpus for u, has_split in zip(rows, split, strict=True) if has_split}
    rows = _relabel(rows, settings.map_labels or (), findings)
    manifest = Manifest(
        root,
        " and ".join(map(str, given)),
        rows,
        unsplit=frozenset(u.corpus for u in rows) - with_splits,
        complete=all(reading.complete for reading in readings),
    )
    if "speaker" in needed:
        wanting = {u.table for u in manifest.needing_speakers(rows)}
        for reading in readings:
            if reading.no_speakers and all(u.table in wanting for u in reading.utterances[:1]):
                findings.problem(reading.no_speakers)
                manifest = replace(manifest, complete=False)
    return manifest


def _name_from(root: Path, path: Path) -> str:
    try:
        return os.path.relpath(path, root)
    except ValueError:  # It is on another drive.
        return str(path)


def _pooled_tests(sources: Iterable[tuple[str, Source]]) -> Iterator[str]:
    """Warn if several tables make one test split. Shards, as in `test-00000-of-00002`, are one."""
    tables = defaultdict(set)
    for corpus, source in sources:
        if source.split == "test":
            tables[corpus].add(re.sub(r"-\d+-of-\d+.*", "", str(source)))
    for names in (names for names in tables.values() if len(names) > 1):
        yield f"{listed(names)} are scored together, as the test split."


def _by_column(
    rows: Sequence[Utterance], settings: DataSettings, findings: Findings
) -> list[Utterance]:
    """Give each row the corpus that a column names, if there is such a column."""
    chosen = settings.corpus_column
    header = list(dict.fromkeys(name for u in rows for name in u.extras))
    wanted = _CORPUS_COLUMNS if chosen is None else filter(None, [chosen])
    for column in (header[i] for name in wanted for i in named_column(name, header)):
        names = [u.extras.get(column, "") for u in rows]
        given = set(names) - {""}
        if all(names) if chosen else given and not any(map(split_called, given)):
            if len(given) == 1:
                return list(rows)
            return [replace(u, corpus=n or _UNNAMED) for u, n in zip(rows, names, strict=True)]
    if chosen and rows:
        findings.problem(
            f"--corpus-column is {chosen!r}, but no such column has a name in every row. "
            f"Apart from those in use, {list_columns(header)}."
        )
    return list(rows)


def _with_local_names(rows: Sequence[Utterance], annotated: Container[str]) -> list[Utterance]:
    """Tie a speaker to their recording if their name may mean someone else in another.

    That holds for a diariser's names. If any name from an annotation (`annotated`) is a role, such
    as `patient`, it also holds for each of those names that several recordings have.
    """
    marked = [u for u in rows if u.who and u.who.cell in annotated]
    pairs = {(u.who.name, u.path) for u in marked}
    by_role = any(u.who.recording for u in marked) or common_names(pairs)
    counts = Counter(name for name, _ in pairs if by_role)
    return [
        replace(u, who=replace(u.who, recording=recording_name(u.file)))
        if counts[u.who.cell] > 1 or DIARISED.fullmatch(u.who.cell)
        else u
        for u in rows
    ]


def with_own_speakers(rows: Sequence[Utterance], *, always: bool = False) -> list[Utterance]:
    """Give speakers their row's corpus: `always`, or else if some name is in two corpora."""
    rows = _with_distinct_recordings(rows)
    homes = {(u.who.cell, u.corpus) for u in rows if u.who}
    if not always and len(homes) == len({cell for cell, _ in homes}):
        return rows
    return [replace(u, who=replace(u.who, corpus=u.corpus)) if u.who else u for u in rows]


def _with_distinct_recordings(rows: Sequence[Utterance]) -> list[Utterance]:
    """The `SPEAKER_00` of `a/call.wav` is not that of `b/call.wav`."""
    files: dict[tuple[str, str], set[Path]] = defaultdict(set)
    for u in rows:
        if u.who.recording:
            files[u.corpus, u.who.recording].add(u.path.with_suffix(""))
    names = {key: _shortest_names(paths) for key, paths in files.items() if len(paths) > 1}
    return [
        replace(u, who=replace(u.who, recording=own[u.path.with_suffix("")]))
        if (own := names.get((u.corpus, u.who.recording)))
        else u
        for u in rows
    ]


def _shortest_names(paths: set[Path]) -> dict[Path, str]:
    endings = ({path: "/".join(path.parts[-n:]) for path in paths} for n in count(2))
    return next(names for names in endings if len(set(names.values())) == len(paths))


def _relabel(
    utterances: Sequence[Utterance], pairs: Iterable[tuple[str, str]], findings: Findings
) -> list[Utterance]:
    """Give each label its new name, all at once. An empty name drops it, and a row with its last.

    The label `?` stands for none.
    """
    names = {"" if old == "?" else old: new for old, new in pairs}
    found = {label for u in utterances for label in u.each_label.values()} - {""}
    if found and (unknown := names.keys() - found - {""}):
        findings.problem(
            f"--map-labels names {listed(unknown)}, which no row has. "
            f"The labels are {listed(found)}."
        )
    if not names:
        return list(utterances)

    def is_dropped(row: Utterance) -> bool:
        own = list(filter(None, row.each_label.values())) or [""]
        return all(names.get(label) == "" for label in own)

    kept = [u for u in utterances if not is_dropped(u)]
    if utterances and not kept:
        findings.problem("--map-labels drops every row. Keep some labels.")
    names = {old: "" if new == "?" else new for old, new in names.items()}
    return [
        u.with_labels({target: names.get(label, label) for target, label in u.each_label.items()})
        for u in kept
    ]
