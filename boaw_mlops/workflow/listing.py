"""The inputs of `predict` and `enrol` as utterances, whether they are on disk or in memory."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import pandas as pd

from boaw_mlops.corpus.data import input_names
from boaw_mlops.corpus.loading import list_audio
from boaw_mlops.corpus.reading import with_own_speakers
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.inputs import Recording, as_file, index_of, naming_row, recordings

Input: TypeAlias = Recording | pd.DataFrame | Iterable[Recording | pd.DataFrame]
"""A path may also be that of a folder or a manifest."""
STDIN = "-"


@dataclass(frozen=True)
class ListedInputs:
    utterances: list[Utterance]
    paths: list[Path]
    """The files and folders that the user named."""
    index: "pd.Index | None"
    """The index of the input, if that is a single DataFrame or Series."""

    def indexed(self, answers: pd.DataFrame, rows: Sequence[Utterance]) -> pd.DataFrame:
        """Let pandas join the answers for these rows to the user's table."""
        if self.index is None:
            return answers
        return answers.set_axis(self.index[[row.row - 1 for row in rows]])


@contextmanager
def list_inputs(
    inputs: tuple[Input, ...], data: DataSettings, sample_rate: float | None
) -> Iterator[ListedInputs]:
    """Audio in memory lies in temporary files until the block ends, and is treated as any file."""
    paths: list[Path] = []
    read: list[tuple[Path | pd.DataFrame | bytes, list[Utterance]]] = []
    index = index_of(inputs[0]) if len(inputs) == 1 else None
    with ExitStack() as stack:
        scratch = cache(lambda: stack.enter_context(TemporaryDirectory()))
        for position, item in enumerate(_flattened(inputs)):
            item = sys.stdin.buffer if is_stdin(item) else item
            with naming_row(position):
                source = item if isinstance(item, pd.DataFrame) else as_file(item, sample_rate)
            if isinstance(source, bytes):
                (path := Path(scratch(), str(position))).write_bytes(source)
                found = [Utterance(file=f"<recording {position}>", path=path)]
            else:
                found = list_audio(source, data, skipped=True)
            if isinstance(source, Path):
                paths.append(source)
            if index is not None and item is not inputs[0]:  # Number a Series as a DataFrame is.
                found = [replace(utterance, row=position + 1) for utterance in found]
            read.append((source, found))
        yield ListedInputs(_joined(read, data), paths, index)


def is_stdin(item: object) -> bool:
    return isinstance(item, str | Path) and str(item) == STDIN


def stream_listing(inputs: tuple[Input, ...]) -> ListedInputs:
    """Give the one row that stands for the standard input, without reading it."""
    if len(inputs) > 1:
        raise InputError(
            f"A live stream does not end in time for other inputs. Give {STDIN} alone."
        )
    return ListedInputs([Utterance(file="<stdin>", path=Path("<stdin>"))], [], None)


def _joined(
    read: Sequence[tuple[Path | pd.DataFrame | bytes, list[Utterance]]], data: DataSettings
) -> list[Utterance]:
    """Join the inputs' rows. Equal names in two tables or folders are different speakers."""
    spoken = {
        i: source
        for i, (source, found) in enumerate(read)
        if not isinstance(source, bytes) and any(u.who for u in found)
    }
    several = len(spoken) > 1 and data.corpus_column != ""
    names = dict(zip(spoken, input_names(list(spoken.values())), strict=True)) if several else {}
    rows = [
        replace(u, corpus="/".join(filter(None, (names[i], u.corpus)))) if names.get(i) else u
        for i, (_, found) in enumerate(read)
        for u in found
    ]
    return with_own_speakers(rows)


def _flattened(inputs: tuple[Input, ...]) -> Iterator[object]:
    """The inputs may themselves be a pair, as in ``predict(model, *soundfile.read(file))``."""
    for each in recordings(inputs):
        yield from [each] if isinstance(each, pd.DataFrame) else recordings(each)
