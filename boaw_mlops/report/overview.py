"""The section on the scores of the model and its streams, and how sure they are."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from boaw_mlops.base.display import count_of
from boaw_mlops.base.records import Array
from boaw_mlops.learning.decision import Decision
from boaw_mlops.learning.intervals import MIN_SPEAKERS, N_RESAMPLES
from boaw_mlops.learning.tasks import Regression
from boaw_mlops.report.blocks import Cell, Row, Section, Table, field, number, show_params
from boaw_mlops.report.paper import Systems
from boaw_mlops.report.scoring import MEASURES, ScoredSet, Scoring, pearson_cell
from boaw_mlops.training.results import Predictions, Results, SpeakerResult


def overview(results: Results, studied: Mapping[str, Sequence[Systems]]) -> Section:
    scoring = Scoring.of(results)
    tables = [_scores(results, scoring), _measures(results, scoring)]
    if results.nested:
        tables.insert(0, _nested(results.nested, results, scoring))
    if differences := list(_differences(results, scoring, studied)):
        tables.append(_comparisons(differences, scoring))
    if results.speakers and scoring.test.speakers:
        tables += _speaker_scaling(results.speakers, scoring)
    caveats = list(_caveats(results, scoring))
    if differences:
        caveats.append("A difference is not established unless its interval excludes zero.")
    return Section("Scores", "", tables, caveats=caveats, file_caveat=scoring.caveat)


def targets(by_target: Mapping[str, Results]) -> Section:
    """Open the report of several targets."""
    rows = []
    for name, results in by_target.items():
        scoring = Scoring.least_biased(results)
        for each in scoring.sets:
            estimate = replace(each, key="score").estimate(each.finished)
            rows.append({"target": name, "set": each.title, "metric": each.task.metric, **estimate})
    numbers: dict[str, Cell] = {
        "Score": lambda row: MEASURES[row["metric"]].show(row["score"]),
        "95%": lambda row: MEASURES[row["metric"]].interval_cell("score")(row),
        "Pearson": pearson_cell("score_pearson"),
    }
    labels: dict[str, Cell] = {"Target": field("target"), "Set": field("set")}
    labels["Measure"] = lambda row: MEASURES[row["metric"]].title
    caption = "The scores of each head, as it is served."
    text = (
        "The model hears the audio once, and has a head for each target. All heads share the split "
        "and the folds. Each had its own search, on the rows that have its label."
    )
    table = Table("targets", caption, rows, labels, numbers)
    return Section("Targets", text, [table], file_caveat=scoring.caveat)


def _unfinished(decision: Decision) -> str:
    """Name the scores of outputs that the served model goes on to change, if it does."""
    if decision.scale:
        return "before rounding"
    return "without its threshold" if decision.detector else ""


def _caveats(results: Results, scoring: Scoring) -> Iterator[str]:
    """Add to what the opening says of the score to quote."""
    *others, quoted = Scoring.least_biased(results).sets
    if quoted.key != "cv":
        yield f"{scoring.cv.title} chose the settings, so it is optimistic wherever it appears."
    if results.decision.per_speaker:
        yield "Scores and counts are of speakers."
    for each in others:
        if each.n_declined:
            yield (
                f"In {each.title}, the model declined {count_of(each.n_declined, 'answer')}, "
                f"counted as {scoring.measure.declined_as}."
            )
    if any(each.n_declined for each in (*others, quoted)):
        yield "The streams decline nothing."
    if _unfinished(results.decision):
        yield (
            "The model serves rounded values, and its scores are theirs. Those of streams and "
            "members, and their differences, are taken before rounding."
            if isinstance(results.task, Regression)
            else "The model decides by a threshold, and its scores are of those decisions. Streams "
            "and members, and their differences, take the class with the higher posterior."
        )
    if results.speakers and (few := _unscaled_speakers(results)):
        yield (
            f"Test speakers with too few utterances to be scaled by: {few}. The model answers "
            "them with its globally scaled members, which the streams' scores do not use."
        )
    if any(all(s.speakers) and len(set(s.speakers)) >= MIN_SPEAKERS for s in scoring.sets):
        yield (
            f"Brackets are 95% intervals from {N_RESAMPLES:,} resamples of the speakers. They show "
            "how far other speakers might move a score."
        )


def _unscaled_speakers(results: Results) -> int:
    sizes = Counter(utterance.speaker for utterance in results.test.utterances)
    return sum(size < results.settings.min_speaker_utterances for size in sizes.values())


def _scores(results: Results, scoring: Scoring) -> Table:
    def estimates(cv: Array, test: Array) -> Row:
        return {**scoring.cv.estimate(cv), **scoring.test.estimate(test)}

    rows = [
        {
            "system": name,
            "settings": show_params(stream.chosen.params),
            "members": len(stream.chosen.cv),
            "weight": stream.weight,
            **estimates(stream.chosen.cv.mean(axis=0), stream.chosen.test.mean(axis=0)),
        }
        for name, stream in results.streams.items()
    ]
    blank = dict.fromkeys(("settings", "members", "weight"))
    unfinished = _unfinished(results.decision)
    if fused := len(rows) > 1:
        whole = estimates(results.cv.outputs, results.test.outputs)
        name = f"fused model, {unfinished}" if unfinished else "fused model"
        rows.append({"system": name, **blank, **whole})
    if unfinished:
        served = estimates(results.cv.finished, results.test.finished)
        rows.append({"system": "model, as served", **blank, **served})
    return Table(
        "scores",
        f"{scoring.measure.title} of each stream{' and of their fusion' if fused else ''}."
        + scoring.r,
        rows,
        {"System": field("system"), "Chosen settings": field("settings")},
        {"Members": field("members"), "Weight": field("weight", ".2f"), **scoring.estimate_cells()},
        stressed=lambda row: row is rows[-1] and results.nested is None,
    )


def _measures(results: Results, scoring: Scoring) -> Table:
    unfinished = _unfinished(results.decision)
    sets = {each.key: each for each in (*Scoring.least_biased(results).sets, *scoring.sets)}
    rows = [
        {
            "set": each.key,
            "rounded": rounded,
            "utterances": sum(bool(utterance.label) for utterance in each.utterances),
            "speakers": len(set(each.speakers) - {""}) or None,
            **each.measures(each.finished if rounded else None),
        }
        for _, each in sorted(sets.items())
        for rounded in ((True, False) if unfinished else (False,))
    ]

    def title(row: Row) -> str:
        suffix = f", {unfinished}" if unfinished and not row["rounded"] else ""
        return sets[row["set"]].title + suffix

    return Table(
        "measures",
        "All measures of the model.",
        rows,
        {"Set": title},
        {
            "Utterances": field("utterances", ","),
            "Speakers": field("speakers", ","),
            **{each.title: each.cell(key) for key, each in MEASURES.items() if key in rows[0]},
        },
    )


def _differences(
    results: Results, scoring: Scoring, studied: Mapping[str, Sequence[Systems]]
) -> Iterator[Row]:
    def row(first: str, second: str, pairs: Sequence[tuple[Array, Array]]) -> Row:
        cv, test = scoring.cv.estimate(*pairs[0]), scoring.test.estimate(*pairs[1])
        return {"system": first, "baseline": second, **cv, **test}

    for name, both in studied.items():
        for each in both:
            pairs = [
                (each.outputs(each.ensemble, key), each.outputs(each.single, key))
                for key in ("cv", "test")
            ]
            suffix = ", fused" if each.fused else ""
            yield row(f"{name} ensemble{suffix}", f"{name} single{suffix}", pairs)
    if len(results.streams) > 1:
        for name, stream in results.streams.items():
            cv, test = stream.chosen.cv.mean(axis=0), stream.chosen.test.mean(axis=0)
            yield row("fused model", name, [(results.cv.outputs, cv), (results.test.outputs, test)])


def _comparisons(rows: Sequence[Row], scoring: Scoring) -> Table:
    return Table(
        "comparisons",
        f"Paired differences in {scoring.measure.title}: system minus baseline, on the same "
        "speakers." + scoring.r,
        rows,
        {"System": field("system"), "Baseline": field("baseline")},
        scoring.estimate_cells("+"),
    )


def _estimates(
    name: str, caption: str, cases: Mapping[str, Predictions], scoring: Scoring
) -> Table:
    """Tabulate the model's score in each case."""
    measure, rounds = scoring.measure, scoring.cv.decision.scale
    rows = [
        {
            "case": case,
            **ScoredSet.of("score", case, each, scoring.cv.seed).estimate(each.finished),
            "unrounded": each.score() if rounds else None,
        }
        for case, each in cases.items()
    ]
    numbers = {
        measure.title: measure.cell("score"),
        "95%": measure.interval_cell("score"),
        "Pearson": pearson_cell("score_pearson"),
        "Before rounding": measure.cell("unrounded"),
    }
    return Table(name, caption, rows, {"Case": field("case")}, numbers)


