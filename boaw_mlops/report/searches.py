"""The section on what the searches tried."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from boaw_mlops.report.blocks import Chart, Row, Section
from boaw_mlops.report.canvas import (
    COLOURS,
    HALF,
    INK,
    WIDE,
    Canvas,
    label,
    series,
    shade,
    step_ticks,
)
from boaw_mlops.report.scoring import Scoring
from boaw_mlops.training.results import Results, StreamResult, Trial

_MOST_NARROW_SIZES = 7


def searches(results: Results) -> Section:
    scoring = Scoring.of(results)
    charts = [_stream(name, stream, scoring) for name, stream in results.streams.items()]
    if results.fusion_trials:
        charts.append(_fusion(results, scoring))
    text = (
        f"These are {scoring.cv.title} scores. The frame or ring marks the choice.{scoring.caveat}"
    )
    if results.settings.search.rule == "steady":
        text += " The choice goes by a steadier measure, and so need not have the highest score."
    return Section("Search", text, charts=charts)


def _stream(name: str, stream: StreamResult, scoring: Scoring) -> Chart:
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
    complexities = _tried(stream.trials, "C")
    chosen = complexities.index(float(stream.chosen.params["C"]))
    _line(axes, range(len(complexities)), _best(stream.trials, "C"), chosen, scoring)
    step_ticks(axes, complexities)
    label(axes, "C", scoring.measure.title)


def _fusion(results: Results, scoring: Scoring) -> Chart:
    trials, two = results.fusion_trials, len(results.streams) == 2
    names = list(results.streams)[: 1 if two else None]
    shape = (1, 1) if two else (-(-len(names) // 2), 2)
    canvas = Canvas(HALF if two else WIDE, 3.4 if two else 2.6 * shape[0], shape=shape)
    for axes, name in zip(canvas.panels, names, strict=False):
        key, chosen = f"weight.{name}", results.streams[name].weight
        weights = _tried(trials, key)
        _line(axes, weights, _best(trials, key), weights.index(chosen), scoring)
        label(axes, f"Weight of {name}", scoring.measure.title)
    for spare in canvas.panels[len(names) :]:
        spare.remove()
    rest = f"{list(results.streams)[1]} has the rest" if two else "the others are at their best"
    caption = f"{scoring.measure.title} against the fusion weight; {rest}."
    return Chart("fusion_weights", caption, canvas.png(), _rows(trials), wide=not two)


def _line(
    axes: Axes, x: Sequence[float], scores: Sequence[float], chosen: int, scoring: Scoring
) -> None:
    y = np.array(scores) * scoring.measure.factor
    axes.plot(x, y, **series("cv"))
    axes.plot(x[chosen], y[chosen], "o", color=INK, markersize=12, fillstyle="none", clip_on=False)


def _tried(trials: Sequence[Trial], key: str) -> list[Any]:
    return sorted({trial.params[key] for trial in trials})


def _best(trials: Sequence[Trial], key: str) -> list[float]:
    return [max(t.score for t in trials if t.params[key] == at) for at in _tried(trials, key)]


def _rows(trials: Sequence[Trial]) -> list[Row]:
    return [{**trial.params, "cv": trial.score} for trial in trials]
