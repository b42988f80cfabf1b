"""The section on what the searches tried."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from boaw_mlops.learning.averaging import fuse
from boaw_mlops.report.blocks import Chart, Row, Section
from boaw_mlops.report.canvas import (
    COLOURS,
    HALF,
    INK,
    PALETTE,
    WIDE,
    Canvas,
    label,
    series,
    shade,
    step_ticks,
)
from boaw_mlops.report.paper import in_full
from boaw_mlops.report.scoring import Scoring
from boaw_mlops.training.results import Results, StreamResult, Trial, best

_MOST_NARROW_SIZES = 7


def searches(results: Results) -> Section:
    scoring = Scoring.of(results)
    charts = [_stream(name, stream, scoring) for name, stream in results.streams.items()]
    if results.fusion_trials:
        charts.append(_fusion(results, scoring))
    text = f"These are {scoring.cv.title} scores. The frame or ring marks the choice."
    steady = results.settings.search.rule == "steady"
    caveats = ["The choice goes by a steadier measure, and need not have the highest score."]
    return Section("Search", text, charts=charts, caveats=caveats * steady)


def _stream(name: str, stream: StreamResult, scoring: Scoring) -> Chart:
    if not in_full(stream):
        return Chart(f"search_{name}", "", None, _rows(stream.trials))
    searched = stream.trials[0].params.keys()
    across = next(
        (k for k in ("N", "blocks") if k in searched and _tried(stream.trials, k)[1:]), ""
    )
    wide = bool(across) and len(_tried(stream.trials, across)) > _MOST_NARROW_SIZES
    canvas = Canvas(WIDE if wide else HALF, left=0.85)
    if across:
        _grid(canvas.panels[0], stream, across, scoring)
    else:
        _profile(canvas.panels[0], stream, scoring)
    caption = f"{scoring.measure.title} of {name} over {across and f'{across} and '}C"
    if others := [key for key in searched if key not in ("N", "C", "blocks")]:
        caption += f", at the best {' and '.join(others)}"
    if (used := len(stream.trials[0].member_scores)) < len(stream.chosen.cv):
        caption += f", with the first {used} of its {len(stream.chosen.cv)} members"
    if scoring.cv.task.kind == "regression":
        caption += (
            f". The stream as chosen has {scoring.cv.describe(stream.chosen.cv.mean(axis=0))}"
        )
    return Chart(f"search_{name}", f"{caption}.", canvas.png(), _rows(stream.trials), wide)


def _grid(axes: Axes, stream: StreamResult, key: str, scoring: Scoring) -> None:
    sizes, complexities = _tried(stream.trials, key), _tried(stream.trials, "C")[::-1]
    scores = np.full((len(complexities), len(sizes)), np.nan)
    for trial in stream.trials:
        cell = complexities.index(trial.params["C"]), sizes.index(trial.params[key])
        scores[cell] = np.fmax(scores[cell], trial.score)
    texts = np.array([["" if np.isnan(s) else scoring.measure.show(s) for s in r] for r in scores])
    shade(axes, scores, np.nanmin(scores), np.nanmax(scores), texts)
    chosen = stream.chosen.params
    corner = sizes.index(chosen[key]) - 0.5, complexities.index(chosen["C"]) - 0.5
    frame = Rectangle(corner, 1, 1, fill=False, color=COLOURS["test"], linewidth=2, clip_on=False)
    axes.add_patch(frame)
    step_ticks(axes, sizes)
    axes.set_yticks(range(len(complexities)), [f"{C:g}" for C in complexities])
    label(axes, key, "C", grid=False)


def _profile(axes: Axes, stream: StreamResult, scoring: Scoring) -> None:
    complexities, factor = _tried(stream.trials, "C"), scoring.measure.factor
    chosen = next(trial for trial in stream.trials if trial.params == stream.chosen.params)
    axes.plot([trial.score * factor for trial in _best(stream.trials, "C")], **series("cv"))
    _ring(axes, complexities.index(chosen.params["C"]), chosen.score * factor, COLOURS["cv"])
    step_ticks(axes, complexities)
    label(axes, "C", scoring.measure.title)


def _fusion(results: Results, scoring: Scoring) -> Chart:
    """Draw a line for each stream whose weight was searched. Of two, one line says it all."""
    trials, factor = results.fusion_trials, scoring.measure.factor
    rows = [dict(row) for row in _rows(trials)]
    if results.task.kind == "regression":
        outputs = [stream.chosen.cv.mean(axis=0) for stream in results.streams.values()]
        for row in rows:
            weights = [row[f"weight.{name}"] for name in results.streams]
            row["cv_pearson"] = scoring.cv.pearson(fuse(outputs, weights))
    names = [name for name in results.streams if _tried(trials, f"weight.{name}")[1:]]
    if not names:
        return Chart("fusion_weights", "", None, rows)
    canvas, two = Canvas(top=0.55), len(names) == 2
    (axes,), chosen = canvas.panels, best(trials)
    for name, colour, marker in zip(names[: 1 if two else None], cycle(PALETTE), cycle("osD^v")):
        key = f"weight.{name}"
        style: dict[str, Any] = series("cv") | {"color": colour, "marker": marker}
        weights, line = _tried(trials, key), _best(trials, key)
        axes.plot(weights, [t.score * factor for t in line], label=name, linewidth=1, **style)
        if results.task.kind == "regression":
            pearsons = [rows[trials.index(trial)]["cv_pearson"] for trial in line]
            axes.plot(weights, pearsons, linestyle="", fillstyle="none", **style)
        _ring(axes, float(chosen.params[key]), chosen.score * factor, colour)
    label(axes, "Weight", scoring.axis)
    rest = f"{names[1]} has the rest" if two else "the others are at their best"
    caption = f"{scoring.measure.title} against a stream's fusion weight; {rest}.{scoring.hollow}"
    return Chart("fusion_weights", caption, canvas.png(), rows)


def _ring(axes: Axes, x: float, y: float, colour: str) -> None:
    """The choice gets its own dot, since it may lie below the line of the best scores."""
    axes.plot(x, y, ".", color=colour)
    axes.plot(x, y, "o", color=INK, markersize=12, fillstyle="none", clip_on=False)


def _tried(trials: Sequence[Trial], key: str) -> list[Any]:
    return sorted({trial.params[key] for trial in trials})


def _best(trials: Sequence[Trial], key: str) -> list[Trial]:
    """Give the trial with the highest score at each value."""
    groups = ([trial for trial in trials if trial.params[key] == at] for at in _tried(trials, key))
    return [max(group, key=lambda trial: trial.score) for group in groups]


def _rows(trials: Sequence[Trial]) -> list[Row]:
    return [{**trial.params, "cv": trial.score} for trial in trials]
