"""Praat's TextGrids, long or short.

Praat defines both as one sequence of numbers and quoted texts, among which all else is comment.
They are read so here, since praatio drops minus signs and the end of a damaged file.
"""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from boaw_mlops.corpus.readers.columns import CHANNEL
from boaw_mlops.corpus.readers.tables import Cells, Source, read_text
from boaw_mlops.corpus.readers.tiers import Interval, Tier, labelled_segments
from boaw_mlops.errors import InputError

_TOKEN = re.compile(
    r'"(?P<text>(?:[^"]|"")*+)"|!.*|\[.*?\]'
    r"|(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![^\s!])|[^\s=\"]+"
)
_OF_CHANNEL = re.compile(r"(?:channel (\d+) )?(.*)", re.DOTALL)
_OF_A_MODEL = "posterior", "status"
"""The tiers of a timeline that no longer hold once its labels are corrected."""


def segments(path: Path, source: Source) -> Iterator[Cells]:
    text = "\n".join(read_text(path, source.settings).splitlines())
    try:
        tiers = [tier for tier in _interval_tiers(_Values(text)) if tier.name not in _OF_A_MODEL]
    except (IndexError, ValueError) as error:
        raise InputError(
            f"{path} is not a TextGrid, or not a whole one. In Praat, use Save as text file."
        ) from error
    if not tiers:
        raise InputError(f"{path} has no interval tier. Add one with the labels.")
    return labelled_segments(tiers, path, source)


class _Values:
    """The numbers and texts of a file, to be read in turn."""

    def __init__(self, text: str) -> None:
        self.left = deque(token for token in _TOKEN.finditer(text) if token.lastgroup)

    def text(self) -> str:
        return self._next("text").replace('""', '"').strip()

    def number(self) -> float:
        return float(self._next("number"))

    def at_number(self) -> bool:
        return bool(self.left) and self.left[0].lastgroup == "number"

    def _next(self, kind: str) -> str:
        if (token := self.left.popleft()).lastgroup != kind:
            raise ValueError(token[0])
        return token[kind]


def _interval_tiers(values: _Values) -> Iterator[Tier]:
    """A file may hold more than it announces, as after editing by hand, but not less."""
    if not values.text().startswith("ooTextFile") or values.text() != "TextGrid":
        raise ValueError("another kind of file")
    *_, tiers = values.number(), values.number(), values.number()
    while tiers > 0 or values.left:
        has_intervals, title = values.text() == "IntervalTier", values.text()
        *_, size = values.number(), values.number(), values.number()
        intervals = []
        while size > 0 or values.at_number():
            times = [values.number() for _ in range(1 + has_intervals)]
            if text := values.text():
                intervals.append(Interval(text, *times))
            size -= 1
        if has_intervals:
            channel, name = _OF_CHANNEL.findall(title)[0]
            yield Tier(name, intervals, {CHANNEL: channel} if channel else {})
        tiers -= 1
