"""How to read a corpus. The command line has a flag for each field, and its help explains it."""

import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator

from boaw_mlops.base.records import Record
from boaw_mlops.corpus.text import Task, normal_form

_OUTPUT_COLUMNS = "status", "file", "start", "end", "channel", "speaker", "row", "recordings"
"""Those that stand beside the targets' own columns in a table of answers."""


def _label_pairs(value: object) -> object:
    """Take ``"FROM=TO,FROM=TO"`` or a mapping, whose labels may be numbers, or None to drop."""
    if isinstance(value, str):
        items = [item.split("=") for item in value.split(",") if item.strip()]
    elif isinstance(value, Mapping):
        items = [[str(old), "" if new is None else str(new)] for old, new in value.items()]
    else:
        return value
    pairs: dict[str, str] = {}
    for item in items:
        old, *new = (unicodedata.normalize("NFC", label.strip()) for label in item)
        if not old or len(new) != 1:
            raise ValueError(f"write FROM=TO, or FROM= to drop a label, not {'='.join(item)!r}")
        if pairs.setdefault(old, new[0]) != new[0]:
            raise ValueError(f"{old!r} is given two new names")
    return sorted(pairs.items()) or None


def _conditions(value: object) -> object:
    """Take ``"COLUMN=VALUE,COLUMN=VALUE"`` or a mapping."""
    if isinstance(value, Mapping):
        return [(str(column), str(cell)) for column, cell in value.items()] or None
    if not isinstance(value, str):
        return value
    pairs = [[part.strip() for part in item.split("=", 1)] for item in value.split(",")]
    if any(len(pair) != 2 or not pair[0] for pair in pairs):
        raise ValueError(f"write COLUMN=VALUE, not {value!r}")
    return pairs


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str | Path) else value or None


def name_and_task(target: str) -> tuple[str, Task]:
    """Read a value of ``--target``.

    >>> name_and_task("age:regression"), name_and_task("Q1: mood")
    (('age', 'regression'), ('Q1: mood', 'classification'))
    """
    name, _, task = (part.strip() for part in target.rpartition(":"))
    if name and task.casefold() in ("classification", "regression"):
        return name, "regression" if task.casefold() == "regression" else "classification"
    return target.strip(), "classification"


def _distinct_columns(targets: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Refuse names with which two columns of the answers could be taken for each other."""
    names = [normal_form(name_and_task(target)[0]) for target in targets or ()]
    for name in names:
        if not name:
            raise ValueError("--target needs the name of a column")
        if names.count(name) > 1:
            raise ValueError(f"the target {name!r} is named twice")
        if names[1:] and name in _OUTPUT_COLUMNS:
            raise ValueError(
                f"the target {name!r} collides with the output column {name!r}. Rename its column"
            )
        if longer := [other for other in names if other.startswith(f"{name}.")]:
            raise ValueError(
                f"the target {longer[0]!r} collides with the output columns of {name!r}, which "
                f"begin with '{name}.'. Rename one of the two columns"
            )
    return targets


_Targets = Annotated[
    tuple[str, ...] | None, BeforeValidator(_one_or_more), AfterValidator(_distinct_columns)
]


class DataSettings(Record):
    """A column left as None is found under its usual names."""

    file_column: str | None = None
    label_column: str | None = None
    target: _Targets = None
    """Several columns of labels, each as ``NAME`` or ``NAME:regression``."""
    votes: bool = False
    """Whether rows with the same audio are several raters' votes."""
    speaker_column: str | None = None
    split_column: str | None = None
    start_column: str | None = None
    end_column: str | None = None
    time_unit: Literal["s", "ms", "samples"] | None = None
    channel_column: str = ""
    """Never found by its name: a column called `channel` often means something else."""
    corpus_column: str | None = None
    audio_root: Path | None = None
    pattern: str | None = None
    segments: str | None = None
    where: Annotated[tuple[tuple[str, str], ...] | None, BeforeValidator(_conditions)] = None
    label_file: str | None = None
    labels: Annotated[tuple[Path, ...] | None, BeforeValidator(_one_or_more)] = None
    """A table of labels to join to the audio, or one for each split."""
    map_labels: Annotated[tuple[tuple[str, str], ...] | None, BeforeValidator(_label_pairs)] = None
    table: str | None = None
    encoding: str | None = None
    separator: str | None = None
    independent_speakers: bool = False
    """Whether splits may divide namesakes in several corpora, and those who share a recording."""
    skip_bad: bool = False

    @property
    def tasks(self) -> dict[str, Task]:
        """The task of each `target`, by its name."""
        return dict(map(name_and_task, self.target or ()))

    def with_columns(self, names: Mapping[str, str | None]) -> Self:
        """Choose other columns, given by their roles."""
        return self.model_copy(update={f"{role}_column": name for role, name in names.items()})
