"""How well raters agree, and how one of them and a model each score against the others."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from boaw_mlops.base.display import MEASURES
from boaw_mlops.base.records import Array, Record
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.corpus.votes import consensus
from boaw_mlops.learning.intervals import Interval, difference_interval
from boaw_mlops.learning.tasks import Classification, Task


class Agreement(Record):
    alpha: float | None
    """Krippendorff's: nominal for classes, and interval for numbers. None if no vote differs."""
    rater: float
    """The score of each vote against the consensus of the other votes for its utterance."""
    model: float
    """The score of the model's answers against those very consensuses."""
    rater_pearson: float | None = None
    model_pearson: float | None = None
    lead: Interval | None
    """The interval of the model's score less the rater's."""
    votes: int
    """How many were scored."""

    @classmethod
    def of(
        cls, task: Task, scored: Sequence[Utterance], outputs: Array, rated: Sequence[Utterance]
    ) -> Self | None:
        """Take the finished `outputs` for the `scored` utterances, and alpha from all `rated`."""
        rows, votes, others = [], [], []
        for row, utterance in enumerate(scored):
            own = _votes(utterance)
            for turn, vote in enumerate(own if own[1:] else ()):
                rows.append(row)
                votes.append(vote)
                others.append(consensus([*own[:turn], *own[turn + 1 :]], task.kind, utterance))
        if not rows:
            return None
        outputs = outputs[rows]
        if isinstance(task, Classification):  # Some classes may have votes, but no consensus.
            known = len(task.classes)
            task = Classification(classes=(*task.classes, *sorted({*votes} - {*task.classes})))
            outputs = np.pad(outputs, ((0, 0), (0, len(task.classes) - known)))
        targets, of_raters = task.targets(others), _as_outputs(task, votes)
        rater, model = (task.measures(targets, each) for each in (of_raters, outputs))
        speakers = [scored[row].speaker for row in rows]
        paired = task, targets, outputs, of_raters, speakers
        return cls(
            alpha=alpha(list(map(_votes, rated)), task),
            rater=rater[task.metric],
            model=model[task.metric],
            rater_pearson=rater.get("pearson"),
            model_pearson=model.get("pearson"),
            lead=difference_interval(*paired) if all(speakers) else None,
            votes=len(rows),
        )


def alpha(votes: Sequence[Sequence[str]], task: Task) -> float | None:
    """Give Krippendorff's alpha from each utterance's votes, of which there may be any number.

    It is 1 less the variance within utterances over that of all votes, with classes one-hot.

    >>> round(alpha([["a", "a"], ["b", "b"], ["a", "b"], ["c"]], Classification.of("abc")), 3)
    0.444
    """
    paired = [own for own in votes if own[1:]]
    every, sizes = [vote for own in paired for vote in own], np.array(list(map(len, paired)))
    values = _as_outputs(task if task.kind == "regression" else Classification.of(every), every)
    if not np.ptp(values, axis=0).any():
        return None
    within = [
        len(own) * own.var(axis=0, ddof=1).sum() for own in np.split(values, sizes.cumsum()[:-1])
    ]
    return float(1 - sum(within) / (len(values) * values.var(axis=0, ddof=1).sum()))


def _votes(utterance: Utterance) -> Sequence[str]:
    return utterance.votes.get("", ())


def _as_outputs(task: Task, labels: Sequence[str]) -> Array:
    targets = task.targets(labels)
    return targets[:, None] if task.kind == "regression" else np.eye(task.n_outputs)[targets]


def describe_agreement(metric: str, found: Agreement, where: str) -> str:
    measure = MEASURES[metric]

    def shown(score: float, pearson: float | None) -> str:
        return measure.show(score) + ("" if pearson is None else f" (Pearson {pearson:.3f})")

    if found.alpha in (None, 1):
        return "All votes for an utterance agree."
    return (
        f"The raters have a Krippendorff's alpha of {found.alpha:.3f}. "
        f"{where}, against the consensus of the other raters, one rater has a "
        f"{measure.title} of {shown(found.rater, found.rater_pearson)}, and the model "
        f"{shown(found.model, found.model_pearson)}."
    )
