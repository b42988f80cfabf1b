"""Audacity's label tracks: a start, an end and a label on each line, with tabs between."""

from collections.abc import Iterator
from pathlib import Path

from boaw_mlops.corpus.readers.tables import Cells, Source, as_text, read_text
from boaw_mlops.errors import InputError

_FREQUENCIES = "\\"
"""Begins the extra line of a label that was drawn in a spectrogram."""


def segments(path: Path, source: Source) -> Iterator[Cells]:
    points = 0
    for number, line in enumerate(read_text(path, source.settings).splitlines(), 1):
        match [as_text(cell) for cell in line.rstrip().split("\t")]:
            case [""]:
                pass
            case [first, *_] if first == _FREQUENCIES:
                pass
            case [start, end, *_] if start == end:
                points += 1
            case [start, end, *label] if start and end and len(label) < 2:
                yield {"start": start, "end": end, "label": "".join(label)}
            case _:
                raise InputError(
                    f"Line {number} of {path} is not a label from Audacity, which is a start, an "
                    "end and a text with tabs between. A table needs a header with its columns."
                )
    if points:
        source.warn(f"{points} labels in {path} mark a point and no region, and were left out.")
