"""The model's predictions by class, confidence, speaker and corpus, as rows of data."""

from collections.abc import Iterator, Sequence

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.learning.scorecard import Confusion, measures_by
from boaw_mlops.learning.tasks import Classification, declined
from boaw_mlops.report.blocks import Row
from boaw_mlops.report.scoring import ScoredSet

_BINS = 10


def confusions(scored: ScoredSet) -> Array:
    """Count the units that were answered."""
    assert isinstance(scored.task, Classification)
    return np.array(Confusion.of(scored.task, scored.targets, scored.finished_units).counts)


def class_rows(sets: Sequence[ScoredSet], classes: Sequence[str]) -> list[Row]:
    rows: list[dict[str, object]] = [
        {"number": position, "class": name} for position, name in enumerate(classes, 1)
    ]
    for scored in sets:
        counts, sizes = confusions(scored), np.bincount(scored.targets, minlength=len(classes))
        tallies = zip(rows, counts.diagonal(), sizes, counts.sum(axis=0), strict=True)
        for row, hits, true, predicted in tallies:
            row[f"{scored.key}_utterances"] = true
            row[f"{scored.key}_recall"] = hits / true if true else None
            row[f"{scored.key}_precision"] = hits / predicted if predicted else None
            row[f"{scored.key}_f1"] = 2 * hits / (true + predicted) if true else None
    return list(rows)


def reliability_rows(scored: ScoredSet) -> list[Row]:
    """Bin utterances by their top posterior. Classes weigh the same, as in the calibration."""
    answered = ~declined(scored.of_labelled())
    targets, posteriors = scored.targets[answered], scored.of_labelled()[answered]
    confidence, right = posteriors.max(axis=1), posteriors.argmax(axis=1) == targets
    weights = 1 / np.bincount(targets)[targets]
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return [
        {
            "set": scored.key,
            "utterances": inside.sum(),
            "share": weights[inside].sum() / weights.sum(),
            "confidence": np.average(confidence[inside], weights=weights[inside]),
            "accuracy": np.average(right[inside], weights=weights[inside]),
        }
        for inside in (bins == position for position in np.unique(bins))
    ]


def calibration_error(bins: Sequence[Row]) -> float:
    """Give the expected calibration error of one set's `reliability_rows`."""
    return float(sum(row["share"] * abs(row["confidence"] - row["accuracy"]) for row in bins))


def speaker_rows(sets: Sequence[ScoredSet]) -> list[Row]:
    groups = [group for scored in sets for group in _groups(scored, scored.speakers) if group[0]]
    return [
        {"number": position, "speaker": speaker, **row}
        for position, (speaker, row) in enumerate(groups, 1)
    ]


def corpus_rows(sets: Sequence[ScoredSet]) -> list[Row]:
    """Give nothing for a job on one corpus."""
    return [
        {"corpus": name, **row}
        for scored in sets
        for name, row in _groups(scored, [scored.utterances[i].corpus for i in scored.labelled])
        if name
    ]


def _groups(scored: ScoredSet, values: Sequence[str]) -> Iterator[tuple[str, Row]]:
    for value, rows, measures in measures_by(
        values, scored.task, scored.targets, scored.finished_units
    ):
        sizes = {"utterances": len(rows), "labels": len(np.unique(scored.targets[rows]))}
        yield value, {"set": scored.key, **sizes, **measures}
