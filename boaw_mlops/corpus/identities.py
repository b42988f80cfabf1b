"""Telling apart the speakers of rows that were read from several tables or annotations."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from boaw_mlops.corpus.names import recording_name
from boaw_mlops.corpus.speakers import DIARISED, common_names
from boaw_mlops.corpus.utterances import Utterance


def with_local_names(rows: Sequence[Utterance], annotated: Container[str]) -> list[Utterance]:
    """Let a name hold within its recording if it may be a role's and not a person's.

    That is a diariser's name. Where one of the `annotated` names is a role's, it is also each of
    them that several recordings have.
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
