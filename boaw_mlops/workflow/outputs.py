"""Where the answers of `boaw predict` go. No file that a person has changed is replaced."""

import hashlib
import io
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TextIO, cast

import pandas as pd

from boaw_mlops.base.files import atomic_write, naming
from boaw_mlops.base.records import file_digest
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.corpus.recordings import by_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError, require_modules

_CSV, _TEXTGRID, _PICTURE = ".csv", ".textgrid", ".png"


def check_output(
    path: Path, sources: Iterable[Path | str], listed: Sequence[Utterance], *, timeline: bool
) -> None:
    """Refuse before any work is done. `sources` are what the user named, and `listed` the audio."""
    path, kind = path.expanduser(), path.suffix.lower()
    if kind not in (_CSV, _TEXTGRID, _PICTURE):
        raise InputError(
            f"The format of {path} is unknown. Let its name end in .csv or, with --timeline, in "
            ".TextGrid or .png."
        )
    if kind != _CSV:
        if not timeline:
            raise InputError(f"A {path.suffix} file shows a timeline. Add --timeline.")
        _require_one_recording(listed, path.suffix)
    if kind == _PICTURE:
        require_modules("A picture", "matplotlib")
    if os.path.exists(path):  # noqa: PTH110  `Path.exists` raises for a name that is too long.
        named = {Path(source).expanduser() for source in sources}
        _require_no_input(path, named | {row.path for row in listed})
    folder = next(filter(os.path.exists, path.absolute().parents))
    if os.path.isdir(path) or not (folder.is_dir() and os.access(folder, os.W_OK)):  # noqa: PTH112
        raise InputError(f"Cannot write {path}. Name a file in a folder that you may write to.")
    _require_unchanged(path)


def _require_one_recording(listed: Sequence[Utterance], suffix: str) -> None:
    if (count := len({row.path for row in listed})) > 1:
        raise InputError(
            f"A {suffix} file shows one recording, but there are {count}. Give one at a time, or "
            "write a .csv file."
        )
    for group in by_recording(listed):
        for earlier, later in pairwise(group):
            if earlier.end is None or earlier.end > (later.start or 0):
                raise InputError(
                    f"{earlier.place} and {later.place} overlap, which a {suffix} file cannot "
                    "show. Leave one out, or write a .csv file."
                )


def _require_no_input(path: Path, inputs: Iterable[Path]) -> None:
    for each in filter(os.path.exists, inputs):
        if each.samefile(path):
            raise InputError(f"{path} is also an input. Choose another name for the output.")
        if path.suffix.lower() == _CSV and each.samefile(path.parent):
            raise InputError(
                f"{path} lies in an input folder, and may be one of its tables. Write the output "
                "elsewhere, or delete this file first."
            )


def _require_unchanged(path: Path) -> None:
    """Nobody corrects a picture, and an empty file has nothing to lose."""
    if path.suffix.lower() == _PICTURE or not (os.path.isfile(path) and path.stat().st_size):  # noqa: PTH113
        return
    with suppress(FileNotFoundError):
        if file_digest(path).encode() in _checksums(path).read_bytes().split():
            return
    raise InputError(
        f"{path} may hold corrections: it has changed since `boaw predict` wrote it, or there is "
        "no record of that. Choose another name for the output, or delete this file first."
    )


def _checksums(path: Path) -> Path:
    """Give the record of what was written. The cache would not do, since it may be lost."""
    return path.with_name(f".{path.name}.sha256")


class Output:
    """Gathers the batches' answers, and passes CSV on as it comes.

    A named file appears only once it is whole. Until then, its rows are in ``NAME.partial``.
    """

    def __init__(self, target: Path | str | io.TextIOBase | None, *, endless: bool) -> None:
        self._forgets = endless and isinstance(target, io.TextIOBase)
        self._target = Path(target).expanduser() if isinstance(target, Path | str) else target
        self._tables: list[pd.DataFrame] = []
        self._read: list[Utterance] = []

    def add(self, answers: pd.DataFrame, read: Sequence[Utterance]) -> None:
        """`read` is the batch's usable audio, which sets where a timeline starts and ends."""
        target, first = self._target, not self._tables
        if first or not self._forgets:
            self._tables.append(answers[:0] if self._forgets else answers)
        self._read += read
        if isinstance(target, io.TextIOBase):
            write_csv(answers, cast(TextIO, target), header=first)
            target.flush()
        elif target and target.suffix.lower() == _CSV:
            (partial := _partial(target)).parent.mkdir(parents=True, exist_ok=True)
            with (
                naming(target),
                partial.open("w" if first else "a", encoding="utf-8", newline="") as file,
            ):
                write_csv(answers, file, header=first)

    def finish(self) -> pd.DataFrame:
        if not self._read:
            if isinstance(self._target, Path):
                _partial(self._target).unlink(missing_ok=True)
            raise InputError("There is no audio to predict for.")
        tables = [table for table in self._tables if len(table)] or self._tables
        answers = pd.concat(tables, ignore_index=True)
        if isinstance(self._target, Path):
            _replace(self._target, _content(self._target, answers, self._read))
            _partial(self._target).unlink(missing_ok=True)
        return answers


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def _replace(path: Path, content: bytes) -> None:
    _require_unchanged(path)  # Again, for the work may have taken hours.
    if path.suffix.lower() != _PICTURE:
        # The old checksum stays, in case the command is stopped between the two writes.
        old = [file_digest(path)] if path.is_file() else []
        with atomic_write(_checksums(path)) as file:
            file.write("\n".join([hashlib.sha256(content).hexdigest(), *old, ""]).encode())
    with atomic_write(path) as file:
        file.write(content)


def _content(path: Path, answers: pd.DataFrame, read: Sequence[Utterance]) -> bytes:
    # Only the format that is asked for imports its library.
    if path.suffix.lower() == _TEXTGRID:
        from boaw_mlops.report.textgrid import textgrid

        return textgrid(_by_channel(answers, read), max(u.end or 0 for u in read))
    if path.suffix.lower() == _PICTURE:
        from boaw_mlops.report.timeline_plot import picture

        start, end = min(u.start or 0 for u in read), max(u.end or 0 for u in read)
        return picture(_by_channel(answers, read), start, end)
    write_csv(answers, text := io.StringIO())
    return text.getvalue().encode()


def _by_channel(answers: pd.DataFrame, read: Sequence[Utterance]) -> dict[str, pd.DataFrame]:
    """The mix of all channels has no name. A skipped row has no time, and is left out."""
    answers = answers.dropna(subset="start")
    numbers = answers["channel"].fillna(0) if "channel" in answers else pd.Series(0, answers.index)
    channels = sorted({u.channel or 0 for u in read})
    return {f"channel {n}" if n else "": answers[numbers == n] for n in channels}
