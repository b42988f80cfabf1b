"""The section on how the score holds under simulated conditions."""

from collections.abc import Iterator

from boaw_mlops.base.display import count_of
from boaw_mlops.report.blocks import Section, Table, field
from boaw_mlops.report.scoring import ScoredSet, Scoring, pearson_cell
from boaw_mlops.training.results import Results
from boaw_mlops.waveform.degradations import CONDITIONS


def robustness(results: Results) -> Iterator[Section]:
    if not results.robustness:
        return
    scoring, clean = Scoring.of(results), results.robustness["clean"]
    measure, source = scoring.measure, scoring.test if scoring.test.speakers else scoring.cv
    changes = ScoredSet.of("change", "Change", clean, source.seed)
    rows = [
        {
            "condition": name,
            "score": each.score(each.finished),
            **(
                {"pearson": each.pearson(each.finished)}
                if results.task.kind == "regression"
                else {}
            ),
            **changes.estimate(each.finished, clean.finished),
            "declined": each.n_declined,
        }
        for name, each in results.robustness.items()
    ]
    alone = " No clip is scaled by its speaker." * results.settings.speaker_scaling
    table = Table(
        "robustness",
        f"{source.title} {measure.title} of the same {count_of(len(clean.utterances), 'clip')} "
        f"under simulated conditions.{alone}",
        rows,
        {"Condition": field("condition"), "Simulates": lambda row: CONDITIONS[row["condition"]]},
        {
            measure.title: measure.cell("score"),
            "Pearson": pearson_cell("pearson"),
            "Change": measure.cell("change", "+"),
            "Change, 95%": measure.interval_cell("change", "+"),
            "Change in r": pearson_cell("change_pearson", "+"),
            "Declined": field("declined"),
        },
    )
    text = (
        "These conditions are simulated, by the code that also degrades training copies. Real "
        "rooms, lines and noise may cost more, so also score recordings from where the model will "
        "be used. With a sample of this size, a change of a few points may be chance."
    )
    yield Section("Robustness", "", [table], caveats=[text])
