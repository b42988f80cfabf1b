"""The ways to write a segment: seconds, clock times or other units, with an end or a duration."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import cache
from operator import mul
from pathlib import Path

from boaw_mlops.corpus.audio import decode_blocks
from boaw_mlops.corpus.findings import Fault
from boaw_mlops.corpus.readers.listings import Listing, Row
from boaw_mlops.corpus.recordings import MAX_OVERSHOOT_SECONDS
from boaw_mlops.corpus.text import read_numbers, words
from boaw_mlops.errors import InputError

BAD_TIME = Fault(
    "Unusable times",
    "Write `start` and `end` as seconds, such as 1234.5, with no unit or thousands separator, "
    "and the start before the end. Times count from the start of the file.",
)
_MAX_TIME = 1e9
_CLOCKS = (
    r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)",
    r"(\d+) days?()()()",
    r"P(?:(\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?",
)
"""Days, hours, minutes and seconds, as players, subtitles, pandas and ISO 8601 write them."""
_CLOCK_UNITS = 86_400, 3600, 60, 1
_UNITS = {
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], "ms"),
    **dict.fromkeys(["sample", "samples"], "samples"),
}
_TIMES = "start", "end", "duration"

Segment = tuple[float | None, float | None]


def is_blank(cell: str) -> bool:
    return cell in ("", "NaT")


def read_times(cells: Iterable[str]) -> dict[str, float]:
    """Give the value of each cell that is a number or a clock time.

    >>> sorted(read_times(["0 days", "0,5", "1:02.5", "00:10:00,120", "soon"]).values())
    [0.0, 0.5, 62.5, 600.12]
    """
    distinct = set(cells)
    numbers = read_numbers(distinct)
    return numbers | _read_clocks(distinct - numbers.keys())


def _read_clocks(cells: Iterable[str]) -> dict[str, float]:
    seconds = {}
    for cell in cells:
        if clock := next(filter(None, (re.fullmatch(form, cell) for form in _CLOCKS)), None):
            amounts = (float(text.replace(",", ".")) if text else 0 for text in clock.groups())
            seconds[cell] = round(sum(map(mul, _CLOCK_UNITS, amounts)), 9)
    return seconds


def _unit_of(column: str) -> str:
    """Give the unit that a column's name ends in. ELAN's `ss.msec` is seconds with decimals."""
    last = words(column)[-2:]
    return "s" if "ss" in last else _UNITS.get("".join(last[-1:]), "s")


def segment_reader(listing: Listing, unit: str | None) -> Callable[[Row], Segment | None]:
    """Make a function that gives a row's start and end in seconds, or None if they are unusable."""
    columns = {role: name for role, name in listing.columns.items() if role in _TIMES}
    if not columns:
        return lambda row: (None, None)
    distinct = {cell for role in columns for cell in listing.values(role)}
    numbers = read_numbers(distinct)
    clocks = _read_clocks(distinct - numbers.keys())
    units = {role: unit or _unit_of(name) for role, name in columns.items()}
    rate = cache(_sample_rate)
    is_offset = "duration" in columns and words(columns["start"])[:1] == ["offset"]
    unstated = {"start": 0.0} if is_offset else {}

    def segment(row: Row) -> Segment | None:
        cells = {role: row[role] for role in columns if not is_blank(row[role])}
        if not all(cell in numbers or cell in clocks for cell in cells.values()):
            return None
        per_second = {"s": 1, "ms": 1000, "samples": "samples" in units.values() and rate(row.path)}
        seconds = {
            role: clocks[cell] if cell in clocks else numbers[cell] / per_second[units[role]]
            for role, cell in cells.items()
        }
        return _span(unstated | seconds if seconds else {})

    return segment


def _span(seconds: Mapping[str, float]) -> Segment | None:
    if "start" not in seconds:
        return None if seconds else (None, None)
    start, end = seconds["start"], seconds.get("end")
    if "duration" in seconds:
        end = round(start + seconds["duration"], 9)
    if -MAX_OVERSHOOT_SECONDS <= start < 0:
        start = 0.0
    return (start, end) if 0 <= start <= (_MAX_TIME if end is None else end) <= _MAX_TIME else None


def _sample_rate(path: Path) -> int:
    """Any rate will do for a file that cannot be read, since measuring reports it."""
    try:
        if path.is_file():
            with closing(decode_blocks(path, None, timestamps=False)) as blocks:
                return next(blocks).format.sample_rate
    except (InputError, OSError, StopIteration):
        pass
    return 1
