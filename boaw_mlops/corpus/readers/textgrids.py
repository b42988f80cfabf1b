"""Praat's TextGrids, each named as its recording. A tier is a column, and an interval a row."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.names import is_audio, is_textgrid
from boaw_mlops.corpus.readers.columns import CHANNEL, find_column, role_of
from boaw_mlops.corpus.readers.files import files_below
from boaw_mlops.corpus.readers.patterns import Pattern
from boaw_mlops.corpus.readers.tables import Source, Table, read_text
from boaw_mlops.errors import InputError

SUFFIXES = (".textgrid",)
_OF_CHANNEL = re.compile(r"(?:channel (\d+) )?(.*)", re.DOTALL)
_OF_A_MODEL = "posterior", "status"
"""The tiers of a timeline that no longer hold once its labels are corrected."""

_Tier = list[tuple[float, float, str]]


def recognises(source: Source) -> bool:
    """A folder's TextGrids are read where nothing else gives the labels."""
    settings = source.settings
    fields = [] if settings.pattern is None else Pattern(settings.pattern).fields
    if not source.needed or settings.labels or find_column("label", fields, settings) is not None:
        return False
    return source.path.is_dir() and any(map(is_textgrid, files_below(source.path)))


def read(source: Source) -> Table:
    folder = source.path if source.path.is_dir() else source.path.parent
    files = files_below(folder) if source.path.is_dir() else [Path(source.path.name)]
    grids = list(filter(is_textgrid, files))
    annotated = {name for grid in grids for name in (grid.stem, Path(grid.stem).stem)}
    if bare := [str(file) for file in files if is_audio(file) and file.stem not in annotated]:
        source.warn(f"{len(bare)} recordings have no TextGrid, and were left out: {listed(bare)}.")
    records = [
        (0, {"file": grid.with_suffix("").as_posix(), CHANNEL: channel, **record})
        for grid in grids
        for channel, tiers in _channels(folder / grid, source).items()
        for record in _intervals(tiers, folder / grid, source)
    ]
    return Table.of_records(records, channel=CHANNEL)


def _channels(path: Path, source: Source) -> Mapping[str, Mapping[str, _Tier]]:
    """Give the interval tiers, under the channel that their names begin with, or else under ""."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    # praatio drops an interval whose last line has no end.
    text = "".join(f"{line}\n" for line in read_text(path, source.settings).splitlines())
    channels = defaultdict[str, dict[str, _Tier]](dict)
    try:
        for tier in parseTextgridStr(text)["tiers"]:
            channel, name = _OF_CHANNEL.findall(tier["name"].strip())[0]
            if tier["class"] == "IntervalTier" and name not in _OF_A_MODEL:
                if name in channels[channel]:
                    raise InputError(f"{path} has two tiers called {name!r}. Rename one.")
                entries = tier["entries"]
                channels[channel][name] = sorted((float(a), float(b), x) for a, b, x in entries)
    except (PraatioException, LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a TextGrid. In Praat, use Save as text file.") from error
    if not channels:
        raise InputError(f"{path} has no interval tier. Add one with the labels.")
    return channels


def _intervals(
    tiers: Mapping[str, _Tier], path: Path, source: Source
) -> Iterator[dict[str, object]]:
    """Give each labelled interval, with what the other tiers say in the middle of it."""
    names, settings = list(tiers), source.settings
    others = [name for name in names if role_of(name, settings) is None]
    if (found := find_column("label", names, settings)) is not None:
        labels = names[found]
    elif len(others) == 1 and not settings.label_column:
        labels = others[0]
    else:
        raise InputError(
            f"{path} has the tiers {listed(names)}. Name that of the labels with --label-column."
        )
    for start, end, label in tiers[labels]:
        beside = {
            name: _text_at(tiers[name], (start + end) / 2) for name in names if name != labels
        }
        yield {"start": start, "end": end, settings.label_column or "label": label, **beside}


def _text_at(tier: _Tier, time: float) -> str:
    i = bisect_right(tier, time, key=lambda interval: interval[0]) - 1
    return tier[i][2] if i >= 0 and time < tier[i][1] else ""