def _nested(nested: Predictions, results: Results, scoring: Scoring) -> Table:
    caption = (
        "Nested cross-validation. Each outer fold was predicted by a model whose whole search "
        "left it out, so this score is free of selection bias."
    )
    cases = {"all outer folds": nested}
    if results.settings.leave_corpus_out:
        caption = "Each corpus, scored by a model that was searched and fitted on the others."
        cases = nested.by_corpus()
    return replace(_estimates("nested", caption, cases, scoring), stressed=lambda row: True)


def _speaker_scaling(speakers: SpeakerResult, scoring: Scoring) -> list[Table]:
    cases = {
        "speakers from the manifest": scoring.test,
        "speakers found by clustering": speakers.clustered,
        "one utterance at a time": speakers.single,
    }
    caption = (
        "Test scores under speaker-wise scaling, by what is known of the speakers. One utterance "
        "at a time is answered by the globally scaled members. All other test scores are the "
        "first case."
    )
    tables = [_estimates("speaker_scaling", caption, cases, scoring)]
    if speakers.clustering:
        quality = Table(
            "clustering",
            "How well the clusters of test utterances match the manifest's speakers.",
            [{"measure": key, "value": value} for key, value in speakers.clustering.items()],
            {"Measure": lambda row: row["measure"].replace("_", " ")},
            {"Value": lambda row: number("value", ".3f")(row).removesuffix(".000")},
        )
        tables.append(quality)
    return tables
