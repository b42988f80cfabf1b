"""The manifest that labelling writes. Memory changes only after the disk has."""

import io
import json
import os
import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Self

import pandas as pd
from filelock import FileLock, Timeout

from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.readers.columns import plain, role_of
from boaw_mlops.corpus.readers.sources import read_table
from boaw_mlops.corpus.readers.tables import as_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.splits.splitting import MAX_CLASSES
from boaw_mlops.corpus.text import NO_VALUE, normal_form, unescaped
from boaw_mlops.corpus.utterances import PICKED, Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.labelling.clips import Span

BEFORE = "label_before"
"""The column with the label that a row had before it was checked."""
_LONGEST_NAME = 100


def places(rows: Sequence[Utterance]) -> pd.DataFrame:
    """Give the columns that say which audio each row is: ``file``, and any times and channels."""
    # A name such as -a.wav must neither pass for a formula nor get an apostrophe.
    table = pd.DataFrame({"file": [re.sub(r"^(?=[\s=+\-@])", "./", u.file) for u in rows]})
    if any(u.start or u.end is not None for u in rows):
        table["start"] = pd.Series([u.start for u in rows], dtype=float)
        table["end"] = pd.Series([u.end for u in rows], dtype=float)
    if any(u.channel for u in rows):
        table["channel"] = pd.array([u.channel for u in rows], "Int64")
    return table


def manifest(rows: Sequence[Utterance]) -> pd.DataFrame:
    """Lay rows out under the usual names, with ``picked`` and the user's own columns."""
    columns: dict[str, Sequence[str]] = {
        "label": [u.label for u in rows],
        PICKED: [u.picked or u.extras.get(PICKED, "") for u in rows],
    }
    optional: dict[str, Sequence[str]] = {
        "speaker": [u.who.cell for u in rows],
        "corpus": [u.who.corpus for u in rows],
        "split": [u.split for u in rows] if any(u.split != "train" for u in rows) else [],
    }
    columns |= {name: cells for name, cells in optional.items() if any(cells)}
    extras = [{_without_role(name): cell for name, cell in u.extras.items()} for u in rows]
    for name in dict.fromkeys(chain.from_iterable(extras)):
        if name.casefold() not in columns:
            columns[name] = [own.get(name, "") for own in extras]
    return places(rows).join(pd.DataFrame(columns, dtype=str))


@cache
def _without_role(name: str) -> str:
    """Rename a user's column that had no role, but would get one when the manifest is read."""
    has_role = role_of(name, DataSettings()) in ("speaker", "split", "start", "end")
    return f"own_{name}" if has_role or plain(name) in ("file", "label", "channel") else name


def as_offered(row: Utterance) -> Utterance:
    """Give a row as it was before its answer."""
    extras = {name: cell for name, cell in row.extras.items() if name != BEFORE}
    return replace(row, label=unescaped(row.extras.get(BEFORE, "")), extras=extras)


def with_classes(known: Sequence[str], names: Iterable[str]) -> list[str]:
    """Add the names that are new, and refuse any that a manifest could not hold as a class."""
    classes = list(known)
    for name in dict.fromkeys(
        unicodedata.normalize("NFC", unescaped(as_text(name))) for name in names
    ):
        if name in classes:
            continue
        if name in {"", "?", *NO_VALUE}:
            raise InputError(f"{name!r} stands for a missing label. Give the class another name.")
        if len(name) > _LONGEST_NAME or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
            raise InputError(f"A class's name is one line of up to {_LONGEST_NAME} characters.")
        if alike := [other for other in classes if normal_form(other) == normal_form(name)]:
            raise InputError(f"The classes {alike[0]!r} and {name!r} differ only in spelling.")
        if len(classes) == MAX_CLASSES:
            raise InputError(f"There may be {MAX_CLASSES} classes at most.")
        classes.append(name)
    return classes


