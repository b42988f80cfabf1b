"""The look of the figures. Margins are fixed, so each figure is drawn exactly once."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import MaxNLocator

from boaw_mlops.base.records import Array

HALF, WIDE = 4.6, 9.4
"""Widths in inches. The page shows an inch as about 96 pixels."""

COLOURS = {"cv": "#1f5f99", "nested": "#2a8a62", "test": "#c8581b"}
MARKERS = {"cv": "o", "nested": "D", "test": "s"}
INK, GREY, FAINT = "#222222", "#777777", "#e6e6e6"
PALETTE = ("#1f5f99", "#c8581b", "#2a8a62", "#8a4f9e", "#b08a00", "#777777")

_SHADES = LinearSegmentedColormap.from_list("shades", ["#f7fafd", "#7fb0d8", "#123f6b"])
_LONGEST_LABEL = 18
_LABEL_ROOM = 0.24
"""Inches at the edge of a panel's cell, for the name of an axis."""


class Canvas:
    """A grid of panels, with room at the top for a legend."""

    def __init__(
        self,
        width: float = HALF,
        height: float = 3.4,
        *,
        shape: tuple[int, int] = (1, 1),
        left: float = 0.82,
        right: float = 0.2,
        bottom: float = 0.55,
        top: float = 0.35,
    ) -> None:
        rows, columns = shape
        self.figure = Figure(figsize=(width, height))
        self.figure.set_layout_engine("none")
        self.panels: list[Axes] = []
        cell_width, cell_height = width / columns, height / rows
        for row, column in np.ndindex(shape):
            box = (
                (column * cell_width + left) / width,
                ((rows - 1 - row) * cell_height + bottom) / height,
                (cell_width - left - right) / width,
                (cell_height - bottom - top) / height,
            )
            axes = _styled(self.figure.add_axes(box))
            # Given places save measuring every tick label a second time.
            axes.xaxis.set_label_coords(0.5, (_LABEL_ROOM - bottom) / (box[3] * height))
            axes.yaxis.set_label_coords((_LABEL_ROOM - left) / (box[2] * width), 0.5)
            self.panels.append(axes)

    def png(self) -> bytes:
        file = BytesIO()
        self.figure.savefig(file, format="png", dpi=200, pil_kwargs={"compress_level": 2})
        return file.getvalue()


def _styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9, length=3)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def label(axes: Axes, x: str, y: str, title: str = "", *, grid: bool = True) -> None:
    """Name the axes, the panel, and each series that was drawn with a label."""
    axes.set_xlabel(x, color=INK)
    axes.set_ylabel(y, color=INK)
    # A given height saves measuring the whole panel to place the title.
    axes.set_title(
        title, loc="left", fontsize=10, fontweight="bold", color=INK, y=1, parse_math=False
    )
    if grid:
        axes.grid(axis="y", color=FAINT)
    if axes.get_legend_handles_labels()[0]:
        _legend(axes)


def _legend(axes: Axes) -> None:
    """Put the legend above the panel, where it hides no data."""
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1.02, 0.99),
        ncols=3,
        frameon=False,
        fontsize=9,
        handlelength=1.5,
        handletextpad=0.4,
        columnspacing=1,
        borderaxespad=0,
    )


def series(key: str) -> dict[str, Any]:
    """Give the style of a set. Colour is never the only cue, so that it prints in grey."""
    return {"color": COLOURS[key], "marker": MARKERS[key], "markersize": 4.5}


def hollow(key: str) -> dict[str, Any]:
    """Give the style of Pearson's r beside a set's Spearman's."""
    return series(key) | {"linestyle": "", "fillstyle": "none", "markersize": 6, "alpha": 0.7}


def step_ticks(axes: Axes, names: Sequence[object]) -> None:
    """Name positions 0, 1, … on the x axis, leaving some out if they would overlap."""
    texts = [f"{name:g}" if isinstance(name, float) else str(name) for name in names]
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    step = int(np.ceil(len(texts) * (max(map(len, texts)) * 0.08 + 0.02) / inches))
    axes.set_xticks(range(0, len(texts), step), texts[::step])
    axes.set_xlim(-0.5, len(texts) - 0.5)


def shade(axes: Axes, values: Array, low: float, high: float, texts: Array | None = None) -> Any:
    """Draw a matrix with its first row at the top, and write `texts` in its cells."""
    edges = [np.arange(length + 1) - 0.5 for length in values.shape]
    mesh = axes.pcolormesh(edges[1], edges[0], values, cmap=_SHADES, vmin=low, vmax=high)
    axes.set_ylim(len(values) - 0.5, -0.5)
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.tick_params(length=0)
    for (row, column), text in np.ndenumerate([] if texts is None else texts):
        colour = "white" if values[row, column] > low + 0.62 * (high - low) else INK
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8.5)
    return mesh


def drawable(names: Sequence[str]) -> list[str]:
    """Give users' names as tick labels, or ``#1``, ``#2``, … if they would not be legible.

    Tables carry the same numbers. Draw the result with ``parse_math=False``.

    >>> drawable(["größe", "$5"]), drawable(["joy", "怒り"])
    (['größe', '$5'], ['#1', '#2'])
    """
    font = get_font(findfont(FontProperties()))
    short = [n if len(n) <= _LONGEST_LABEL else f"{n[: _LONGEST_LABEL - 1]}…" for n in names]
    known = all(c.isprintable() and font.get_char_index(ord(c)) for c in "".join(short))
    if known and len(set(short)) == len(set(names)):
        return short
    return [f"#{position}" for position in range(1, len(names) + 1)]


def room_for(names: Sequence[str]) -> float:
    """Give the inches that the longest of these tick labels needs."""
    font = get_font(findfont(FontProperties()))
    font.set_size(9, 72)
    widths = []
    for name in names:
        font.set_text(name)
        widths.append(font.get_width_height()[0] / 64 / 72)
    return max(widths)
