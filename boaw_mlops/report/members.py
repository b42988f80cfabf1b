"""A section for each ensemble: how much its members differ, and what averaging them gains."""

from collections.abc import Iterator, Sequence

import numpy as np

from boaw_mlops.base.display import count_of
from boaw_mlops.report import member_plots as plots
from boaw_mlops.report.blocks import Chart, Row, Section, Table, field, number
from boaw_mlops.report.paper import EVERY_SUBSET, Systems, in_full, subset_rows
from boaw_mlops.report.scoring import MEASURES, Scoring
from boaw_mlops.training.results import EnsembleResult, StreamResult, Trial, best

_MOST_ENSEMBLE_SIZES, _FEW_SUBSETS = 13, 24
_SPEAKER_ACCURACY = "held_back_accuracy"


def members(both: Sequence[Systems]) -> Section:
    """`both` holds the stream's systems alone and, if there are other streams, fused."""
    alone = both[0]
    name, scoring = alone.stream, alone.scoring
    stream = alone.results.streams[name]
    tables, charts = [_headlines(both)], []
    if in_full(stream):
        charts += [_each_member(both), _ensemble_size(name, stream, scoring)]
    if len(stream.finalists) > 1:
        charts += [_every_size(both), *_subsets_by_size(name, stream, scoring)]
        charts += [_cv_against_test(alone)] if scoring.test.speakers else []
    else:
        charts += _searched_sizes(name, stream.trials)
    if scoring.test.speakers:
        tables += _correlations(both)
    if networks := _networks(stream.chosen):
        tables.append(_network_table(name, networks))
    settings, differ = alone.results.settings.streams[name], "differ only in their random seed"
    if settings.encoder == "summary":
        layers = stream.chosen.params.get("blocks", "of the front end")
        differ = f"are, for each of the layers {layers} in turn: {', '.join(settings.learners)}"
    elif settings.frontend.n_parts > 1:
        differ = "each have their own random seed, and take the encoder's layers in turn"
    text = f"The stream averages {count_of(len(stream.chosen.cv), 'member')}, which {differ}."
    text += " Its weight is 0, so it is no part of the model." * (not stream.weight)
    caveats, title = list(_caveats(both)), f"Members of {name}"
    return Section(title, text, tables, charts, caveats=caveats, file_caveat=scoring.caveat)


def _caveats(both: Sequence[Systems]) -> Iterator[str]:
    cv = both[0].scoring.cv.title
    yield (
        f"Single is the first member, average the mean of the members' scores, and maximal ({cv}) "
        f"the best by {cv}."
    )
    if len(both) > 1:
        yield f"Fused rows add the other streams, with weights searched anew by {cv}."
    if both[0].scoring.test.speakers:
        yield "The oracle is picked by its test score, so it is not a fair result."


def _headlines(both: Sequence[Systems]) -> Table:
    scoring, cv = both[0].scoring, both[0].scoring.cv.title
    caption = f"{scoring.measure.title} of single members and of their ensemble.{scoring.r}"
    if len(both[0].members) > 1:
        caption += f" Each row has its own best N by {cv}, which need not be the model's."

    def system(row: Row) -> str:
        name = str(row["system"]).replace("CV", cv)
        return f"{name}, oracle" if row["oracle"] else name

    return Table(
        f"paper_{both[0].stream}",
        caption,
        [row for systems in both for row in systems.headline_rows()],
        {"Streams": lambda row: "fused" if row["fused"] else row["stream"], "System": system},
        {
            "N": field("N"),
            "Member": field("member"),
            "Weight": field("weight", ".2f"),
            **scoring.score_cells(),
        },
        stressed=lambda row: row["system"] == "ensemble",
    )


def _each_member(both: Sequence[Systems]) -> Chart:
    return Chart(
        f"members_{both[0].stream}",
        "Each member's score at the chosen settings. Dotted lines are the members' mean, and "
        f"solid lines the ensemble.{both[0].scoring.hollow}",
        plots.each_member(both[0]),
        [each.row(system) for each in both for peers in each.members for system in peers],
    )


