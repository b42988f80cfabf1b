"""The sections on groups, such as genders, and on raters."""

from collections.abc import Iterator, Sequence

from boaw_mlops.learning.agreement import describe_agreement
from boaw_mlops.learning.breakdown import MOST_VALUES, group_notes
from boaw_mlops.learning.intervals import MIN_SPEAKERS
from boaw_mlops.report.blocks import Row, Section, Table, field
from boaw_mlops.report.scoring import MEASURES, ScoredSet, Scoring
from boaw_mlops.training.results import Results


def groups(results: Results) -> Iterator[Section]:
    scoring = Scoring.least_biased(results)
    measure, metric = scoring.measure, results.task.metric
    if not (columns := dict.fromkeys(name for each in scoring.sets for name in each.breakdowns)):
        return
    rows, tables = column_rows(scoring.sets), []
    gaps = [n for s in scoring.sets for n in group_notes(metric, s.groups, s.gaps, f"In {s.title}")]
    text = gaps or ["No gap is shown to be more than chance."]
    caveats = [
        f"Intervals and tests need {MIN_SPEAKERS} speakers in a group, and may miss a real gap."
    ]
    if results.task.kind == "regression":
        caveats.append("A correlation is lower where the labels vary less, so compare the MAE too.")
    if skipped := [name for name in columns if name not in {row["column"] for row in rows}]:
        text.append(
            "Not broken down, since they do not divide the rows into a few large sets "
            f"(2 to {MOST_VALUES}): {', '.join(skipped)}."
        )
    if rows:
        labels = {"Column": field("column"), "Value": lambda row: row["value"] or "(empty)"}
        labels["Set"] = lambda row: scoring.title(row["set"])
        numbers = {"Count": field("utterances", ","), "Speakers": field("speakers", ",")}
        numbers |= {measure.title: measure.cell(metric), "95%": measure.interval_cell(metric)}
        numbers |= {each.title: each.cell(key) for key, each in MEASURES.items() if key in rows[0]}
        caption = "Scores by the manifest's other columns. Bold rows differ by more than chance."
        tables = [Table("columns", caption, rows, labels, numbers, lambda row: row["in_gap"])]
        yield Section("Groups", " ".join(text), tables, caveats=caveats, file_caveat=scoring.caveat)
    else:
        yield Section("Groups", text[-1])


def column_rows(sets: Sequence[ScoredSet]) -> list[Row]:
    return [
        {
            "column": name,
            "value": value,
            "set": scored.key,
            "utterances": score.utterances,
            "speakers": score.speakers,
            **found.measures[value],
            f"{scored.task.metric}_low": score.low,
            f"{scored.task.metric}_high": score.high,
            "in_gap": bool(found.gap and value in (found.gap.higher, found.gap.lower)),
        }
        for name in dict.fromkeys(name for each in sets for name in each.breakdowns)
        for scored in sets
        if (found := scored.breakdowns.get(name))
        for value, score in found.scores.items()
    ]


def raters(results: Results) -> Iterator[Section]:
    if not (found := results.agreement):
        return
    scoring = Scoring.least_biased(results)
    measure, title = scoring.measure, scoring.sets[-1].title
    low, high = found.lead or (None, None)
    blank = {"score_low": None, "score_high": None}
    lead = {"score": found.model - found.rater, "score_low": low, "score_high": high}
    rows: list[Row] = [
        {"who": "one rater", "score": found.rater, **blank, "pearson": found.rater_pearson},
        {"who": "the model", "score": found.model, **blank, "pearson": found.model_pearson},
        {"who": "the model less the rater", **lead, "pearson": None},
    ]
    numbers = {measure.title: measure.cell("score"), "95%": measure.interval_cell("score")}
    numbers["Pearson"] = MEASURES["pearson"].cell("pearson")
    caption = (
        f"{title}: each of {found.votes:,} votes, and the model's answer for its utterance, "
        "against the consensus of that utterance's other votes."
    )
    rule = "the mean of its votes"
    if results.task.kind == "classification":
        rule = "the class with the most votes, and a tie was drawn by lot"
    text = (
        f"An utterance's label is {rule}. "
        f"{describe_agreement(results.task.metric, found, f'In {title}')} Alpha is that of all "
        "utterances: 1 is full agreement, and 0 is chance."
    )
    yield Section("Raters", text, [Table("raters", caption, rows, {"Who": field("who")}, numbers)])
