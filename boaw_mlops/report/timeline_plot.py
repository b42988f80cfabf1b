"""A timeline as a picture, with one panel for each channel and target."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MultipleLocator

from boaw_mlops.learning.decision import OK
from boaw_mlops.model.tables import target_tables
from boaw_mlops.report.canvas import FAINT, GREY, PALETTE, WIDE, Canvas, drawable, label, room_for

_DECLINED = "(declined)"
_STRIP_INCHES, _MOST_INCHES = 0.45, 20
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_TICKS = 10


def picture(channels: Mapping[str, pd.DataFrame], start: float, end: float) -> bytes:
    """Draw the time from `start` to `end`, in seconds, as PNG."""
    panels = [
        (target, channel, own)
        for channel, answers in channels.items()
        for target, own in target_tables(answers).items()
    ]
    declines = any(len(_declined(answers)) for answers in channels.values())
    classes = {t: [c[2:] for c in own.columns if c.startswith("p_")] for t, _, own in panels}
    strips = {t: [*drawable(own), *[_DECLINED] * declines] for t, own in classes.items() if own}
    heights = [0.9 + min(_STRIP_INCHES * len(own), _MOST_INCHES) for own in strips.values()]
    margins = [room_for(own) + 0.5 for own in strips.values()]
    has_values = len(strips) < len(classes)
    canvas = Canvas(
        WIDE,
        max(heights + [2.8] * has_values) * len(panels),
        shape=(len(panels), 1),
        left=max(margins + [0.82] * has_values),
        right=0.4,
    )
    names = dict(zip(classes, drawable(list(classes)), strict=True))
    for place, (target, channel, answers) in enumerate(panels):
        axes = canvas.panels[place]
        if target in strips:
            _draw_posteriors(axes, answers, classes[target], strips[target])
        else:
            _draw_values(axes, answers)
            axes.sharey(canvas.panels[place % len(classes)])
        if answers.empty:
            axes.text(0.5, 0.5, "no speech", ha="center", color=GREY, transform=axes.transAxes)
        _draw_time(axes, start, end)
        time_title = "time (h:min:s)" if end >= 3600 else "time (min:s)"
        title, is_value = ", ".join(filter(None, (channel, names[target]))), target not in strips
        label(axes, time_title, "value" if is_value else "posterior", title, grid=is_value)
    return canvas.png()


def _declined(answers: pd.DataFrame) -> pd.DataFrame:
    return answers[answers["status"] != OK] if "status" in answers else answers[:0]


def _draw_posteriors(
    axes: Axes, answers: pd.DataFrame, classes: list[str], strips: list[str]
) -> None:
    """Give each class a strip, with a bar for each piece. That of the piece's label is solid."""
    for strip, (name, colour) in enumerate(zip(classes, cycle(PALETTE))):
        chosen = answers["label"] == name
        for own, alpha in (
            (answers[chosen], 1),
            (answers[~chosen & (answers["label"] != "")], 0.3),
        ):
            tops = 0.9 * own[f"p_{name}"] - strip
            axes.add_collection(_bars(own, -strip, tops, color=colour, alpha=alpha))
    axes.add_collection(_bars(_declined(answers), -len(classes), 0.45 - len(classes), color=GREY))
    for strip in range(len(strips)):
        axes.axhline(-strip, color=FAINT, linewidth=0.8, zorder=0)
    axes.set_yticks(0.45 - np.arange(len(strips)), strips, parse_math=False)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(1 - len(strips), 1)


def _draw_values(axes: Axes, answers: pd.DataFrame) -> None:
    known = answers.dropna(subset="value")
    spans = known["value"], known["start"], known["end"]
    axes.hlines(
        *spans, color=PALETTE[0], linewidth=2.5, capstyle="round"
    )  # Or an hour would be dust.
    if len(declined := _declined(answers)):
        shading = _bars(declined, 0, 1, color="#cccccc", label="declined", zorder=0)
        shading.set_transform(axes.get_xaxis_transform())
        axes.add_collection(shading, autolim=False)


def _bars(
    pieces: pd.DataFrame, bottom: float, tops: "pd.Series[float] | float", **style: Any
) -> PolyCollection:
    """One collection, since thousands of single bars would take long to draw."""
    edges = pieces[["start", "start", "end", "end"]].to_numpy(float)
    heights = np.full(edges.shape, float(bottom))
    heights[:, 1] = heights[:, 2] = tops
    return PolyCollection(list(np.dstack([edges, heights])), linewidths=0, **style)


def _draw_time(axes: Axes, start: float, end: float) -> None:
    wanted = (end - start) / _MOST_TICKS
    step = next((s for s in _TICK_SECONDS if s >= wanted), 3600 * np.ceil(wanted / 3600))
    axes.xaxis.set_major_locator(MultipleLocator(step))
    axes.xaxis.set_major_formatter(lambda tick, _: _clock(tick, with_hours=end >= 3600))
    axes.set_xlim(start, end)


def _clock(time: float, *, with_hours: bool) -> str:
    """Write a time that is given in seconds.

    >>> _clock(65, with_hours=False), _clock(3725, with_hours=True)
    ('1:05', '1:02:05')
    """
    minutes, seconds = divmod(round(time), 60)
    start = f"{minutes // 60}:{minutes % 60:02}" if with_hours else minutes
    return f"{start}:{seconds:02}"
