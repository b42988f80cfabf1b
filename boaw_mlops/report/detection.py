"""The section on a model that detects one of two classes."""

from collections.abc import Iterator, Sequence

from boaw_mlops.base.display import DETECTION
from boaw_mlops.learning.detection import roc, worst_if_declined
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.report.blocks import Chart, Row, Section, Table, field
from boaw_mlops.report.canvas import COLOURS, GREY, Canvas, label, series
from boaw_mlops.report.scoring import MEASURES, ScoredSet, Scoring
from boaw_mlops.training.results import Results


def detection(results: Results) -> Iterator[Section]:
    task = results.task
    if not (isinstance(task, Classification) and (detector := results.decision.detector)):
        return
    scoring, wanted = Scoring.least_biased(results), results.settings.sensitivity
    aim = f"for a sensitivity of {wanted:.0%}" if wanted else "to treat both classes alike"
    text = (
        f"The model answers {detector.positive} from a posterior of {detector.threshold:.3f} up. "
        f"This threshold was chosen on held-out predictions, {aim}."
        + " Each outer fold chose a threshold of its own."
        * (results.nested is not None)
    )
    blank = {f"{name}{end}": None for name in DETECTION for end in ("", "_low", "_high")}
    rows = [
        {"set": s.key, "count": len(s.speakers), **blank, **s.scorecard.detection}
        for s in scoring.sets
    ]
    numbers = {"Count": field("count", ",")}
    for name in DETECTION:
        measure = MEASURES[name]
        numbers[measure.title] = measure.cell(name)
        numbers[f"{measure.title.removesuffix(' (%)')}, 95%"] = measure.interval_cell(name)
    caption = (
        "The interval of AUC comes from resampling speakers. The others are Wilson's, with each "
        "speaker as one observation."
    )
    labels = {"Set": lambda row: scoring.title(row["set"])}
    table = Table("detection", caption, rows, labels, numbers, lambda row: row is rows[-1])
    sets = [each for each in scoring.sets if "auc" in each.scorecard.detection]
    curves = [row for each in sets for row in _curve(each, task.classes.index(detector.positive))]
    caption = "ROC curve. A marker shows the answers."
    chart = Chart("roc", caption, _plot(sets, curves), curves)
    caveats = ["Posteriors take both classes to be equally common, so they are no one's risk."]
    yield Section("Detection", text, [table], [chart], caveats=caveats, file_caveat=scoring.caveat)


def _curve(scored: ScoredSet, positive: int) -> list[Row]:
    present = scored.targets == positive
    points = roc(present, worst_if_declined(present, scored.of_labelled()[:, positive]))
    return [
        {"set": scored.key, "threshold": threshold, "sensitivity": caught, "specificity": spared}
        for threshold, caught, spared in zip(*points, strict=True)
    ]


def _plot(sets: Sequence[ScoredSet], curves: Sequence[Row]) -> bytes:
    canvas = Canvas(height=4.4)
    (axes,) = canvas.panels
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8)
    for scored in sets:
        own, found = [row for row in curves if row["set"] == scored.key], scored.scorecard.detection
        x, y = [1 - row["specificity"] for row in own], [row["sensitivity"] for row in own]
        axes.plot(x, y, color=COLOURS[scored.key], linewidth=1.2)
        name, style = f"{scored.title}, AUC {found['auc']:.2f}", series(scored.key)
        axes.plot(1 - found["specificity"], found["sensitivity"], label=name, **style)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    label(axes, "1 − specificity", "Sensitivity")
    return canvas.png()
