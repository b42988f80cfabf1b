"""What a user may give as data, and which corpora that makes."""

import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from boaw_mlops.corpus.readers.annotation_formats import annotation_format
from boaw_mlops.corpus.text import SPLITS, Split, is_audio, split_in, words
from boaw_mlops.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Data: TypeAlias = "Path | str | DataFrame | Sequence[Path | str | DataFrame]"


@dataclass(frozen=True, eq=False)
class Part:
    """One table, folder or DataFrame of a corpus."""

    path: Path
    """The working folder, for a DataFrame."""
    frame: "DataFrame | None" = None
    split: Split | None = None
    """The split that its name mentions, if it is one of several parts."""

    def __str__(self) -> str:
        return str(self.path) if self.frame is None else "the DataFrame"

    @property
    def folder(self) -> Path:
        path = self.path.resolve()
        return path if path.is_dir() else path.parent


def home(data: Data) -> Path:
    """Give the one path that stands for the data: itself, or the folder that holds it all."""
    given = parts(data)
    try:
        return Path(os.path.commonpath([p.folder for p in given])) if given[1:] else given[0].path
    except ValueError:  # No folder holds two drives.
        return given[0].folder


def title(data: Data) -> str:
    """Give the default name of a job: the corpus's folder, or the names of several corpora."""
    names = list(corpora(parts(data)))
    name = "-".join(names) or Part(home(data)).folder.name
    return re.sub(r"\W+", "-", name)[:100].strip("-") or "boaw"


def parts(data: Data) -> list[Part]:
    several = isinstance(data, Sequence) and not isinstance(data, str | bytes | bytearray)
    items: list[object] = list(data) if several and len(data) else [data]  # type: ignore[arg-type]
    return [_part(item) for item in items]


def _part(item: object) -> Part:
    if isinstance(item, str | os.PathLike):
        return Part(Path(item).expanduser())
    from pandas import DataFrame

    if isinstance(item, DataFrame):
        return Part(Path.cwd(), item)
    raise InputError(
        "The data must be the path of a manifest or a folder, a pandas DataFrame, or a list of "
        f"one or more of these. Got {reprlib.repr(item)} ({type(item).__name__})."
    )


def corpora(given: Sequence[Part]) -> dict[str, list[Part]]:
    """Gather parts into named corpora. One corpus alone has the name "".

    Each part is a corpus, except that those named after splits are one with their neighbours,
    and so are single recordings and their annotations.
    """
    if len(given) == 1:
        return {"": list(given)}
    places = [_Place.of(part) for part in given]
    groups: dict[object, list[_Place]] = defaultdict(list)
    for place in places:
        groups[place.corpus_among(places)].append(place)
    names = _distinct([group[0].names for group in groups.values()]) if len(groups) > 1 else [""]
    # Where everything is called train, as shards are, the test split is still to be made.
    is_split = any(place.part.split in ("dev", "test") for place in places)
    return {
        name: [place.part if is_split else replace(place.part, split=None) for place in group]
        for name, group in zip(names, groups.values(), strict=True)
    }


def input_names(data: Data) -> list[str]:
    """Give each table and folder a distinct name. An audio file gets that of its folder."""
    given = [Part(p.path.parent) if is_audio(p.path) else p for p in parts(data)]
    keys = [(os.path.abspath(p.path), id(p.frame)) for p in given]  # noqa: PTH100
    choices = {
        key: [*_Place.of(part).names, *([part.path.stem] if part.path.is_file() else [])]
        for key, part in dict(zip(keys, given, strict=True)).items()
    }
    names = dict(zip(choices, _distinct(list(choices.values())), strict=True))
    return [names[key] if len(names) > 1 else "" for key in keys]


@dataclass(frozen=True, eq=False)
class _Place:
    """Where a part lies, once the name of its split is taken away."""

    part: Part
    parent: Path | None
    stem: str
    """What comes before the split in its name, or else all of the name."""

    @classmethod
    def of(cls, part: Part) -> "_Place":
        if part.frame is not None:
            return cls(part, None, "table")
        path = Path(os.path.abspath(part.path))  # noqa: PTH100  A link's own name counts.
        stem = path.name if path.is_dir() else path.stem
        if not _is_one_recording(part) and (split := split_in(stem)):
            before = "-".join(takewhile(lambda word: word not in SPLITS, words(stem)))
            return cls(replace(part, split=split), path.parent, before)
        if path.is_file() and (split := SPLITS.get(path.parent.name.casefold())):
            return cls(replace(part, split=split), path.parent.parent, "")
        return cls(part, path.parent, stem)

    def corpus_among(self, places: Sequence["_Place"]) -> object:
        """Give a key that the parts of one corpus share."""
        if _is_one_recording(self.part):
            return "recordings"
        beside = [place for place in places if self.parent and place.parent == self.parent]
        named = [place for place in beside if place.part.split]
        trained = {place.stem for place in named if place.part.split == "train"}
        if not self.part.split:  # A sole neighbour of `test.csv` holds its training rows.
            return self.parent if named and not trained and len(beside) == len(named) + 1 else self
        alike = all(place.part.split == self.part.split for place in beside)  # As two sites' tests.
        return (self.parent, self.stem) if len(trained) > 1 or alike else self.parent

    @property
    def names(self) -> list[str]:
        """What its corpus could be called, best first."""
        folders = [
            folder.name for folder in (self.parent or Path(), *Path(self.parent or "").parents)
        ]
        own_first = self.part.path.is_dir()
        names = [self.stem, *folders] if own_first else [folders[0], self.stem, *folders[1:]]
        return [name for name in names if name] or ["corpus"]


def _is_one_recording(part: Part) -> bool:
    """Tell whether the part is an audio file, or the annotation of one."""
    return part.frame is None and (is_audio(part.path) or bool(annotation_format(part.path)))


def _distinct(choices: Sequence[list[str]]) -> list[str]:
    """Give each its first name that no other could have, or else a number."""
    names = []
    for i, own in enumerate(choices):
        taken = {name for other in choices if other is not own for name in other}
        names.append(next((name for name in own if name not in taken), f"{own[0]}-{i + 1}"))
    return names
