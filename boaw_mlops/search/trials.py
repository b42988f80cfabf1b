"""What a search leaves behind."""

from collections.abc import Callable

from boaw_mlops.encoders.base import Value
from boaw_mlops.records import Record


class Trial(Record):
    params: dict[str, Value]
    score: float
    """Of the ensemble, on the pooled held-out predictions."""
    member_scores: tuple[float, ...] = ()
    fold_scores: tuple[float, ...] = ()


TrialLog = Callable[[str, str, Trial], str]
"""Records a trial, given its study's name and what was searched, and returns the record's ID."""
