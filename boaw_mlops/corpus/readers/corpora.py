"""From all that the user gave to one manifest."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.data import Data, corpora, home, parts
from boaw_mlops.corpus.findings import Findings, listed
from boaw_mlops.corpus.identities import with_local_names, with_own_speakers
from boaw_mlops.corpus.names import split_called
from boaw_mlops.corpus.readers import dataframe
from boaw_mlops.corpus.readers.columns import list_columns, named_column
from boaw_mlops.corpus.readers.manifest import read_manifest
from boaw_mlops.corpus.readers.sources import read_source, split_tables
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.relabelling import relabel
from boaw_mlops.corpus.settings import DataSettings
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
) -> Manifest:
    """List the utterances. `needed` says which of label and speaker they are to have."""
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
        table = _read(source)
        readings.append(reading := read_manifest(table, source))
        annotated.update(table.speakers if settings.corpus_column != "" else ())
        home_name = "" if settings.corpus_column == "" else corpus
        rows += [replace(u, corpus=home_name) if home_name else u for u in reading.utterances]
        split += [reading.has_splits] * len(reading.utterances)
    if len(named) == 1:
        rows = _by_column(rows, settings, findings)
    rows = with_local_names(rows, annotated)
    rows = with_own_speakers(rows, always=len(named) > 1 or bool(settings.corpus_column))
    if settings.split_column == "":
        rows, split = [replace(u, split="train") for u in rows], [False] * len(rows)
    with_splits = {u.corpus for u, has_split in zip(rows, split, strict=True) if has_split}
    rows = relabel(rows, settings.map_labels or (), findings)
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
    """Shards, as in `test-00000-of-00002`, are one table."""
    tables = defaultdict(set)
    for corpus, source in sources:
        if source.split == "test":
            tables[corpus].add(re.sub(r"-\d+-of-\d+.*", "", str(source)))
    for names in (names for names in tables.values() if len(names) > 1):
        yield f"{listed(names)} are scored together, as the test split."


def _read(source: Source) -> Table:
    table = read_source(source) if source.frame is None else dataframe.read(source)
    if not table.rows:
        source.findings.problem("It has no rows.")
        source.findings.conclude(source)
    return table


def _by_column(
    rows: Sequence[Utterance], settings: DataSettings, findings: Findings
) -> list[Utterance]:
    """Take the corpora from a column."""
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
