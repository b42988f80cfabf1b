"""One table from annotations of any format: finding them, and the recording of each."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.readers.annotation_formats import SUBTITLES, annotation_format
from boaw_mlops.corpus.readers.columns import CHANNEL, find_column, list_columns, role_of
from boaw_mlops.corpus.readers.files import Locator
from boaw_mlops.corpus.readers.patterns import Pattern
from boaw_mlops.corpus.readers.table_formats import read_file
from boaw_mlops.corpus.readers.tables import Cells, Source, Table, files_below
from boaw_mlops.corpus.speakers import ROLE, Speaker
from boaw_mlops.corpus.text import is_audio, recording_name
from boaw_mlops.errors import InputError

_LANGUAGE = re.compile(r"\.[a-z]{2,3}(?:-\w+)?")
"""As in `talk.en.vtt`."""


def recognises(source: Source) -> bool:
    """Without --segments, a folder's annotations are read where nothing else gives the labels."""
    settings = source.settings
    if settings.segments or not source.path.is_dir():
        return bool(settings.segments or annotation_format(source.path))
    fields = [] if settings.pattern is None else Pattern(settings.pattern).fields
    if not source.needed or settings.labels or find_column("label", fields, settings) is not None:
        return False
    return bool(_files(source))


def read(source: Source) -> Table:
    folder = source.folder
    locator = Locator(source.settings.audio_root or folder)
    records: list[Cells] = []
    origins: list[str] = []
    annotated: dict[Path, set[Path]] = defaultdict(set)
    headers: dict[frozenset[str], Path] = {}
    for file in _files(source):
        kind = annotation_format(path := folder / file)
        own = list((kind.segments if kind else _rows)(path, source))
        names = dict.fromkeys((str(cells.get("file", "")) for cells in own), "")
        for link in names:
            likely = _linked(file, link) if link else []
            likely += _named_after(file, locator, source) if len(names) == 1 or not link else []
            names[link], recording = _first_found(likely, locator)
            annotated[recording.resolve()].add(file)
        for cells in own:
            cells = {**cells, "file": names[str(cells.get("file", ""))]}
            records.append(_with_own_speaker(cells, source))
        origins += [str(path)] * len(own)
        if own and not kind:
            headers.setdefault(frozenset(own[0]), file)
    _require_one_reading(annotated, list(headers.values()), source)
    audio = filter(is_audio, files_below(folder)) if source.path.is_dir() else ()
    if bare := [str(file) for file in audio if (folder / file).resolve() not in annotated]:
        source.warn(f"{len(bare)} recordings have no segments, and were left out: {listed(bare)}.")
    table = Table.of_records([(0, cells) for cells in records], file="file", channel=CHANNEL)
    named = [i for i, n in enumerate(table.header) if role_of(n, source.settings) == "speaker"]
    speakers = {cells[i] for _, cells in table.rows for i in named}
    return replace(table, annotations=origins, speakers=speakers)


def _files(source: Source) -> list[Path]:
    """Give the paths of the annotations, relative to the source's folder."""
    path, wanted = source.path, source.settings.segments
    files = files_below(path) if path.is_dir() else [Path(path.name)]
    if not wanted:
        return [f for f in files if not path.is_dir() or _has_labels(path / f)]
    ending = "*/" + wanted.replace("\\", "/").casefold()
    if files := [f for f in files if fnmatchcase(f"/{f.as_posix()}".casefold(), ending)]:
        return files
    raise InputError(
        f"No file in {path} fits --segments {wanted!r}. Give a folder, and the names of its files "
        "of segments, as in --segments '*.rttm'."
    )


def _has_labels(path: Path) -> bool:
    kind = annotation_format(path)
    return kind is not None and kind.has_labels


def _rows(path: Path, source: Source) -> Iterable[Cells]:
    """Read a table whose rows are the segments of one recording."""
    table = read_file(replace(source, path=path))
    if not any(role_of(name, source.settings) == "start" for name in table.header):
        raise InputError(
            f"{path} has no column of starts: {list_columns(table.header)}. If that is a title, "
            "remove it. Or name the column with --start-column."
        )
    header = ["file" if role_of(n, source.settings) == "file" else n for n in table.header]
    if len(set(filter(None, header))) < len(list(filter(None, header))):
        raise InputError(f"{path} has two columns with one name or meaning. Keep one of them.")
    return (dict(zip(header, cells, strict=True)) for _, cells in table.rows)


def _linked(file: Path, link: str) -> list[Path]:
    """Give the recording that an annotation names, also if it was moved there or converted."""
    beside = file.parent / Path(link).name
    places = (
        [beside, file.parent / link] if beside.stem == file.stem else [file.parent / link, beside]
    )
    return [*places, beside.with_suffix("") if is_audio(link) else beside]


def _named_after(file: Path, locator: Locator, source: Source) -> list[Path]:
    """Give the recordings that an annotation may be named after, the likeliest first."""
    names = [name := file.with_suffix("")]
    if annotation_format(file) is SUBTITLES and _LANGUAGE.fullmatch(name.suffix):
        names.append(name.with_suffix(""))
    # In `*_turns.csv`, the star stands for the recording's name, or for how that begins.
    tail = re.split(r"[*?\]]", source.settings.segments or "")[-1].rpartition(".")[0]
    if tail and name.name[1:].casefold().endswith(tail.casefold()):
        names.append(start := name.with_name(name.name[: -len(tail)]))
        names += alike if len(alike := locator.beginning_with(start)) == 1 else []
    return names


def _first_found(names: Sequence[Path], locator: Locator) -> tuple[str, Path]:
    """Give the first name that has a file, or else the very first, to be reported as missing."""
    for name in map(Path.as_posix, names):
        if os.path.isfile(path := locator.candidates(name)[0]):  # noqa: PTH113  Allows any name.
            return name, path
    return names[0].as_posix(), locator.root / names[0]


def _with_own_speaker(cells: Cells, source: Source) -> Cells:
    """Put the recording's name before a speaker's that holds only within it."""
    recording = recording_name(str(cells["file"]))
    own = {
        column: Speaker(str(cell), recording=recording).cell
        for column, cell in cells.items()
        if ROLE.fullmatch(str(cell)) and role_of(column, source.settings) == "speaker"
    }
    return {**cells, **own}


def _require_one_reading(
    annotated: Mapping[Path, set[Path]], unlike: Sequence[Path], source: Source
) -> None:
    """Refuse two annotations of one recording, and tables of segments with different headers."""
    for recording, files in annotated.items():
        if len(files) > 1:
            raise InputError(
                f"In {source}, {listed(map(str, files))} each have segments of {recording.name}. "
                "Remove all but one, or choose with --segments. If they complete each other, "
                "give the files in place of their folder."
            )
    if unlike[1:]:
        raise InputError(
            f"In {source}, {unlike[0]} and {unlike[1]} have different columns. Give all tables of "
            "segments the same header, or narrow --segments."
        )
