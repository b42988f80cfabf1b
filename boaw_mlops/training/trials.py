"""What a search leaves behind."""

from collections.abc import Callable, Sequence

from boaw_mlops.base.records import Record
from boaw_mlops.poolers.base import Value


class Trial(Record):
    params: dict[str, Value]
    score: float
    """Of the ensemble, on the pooled held-out predictions."""
    merit: float
    """What the search maximises: see `Criterion`."""
    member_scores: tuple[float, ...] = ()
    fold_scores: tuple[float, ...] = ()


def best(trials: Sequence[Trial]) -> Trial:
    """Give the first of the best, taking merits that differ by rounding error as tied."""
    return max(trials, key=lambda trial: round(trial.merit, 12))


TrialLog = Callable[[str, str, Trial], str]
"""Records a trial, given its study's name and what was searched, and returns the record's ID."""
