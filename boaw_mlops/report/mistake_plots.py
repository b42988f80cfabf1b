"""Figures of the model's predictions. Each function gives a PNG."""

from collections.abc import Mapping, Sequence

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.report.blocks import Row
from boaw_mlops.report.breakdowns import calibration_error
from boaw_mlops.report.canvas import (
    COLOURS,
    GREY,
    HALF,
    INK,
    MARKERS,
    WIDE,
    Canvas,
    drawable,
    hollow,
    label,
    room_for,
    series,
    shade,
)
from boaw_mlops.report.scoring import MEASURES, Scoring

_MOST_SIDE_BY_SIDE, _MOST_COUNTED, _MOST_NAMED_CLASSES = 8, 20, 60
_MOST_NAMED_SPEAKERS = 24
_MOST_LEVELS = 12


def confusions(matrices: Mapping[str, Array], names: Sequence[str]) -> tuple[bytes, bool]:
    """Draw each set's matrix, or only the last with many classes. Also say if it is wide."""
    large = len(names) > _MOST_SIDE_BY_SIDE
    shown = list(matrices.items())[-1 if large else 0 :]
    wide, room = large or len(shown) > 1, room_for(names)
    upright = room > 0.85 * ((WIDE if large else HALF) - room - 0.75) / len(names)
    slanted = upright and not large
    bottom = 0.5 + (room * 0.72 if slanted else room if upright else 0.05)
    side = min(7.2, 2 + 0.25 * len(names)) if large else 2.6
    canvas = Canvas(
        WIDE if wide else HALF,
        side + bottom + 0.35,
        shape=(1, len(shown)),
        left=room + 0.55,
        bottom=bottom,
    )
    step = -(-len(names) // _MOST_NAMED_CLASSES)
    ticks = (range(0, len(names), step), names[::step])
    for axes, (title, counts) in zip(canvas.panels, shown, strict=True):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        counted = len(names) <= _MOST_COUNTED
        texts = np.where(counts, counts.astype(str), "") if counted else None
        mesh = shade(axes, shares, 0, 1, texts)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        turn = slant if slanted else {"rotation": 90 * upright}
        axes.set_xticks(*ticks, parse_math=False, **turn)
        axes.set_yticks(*ticks, parse_math=False)
        label(axes, "Predicted", "True", title, grid=False)
        if not counted:
            canvas.figure.colorbar(mesh, ax=axes, fraction=0.06, pad=0.02, aspect=40)
    return canvas.png(), wide


def calibration(bins: Mapping[str, Sequence[Row]], scoring: Scoring) -> bytes:
    canvas = Canvas()
    (axes,) = canvas.panels
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8)
    for key, rows in bins.items():
        x, y, share = ([row[name] for row in rows] for name in ("confidence", "accuracy", "share"))
        name = f"{scoring.title(key)}, ECE {calibration_error(rows):.3f}"
        axes.plot(x, y, color=COLOURS[key], linewidth=0.8)
        axes.plot([], [], linewidth=0.8, label=name, **series(key))
        areas = 4 + 200 * np.array(share)
        axes.scatter(x, y, areas, COLOURS[key], marker=MARKERS[key], linewidths=0, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1.06))
    label(axes, "Top posterior", "Share that is right")
    return canvas.png()


def predicted_against_true(scoring: Scoring) -> bytes:
    canvas = Canvas(WIDE if len(scoring.sets) > 1 else HALF, 3.8, shape=(1, len(scoring.sets)))
    levels = np.unique(np.concatenate([each.targets for each in scoring.sets]))
    spread = 0.2 * np.diff(levels).min() if 1 < len(levels) <= _MOST_LEVELS else 0
    values = np.concatenate([levels, *(s.task.predicted(s.of_labelled()) for s in scoring.sets)])
    for axes, scored in zip(canvas.panels, scoring.sets, strict=True):
        true, predicted = scored.targets, scored.task.predicted(scored.of_labelled())
        offsets = np.random.default_rng(scored.seed).uniform(-spread, spread, len(true))
        opacity = float(np.clip(8 / np.sqrt(len(true)), 0.1, 0.8))
        axes.scatter(
            true + offsets, predicted, 12, COLOURS[scored.key], alpha=opacity, linewidths=0
        )
        axes.plot(levels[[0, -1]], levels[[0, -1]], color=GREY, linestyle="--", linewidth=0.8)
        if spread:
            own = np.unique(true)
            means = [predicted[true == level].mean() for level in own]
            axes.plot(own, means, "o-", color=INK, markersize=3.5, linewidth=1)
            axes.set_xticks(levels)
        axes.update_datalim([(levels[0], values.min()), (levels[-1], values.max())])
        found = scored.measures()
        both = (
            f"{MEASURES[k].title} {MEASURES[k].show(found[k])}" for k in ("spearman", "pearson")
        )
        label(axes, "True", "Predicted", f"{scored.title}: {', '.join(both)}")
    return canvas.png()


def speakers(rows: Sequence[Row], key: str, scoring: Scoring) -> bytes:
    """Draw the speakers of each set from the lowest score up, by name if they are few."""
    names = drawable([row["speaker"] for row in rows])
    named, room, measure = len(rows) <= _MOST_NAMED_SPEAKERS, room_for(names), MEASURES[key]
    upright = named and room > 0.85 * (HALF - 0.95) / len(rows)
    extra = room if upright else 0
    canvas = Canvas(height=3.4 + extra, bottom=0.55 + extra)
    (axes,) = canvas.panels
    ranked = sorted(rows, key=lambda row: (row["set"], row[key]))
    for scored in scoring.sets:
        places = [place for place, row in enumerate(ranked) if row["set"] == scored.key]
        scores = [ranked[place][key] * measure.factor for place in places]
        style = series(scored.key)
        if not named:
            style["markersize"] = 2.5
        axes.plot(places, scores, linestyle="", label=scored.title, **style)
        if key == "spearman":
            style = hollow(scored.key) | {"markersize": 1.3 * style["markersize"]}
            axes.plot(places, [ranked[place]["pearson"] for place in places], **style)
    ticks = [names[row["number"] - 1] for row in ranked] if named else []
    axes.set_xticks(range(len(ticks)), ticks, parse_math=False, rotation=90 * upright)
    across = "Speaker" if named else f"{len(rows):,} speakers, in order of score"
    label(axes, across, scoring.axis if key == "spearman" else measure.title)
    return canvas.png()