def _ensemble_size(name: str, stream: StreamResult, scoring: Scoring) -> Chart:
    sizes = np.unique(np.linspace(1, len(stream.chosen.cv), _MOST_ENSEMBLE_SIZES).round())
    most = EVERY_SUBSET if len(stream.finalists) > 1 else _FEW_SUBSETS
    rows = subset_rows(scoring, stream.chosen, sizes.astype(int).tolist(), most)
    caption = (
        f"Score against ensemble size: the mean over up to {most} subsets of the members, with 5th "
        "and 95th percentiles. Large subsets share most of their members, which narrows the band."
        + scoring.hollow
    )
    return Chart(f"ensemble_size_{name}", caption, plots.ensemble_size(rows, scoring), rows)


def _subsets_by_size(name: str, stream: StreamResult, scoring: Scoring) -> Iterator[Chart]:
    # With ten members these are the paper's 5, 7 and 9.
    sizes = sorted({len(stream.chosen.cv) * tenths // 10 for tenths in (5, 7, 9)} - {1})
    rows = [row for point in stream.finalists for row in subset_rows(scoring, point, sizes)]
    if rows:
        caption = "Ensembles of m members against N: mean, with 5th and 95th percentiles."
        png = plots.subsets_by_size(rows, scoring)
        yield Chart(f"subsets_by_size_{name}", caption, png, rows, wide=True)


def _every_size(both: Sequence[Systems]) -> Chart:
    rows = [
        {
            "set": scored.key,
            "fused": each.fused,
            **_spread(whole.point.params["N"], scores, getattr(whole, scored.key)),
        }
        for each in both
        for scored in each.scoring.sets
        for whole, scores in zip(each.ensembles, each.scores(scored.key).tolist(), strict=True)
    ]
    caption = "Score against N, each with its best C. Bars span the worst and the best seed."
    png = plots.score_by_size(rows, both[0].scoring)
    return Chart(f"score_by_size_{both[0].stream}", caption, png, rows, wide=True)


def _searched_sizes(name: str, trials: Sequence[Trial]) -> Iterator[Chart]:
    """Make do with the search's few seeds, since only one size has all members.

    The search's own figure shows these scores.
    """
    sizes = sorted({trial.params.get("N", 0) for trial in trials})
    if len(sizes) > 1:
        winners = [best([t for t in trials if t.params["N"] == size]) for size in sizes]
        rows = [
            {"set": "cv", "fused": False, **_spread(t.params["N"], t.member_scores, t.score)}
            for t in winners
        ]
        yield Chart(f"score_by_size_{name}", "", None, rows)


def _spread(size: object, scores: Sequence[float], ensemble: float) -> Row:
    spread = {"min": min(scores), "mean": np.mean(scores), "max": max(scores)}
    return {"N": size, "single": scores[0], **spread, "ensemble": ensemble}


def _correlations(both: Sequence[Systems]) -> Iterator[Table]:
    name, rows = both[0].stream, [each.correlations() for each in both]
    if any(row["raw"] is not None for row in rows):
        yield Table(
            f"correlations_{name}",
            f"Pearson's r between the {both[0].scoring.cv.title} and test scores of "
            f"{both[0].scores('cv').size} members.",
            rows,
            {"Streams": lambda row: "fused" if row["fused"] else name},
            {
                "All members": number("raw", ".3f"),
                "Effect of N removed": number("size_removed", ".3f"),
                "Means for each N": number("size_means", ".3f"),
            },
        )


def _cv_against_test(alone: Systems) -> Chart:
    caption = (
        f"Each member's {alone.scoring.cv.title} score against its test score. Darker points have "
        "a larger N. On the right, each N's mean is taken away."
    )
    return Chart(
        f"cv_against_test_{alone.stream}", caption, plots.cv_against_test(alone), wide=True
    )


def _networks(point: EnsembleResult) -> list[Row]:
    curves = [member.pooler.curves() for member in point.members]
    return [
        {
            "member": member,
            "epochs": len(each["train_loss"]),
            "train_loss": each["train_loss"][-1],
            _SPEAKER_ACCURACY: each.get(_SPEAKER_ACCURACY, [None])[-1],
        }
        for member, each in zip(point.numbers, curves, strict=True)
        if each.get("train_loss")
    ]


def _network_table(name: str, rows: Sequence[Row]) -> Table:
    return Table(
        f"networks_{name}",
        "The networks after their last epoch. Speaker accuracy is on utterances of the training "
        "speakers that were held back from the network.",
        rows,
        {"Member": field("member")},
        {
            "Epochs": field("epochs"),
            "Training loss": field("train_loss", ".3f"),
            "Speaker accuracy (%)": MEASURES["accuracy"].cell(_SPEAKER_ACCURACY),
        },
    )