class LabelTable:
    """The labelled rows, in the order in which they got their labels.

    A hidden file beside the manifest holds what is no label: the classes and the skipped clips.
    """

    def __init__(self, path: Path, given: Sequence[Utterance], classes: Sequence[str]) -> None:
        self.path, self._notes = path, path.with_name(f".{path.name}.json")
        self._given = {row.span: self.named(row) for row in given}
        self.rows: dict[Span, Utterance] = {}
        self.classes: list[str] = []
        self.skipped: list[str] = []
        with suppress(FileNotFoundError, ValueError, KeyError):
            notes = json.loads(self._notes.read_bytes()) if path.exists() else {}
            self.classes, self.skipped = notes["classes"], notes["skipped"]
        if not set(named := with_classes([], classes)) <= set(self.classes):
            self.classes = named  # A mistyped one goes. Those that have labels come back below.
        self._stamp: object = None
        self.refresh()

    @classmethod
    @contextmanager
    def opened(
        cls, path: Path, given: Sequence[Utterance], classes: Sequence[str]
    ) -> Iterator[Self]:
        """Keep other commands from writing to the manifest until the block ends."""
        try:
            with FileLock(path.with_name(f".{path.name}.lock"), blocking=False):
                yield cls(path, given, classes)
        except Timeout:
            raise InputError(
                f"Another `boaw label` is writing {path}. Use its page, or choose another --output."
            ) from None

    def named(self, row: Utterance) -> Utterance:
        """Name a row's file from the manifest's folder, so that the two can move together."""
        with suppress(ValueError):  # It is on another drive.
            return replace(row, file=os.path.relpath(row.path, self.path.parent))
        return replace(row, file=str(row.path))

    def refresh(self) -> bool:
        """Read the manifest if it is not as it was left, so that a user's own edits are kept."""
        if (stamp := self._current_stamp()) == self._stamp:
            return False
        saved = {row.span: self.named(row) for row in self._read()}
        rows = {span: row for span, row in self._given.items() if span not in saved} | saved
        self.classes = with_classes(self.classes, sorted({u.label for u in rows.values()} - {""}))
        self.rows, self._stamp = rows, stamp
        return True

    def labelled(self) -> list[Utterance]:
        """Leave out any rows whose label the user has erased."""
        return [row for row in self.rows.values() if row.label]

    def training_command(self) -> str:
        path = (
            self.path.relative_to(here) if (here := Path.cwd()) in self.path.parents else self.path
        )
        flags = " --channel-column channel" * any(row.channel for row in self.rows.values())
        return f"boaw run {shlex.quote(str(path))}{flags}"

    def is_answer(self, row: Utterance) -> bool:
        """Tell whether a row's label was given at the page, and not with the data."""
        is_new = row.picked and row.span not in self._given
        return bool(row.label and (is_new or row.extras.get(BEFORE)))

    def answer(self, clip: Utterance, label: str) -> None:
        before = {BEFORE: clip.label} if clip.label else {}
        self._put(clip.span, replace(clip, label=label, extras={**clip.extras, **before}))

    def take_back(self, clip: Utterance) -> None:
        """Reverse `answer`, given the same clip."""
        self._put(clip.span, clip if clip.label else None)

    def _put(self, span: Span, row: Utterance | None) -> None:
        """Put a row last, or with None remove the one in its place."""
        rows = dict(self.rows)
        rows.pop(span, None)
        self._write(rows | {span: row} if row else rows)

    def note(self, *, classes: list[str] | None = None, skipped: list[str] | None = None) -> None:
        classes = self.classes if classes is None else classes
        skipped = self.skipped if skipped is None else skipped
        _write_durably(self._notes, json.dumps({"classes": classes, "skipped": skipped}))
        self.classes, self.skipped = classes, skipped

    def save(self) -> None:
        """Write both files, which shows before the first label that they can be written."""
        self.note()
        if not self.path.exists() or self._given:
            self._write(self.rows)

    def _write(self, rows: Mapping[Span, Utterance]) -> None:
        write_csv(manifest(list(rows.values())), text := io.StringIO())
        _write_durably(self.path, text.getvalue())
        self.rows, self._stamp = dict(rows), self._current_stamp()

    def _read(self) -> list[Utterance]:
        """A manifest that has gone is written again from memory."""
        if not (self.path.exists() and self.path.stat().st_size):
            return list(self.rows.values())
        table = read_table(self.path, DataSettings())
        if PICKED not in map(str.casefold, table.header):
            raise InputError(
                f"{self.path} has no column {PICKED!r}, so it is not from `boaw label`, and is "
                "left as it is. Choose another --output."
            )
        settings = DataSettings(channel_column="channel" if "channel" in table.header else "")
        return list_audio(self.path, settings) if table.rows else []

    def _current_stamp(self) -> tuple[int, ...]:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return ()


def _write_durably(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
