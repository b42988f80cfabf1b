"""The file that `boaw predict --output` writes."""

import io
import os
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import pandas as pd

from boaw_mlops.base.cache import atomic_write
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.corpus.recordings import by_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError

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
    if os.path.exists(path):  # noqa: PTH110  `Path.exists` raises for a name that is too long.
        named = {Path(source).expanduser() for source in sources}
        _require_no_input(path, named | {row.path for row in listed})
    folder = next(filter(os.path.exists, path.absolute().parents))
    if os.path.isdir(path) or not (folder.is_dir() and os.access(folder, os.W_OK)):  # noqa: PTH112
        raise InputError(f"Cannot write {path}. Name a file in a folder that you may write to.")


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


def write_output(path: Path, answers: pd.DataFrame, read: Sequence[Utterance]) -> None:
    """Write a file that appears only once it is whole. `read` has a timeline's extent."""
    # Only the format that is asked for imports its library.
    if path.suffix.lower() == _TEXTGRID:
        from boaw_mlops.report.textgrid import textgrid

        content = textgrid(_by_channel(answers, read), max(u.end or 0 for u in read))
    elif path.suffix.lower() == _PICTURE:
        from boaw_mlops.report.timeline_plot import picture

        start, end = min(u.start or 0 for u in read), max(u.end or 0 for u in read)
        content = picture(_by_channel(answers, read), start, end)
    else:
        write_csv(answers, text := io.StringIO())
        content = text.getvalue().encode()
    with atomic_write(path.expanduser()) as file:
        file.write(content)


def _by_channel(answers: pd.DataFrame, read: Sequence[Utterance]) -> dict[str, pd.DataFrame]:
    """The mix of all channels has no name."""
    numbers = answers["channel"].fillna(0) if "channel" in answers else pd.Series(0, answers.index)
    channels = sorted({u.channel or 0 for u in read})
    return {f"channel {n}" if n else "": answers[numbers == n] for n in channels}
