"""The section on where the model goes wrong."""

from collections.abc import Sequence

import numpy as np

from boaw_mlops.learning.tasks import Classification
from boaw_mlops.report import breakdowns
from boaw_mlops.report import mistake_plots as plots
from boaw_mlops.report.blocks import Cell, Chart, Row, Section, Table, field
from boaw_mlops.report.canvas import drawable
from boaw_mlops.report.scoring import MEASURES, Scoring
from boaw_mlops.training.results import Results


def mistakes(results: Results) -> Section:
    scoring, task = Scoring.least_biased(results), results.task
    tables = []
    if rows := breakdowns.corpus_rows(scoring.sets):
        labels = {"Corpus": field("corpus")}
        tables.append(_group_table("corpora", "Scores of each corpus.", rows, labels, scoring))
    if speakers := breakdowns.speaker_rows(scoring.sets_by_speaker):
        labels = {**_number_cell([r["speaker"] for r in speakers]), "Speaker": _named("speaker")}
        tables.append(
            _group_table("speakers", "Scores of each speaker.", speakers, labels, scoring)
        )
    if isinstance(task, Classification):
        tables.insert(0, _class_table(task.classes, scoring))
        charts = [_confusions(task.classes, scoring), _calibration(scoring)]
        text = "Each row's UAR is over the classes that it has."
    else:
        charts = [_predicted_against_true(scoring)]
        text = "A row whose labels are all the same has no correlation."
    if speakers:
        charts.append(_speaker_chart(speakers, task.metric, scoring))
    return Section(
        "Errors", "", tables, charts, charts_first=True, caveats=[text], file_caveat=scoring.caveat
    )


def _class_table(classes: Sequence[str], scoring: Scoring) -> Table:
    percent = MEASURES["uar"]
    return Table(
        "classes",
        "Count, recall, precision and F1 (%) of each class.",
        breakdowns.class_rows(scoring.sets, classes),
        {**_number_cell(classes), "Class": field("class")},
        {
            heading: cell
            for each in scoring.sets
            for heading, cell in (
                (f"{each.title} count", field(f"{each.key}_utterances", ",")),
                (f"{each.title} recall", percent.cell(f"{each.key}_recall")),
                (f"{each.title} precision", percent.cell(f"{each.key}_precision")),
                (f"{each.title} F1", percent.cell(f"{each.key}_f1")),
            )
        },
    )


def _group_table(
    name: str, caption: str, rows: Sequence[Row], labels: dict[str, Cell], scoring: Scoring
) -> Table:
    return Table(
        name,
        caption,
        rows,
        {**labels, "Set": lambda row: scoring.title(row["set"])},
        {
            "Count": field("utterances", ","),
            "Distinct labels": field("labels"),
            **{each.title: each.cell(key) for key, each in MEASURES.items() if key in rows[0]},
        },
    )


def _named(key: str) -> Cell:
    return lambda row: row[key] or "(empty)"


def _number_cell(names: Sequence[str]) -> dict[str, Cell]:
    """Number the rows if a figure cannot show their names."""
    return {} if drawable(names) == list(names) else {"#": field("number")}


def _confusions(classes: Sequence[str], scoring: Scoring) -> Chart:
    matrices = {each.title: breakdowns.confusions(each) for each in scoring.sets}
    rows = [
        {"set": each.key, "true": classes[i], "predicted": classes[j], "utterances": count}
        for each in scoring.sets
        for (i, j), count in np.ndenumerate(matrices[each.title])
    ]
    png, wide = plots.confusions(matrices, drawable(classes))
    caption = "Confusion matrix. Shades are shares of the true class, and numbers are counts."
    return Chart("confusion_matrix", caption, png, rows, wide)


def _calibration(scoring: Scoring) -> Chart:
    bins = {each.key: breakdowns.reliability_rows(each) for each in scoring.sets}
    caption = (
        "Calibration of the top posterior, with the classes weighted equally. A point's area "
        "follows its share of the answers. ECE is the expected calibration error."
    )
    if scoring.optimistic:
        caption += f" The posteriors were fitted to the {scoring.cv.title} predictions."
    rows = [row for each in bins.values() for row in each]
    return Chart("calibration", caption, plots.calibration(bins, scoring), rows)


def _predicted_against_true(scoring: Scoring) -> Chart:
    caption = (
        "Predicted against true values, before any rounding. If the labels take few values, the "
        "points are spread sideways and a black line joins their means."
    )
    png = plots.predicted_against_true(scoring)
    return Chart("predicted_against_true", caption, png, wide=len(scoring.sets) > 1)


def _speaker_chart(rows: Sequence[Row], metric: str, scoring: Scoring) -> Chart:
    key = metric if all(row[metric] is not None for row in rows) else "mae"
    caption = f"{MEASURES[key].title} of each speaker." + scoring.hollow * (key == metric)
    return Chart("speakers", caption, plots.speakers(rows, key, scoring))
