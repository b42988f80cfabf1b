"""Annotations in tiers. One tier gives the segments and their labels, and the others columns."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.readers.columns import find_column, role_of
from boaw_mlops.corpus.readers.tables import Cells, Source
from boaw_mlops.errors import InputError


class Interval(NamedTuple):
    """A labelled span. Without times, it is the whole recording. Unknown times are NaN."""

    text: str
    start: float = -math.inf
    end: float = math.inf


@dataclass(frozen=True)
class Tier:
    name: str
    intervals: Sequence[Interval]
    owner: Mapping[str, str] = field(default_factory=dict)
    """The channel or the speaker that it is about, by column. It is empty if about all."""


def labelled_segments(tiers: Sequence[Tier], path: Path, source: Source) -> Iterator[Cells]:
    """Give the segments of a file that has all its tiers in it."""
    lead = leading_tier((tier.name for tier in tiers), path, source)
    led = [tier.owner for tier in tiers if tier.name == lead]
    if repeated := [a.name for a in tiers if sum(_is_same(a, b) for b in tiers) > 1]:
        raise InputError(f"{path} has two tiers called {repeated[0]!r}. Rename one.")
    lacking = {name for tier in tiers if tier.owner not in led for name in tier.owner.values()}
    if lacking and {} not in led:
        source.warn(f"{path} has no tier {lead!r} for {listed(lacking)}, so these were left out.")
    return segments_of(lead, tiers, path, source)


def leading_tier(names: Iterable[str], path: Path, source: Source) -> str:
    """Choose the tier of the labels, or else the only one."""
    names, settings = list(dict.fromkeys(names)), source.settings
    if (found := find_column("label", names, settings)) is not None:
        return names[found]
    others = [name for name in names if role_of(name, settings) is None] or names
    if len(others) == 1 and (settings.labels or not settings.label_column):
        return others[0]
    raise InputError(
        f"{path} has the tiers {listed(names)}. Name that of the labels with --label-column."
    )


def segments_of(lead: str, tiers: Sequence[Tier], path: Path, source: Source) -> Iterator[Cells]:
    """Give each interval of the leading tiers, with what the other tiers say of it."""
    settings = source.settings
    is_label = role_of(lead, settings) == "label" or not (
        role_of(lead, settings) or settings.labels
    )
    column = (settings.label_column or "label") if is_label else lead
    for tier in (tier for tier in tiers if tier.name == lead):
        beside = {
            other.name: _text_finder(other.intervals)
            for owner in ({}, tier.owner)
            for other in tiers
            if other.name != lead and other.owner == owner
        }
        for text, start, end in tier.intervals:
            if math.isnan(start) or math.isnan(end):
                raise InputError(
                    f"In {path}, {text!r} of {lead!r} has no times of its own. Align it in ELAN, "
                    "or export Label Studio's full JSON, or name other labels with --label-column."
                )
            times = {"start": start, "end": end} if math.isfinite(end) else {}
            said = {name: find(start, end) for name, find in beside.items()}
            yield {**tier.owner, **said, **times, column: text}


def _is_same(one: Tier, other: Tier) -> bool:
    return (one.name, one.owner) == (other.name, other.owner)


def _text_finder(intervals: Sequence[Interval]) -> Callable[[float, float], str]:
    """Find the text with the same times, or else at the middle, unless there are several."""
    starts, ends = (np.array([interval[i] for interval in intervals]) for i in (1, 2))

    def find(start: float, end: float) -> str:
        fits = (starts == start) & (ends == end)
        if not fits.any():
            fits = (starts <= (middle := (start + end) / 2)) & (middle < ends)
        texts = {intervals[i].text for i in np.flatnonzero(fits).tolist()}
        return texts.pop() if len(texts) == 1 else ""

    return find
