"""The papers' figures on the members of an ensemble. Each function gives a PNG."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from boaw_mlops.base.records import Array
from boaw_mlops.report.blocks import Row
from boaw_mlops.report.canvas import (
    COLOURS,
    GREY,
    INK,
    PALETTE,
    WIDE,
    Canvas,
    hollow,
    label,
    series,
    step_ticks,
)
from boaw_mlops.report.paper import Systems, centred
from boaw_mlops.report.scoring import Scoring

_SIZES = LinearSegmentedColormap.from_list("sizes", ["#a9cbe8", "#0d2f52"])


def each_member(alone: Systems) -> bytes:
    """Figure 1 of the x-vector paper."""
    canvas, scoring = Canvas(), alone.scoring
    (axes,), factor = canvas.panels, scoring.measure.factor
    chosen = alone.results.streams[alone.stream].chosen
    position = [each.point.params for each in alone.ensembles].index(chosen.params)
    for scored in scoring.sets:
        scores, colour = alone.scores(scored.key)[position] * factor, COLOURS[scored.key]
        axes.plot(scores, linestyle="", label=scored.title, **series(scored.key))
        axes.axhline(scores.mean(), color=colour, linestyle=":", linewidth=1.2)
        whole = getattr(alone.ensembles[position], scored.key)
        axes.axhline(whole * factor, color=colour, linewidth=1)
        if scored.task.kind == "regression":
            axes.plot(alone.scores(f"{scored.key}_pearson")[position], **hollow(scored.key))
    step_ticks(axes, chosen.numbers)
    label(axes, "Member", scoring.axis)
    return canvas.png()


def ensemble_size(rows: Sequence[Row], scoring: Scoring) -> bytes:
    canvas = Canvas()
    (axes,) = canvas.panels
    for scored in scoring.sets:
        own = [row for row in rows if row["set"] == scored.key]
        sizes = [row["members"] for row in own]
        mean, low, high = _columns(own, scoring, "mean", "p5", "p95")
        axes.fill_between(sizes, low, high, color=COLOURS[scored.key], alpha=0.15, linewidth=0)
        axes.plot(sizes, mean, label=scored.title, **series(scored.key))
        if scored.task.kind == "regression":
            axes.plot(sizes, [row["mean_pearson"] for row in own], **hollow(scored.key))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    label(axes, "Members in the ensemble", scoring.axis)
    return canvas.png()


def score_by_size(rows: Sequence[Row], scoring: Scoring) -> bytes:
    """Figures 2, 3, 6 and 7 of the BoAW paper, with a panel for each set, alone and fused."""
    cases = list(dict.fromkeys((row["fused"], row["set"]) for row in rows))
    shape = (2, 2) if len(cases) > 2 else (1, len(cases))
    canvas = Canvas(WIDE, 3.4 * shape[0], shape=shape)
    for axes, (fused, key) in zip(canvas.panels, cases, strict=True):
        own = [row for row in rows if (row["fused"], row["set"]) == (fused, key)]
        mean, low, high, single, whole = _columns(
            own, scoring, "mean", "min", "max", "single", "ensemble"
        )
        axes.plot(whole, label="ensemble", **series(key))
        axes.plot(single, "x", color=INK, markersize=4.5, label="single", zorder=3)
        _ranges(axes, np.arange(len(own)), mean, low, high, GREY, "_", "average")
        step_ticks(axes, [row["N"] for row in own])
        title = f"{getattr(scoring, key).title}{', fused' if fused else ''}"
        label(axes, "N", scoring.measure.title, title)
    for start in range(0, len(cases), shape[1]):
        _share_scale(canvas.panels[start : start + shape[1]])
    return canvas.png()


def subsets_by_size(rows: Sequence[Row], scoring: Scoring) -> bytes:
    """Figure 8 of the BoAW paper."""
    canvas = Canvas(WIDE, shape=(1, len(scoring.sets)))
    counts = sorted({row["members"] for row in rows})
    for axes, scored in zip(canvas.panels, scoring.sets, strict=True):
        for position, count in enumerate(counts):
            own = [row for row in rows if (row["set"], row["members"]) == (scored.key, count)]
            places = np.arange(len(own)) + 0.22 * (position - (len(counts) - 1) / 2)
            mean, low, high = _columns(own, scoring, "mean", "p5", "p95")
            style = (PALETTE[position + 2], "os^"[position], f"m = {count}")
            _ranges(axes, places, mean, low, high, *style)
        step_ticks(axes, [row["N"] for row in own])
        label(axes, "N", scoring.measure.title, scored.title)
    _share_scale(canvas.panels)
    return canvas.png()


def cv_against_test(alone: Systems) -> bytes:
    """Figures 4 and 5 of the BoAW paper."""
    scoring, found = alone.scoring, alone.correlations()
    cv, test = (alone.scores(key) * scoring.measure.factor for key in ("cv", "test"))
    cases = [
        (cv, test, found["raw"], ""),
        (centred(cv), centred(test), found["size_removed"], ", less the mean for N"),
    ]
    shades = np.repeat(np.linspace(0, 1, len(cv)), cv.shape[1])
    canvas = Canvas(WIDE, shape=(1, 2))
    for axes, (x, y, r, suffix) in zip(canvas.panels, cases, strict=True):
        axes.scatter(x, y, c=_SIZES(shades), s=24, edgecolors="white", linewidths=0.4)
        names = (f"{each.title} {scoring.measure.title}{suffix}" for each in scoring.sets)
        label(axes, next(names), next(names), "" if r is None else f"r = {r:.2f}".replace("-", "−"))
    return canvas.png()


def _columns(rows: Sequence[Row], scoring: Scoring, *keys: str) -> list[Array]:
    return [np.array([row[key] for row in rows]) * scoring.measure.factor for key in keys]


def _ranges(
    axes: Axes, x: Array, mean: Array, low: Array, high: Array, colour: str, marker: str, name: str
) -> None:
    axes.vlines(x, low, high, color=colour, linewidth=1.2)
    axes.plot(x, mean, marker, color=colour, markersize=9 if marker == "_" else 3.5, label=name)


def _share_scale(panels: Sequence[Axes]) -> None:
    limits = np.array([axes.get_ylim() for axes in panels])
    for axes in panels:
        axes.set_ylim(limits.min(), limits.max())
