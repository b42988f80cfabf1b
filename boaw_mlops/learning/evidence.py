"""Whether one system's lead over another on the same utterances is more than chance.

Two paired tests must agree. One treats speakers as the independent units, since a system may
simply suit a voice. It is fooled where a few speakers happen to show the same small lead, so the
other asks whether enough utterances make up that lead.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import stdtr

from boaw_mlops.base.records import Array, Record
from boaw_mlops.learning.intervals import resampled_scores
from boaw_mlops.learning.tasks import Task

LEVEL = 0.05
MOST_GROUPS = 200
"""More speakers are left out in groups, which bounds the cost."""
TIE = 1e-9
"""Equal scores can differ by rounding, when the same recalls are summed in another order."""


class Evidence(Record):
    speakers: int
    p_value: float | None
    """The larger of the two below. None with one speaker, who says nothing of other voices.

    The rows that name no speaker count as one speaker's, since they may be.
    """
    p_speakers: float | None
    p_utterances: float
    level: float = LEVEL

    @classmethod
    def of(
        cls,
        task: Task,
        targets: Array,
        first: Array,
        second: Array,
        speakers: Sequence[str],
        *,
        either_way: bool = False,
        level: float = LEVEL,
    ) -> Self:
        """Test whether the (n_utterances, n_outputs) outputs `first` score above `second`.

        With `either_way`, a lead of either system counts, so the tests are two-sided.
        """
        sides = 2 if either_way else 1
        if either_way and task.score(targets, first) < task.score(targets, second):
            first, second = second, first
        names, owners = np.unique(speakers, return_inverse=True)
        gains = task.credits(targets, first) - task.credits(targets, second)
        by_utterance = sides * _p_utterances(gains)
        by_speaker = None
        if len(names) > 1:
            by_speaker = sides * _p_speakers(task, targets, first, second, owners % MOST_GROUPS)
        return cls(
            speakers=len(names),
            p_value=None if by_speaker is None else max(by_speaker, by_utterance),
            p_speakers=by_speaker,
            p_utterances=by_utterance,
            level=level,
        )

    @property
    def suffices(self) -> bool:
        return self.p_value is not None and self.p_value <= self.level


def _p_speakers(task: Task, targets: Array, first: Array, second: Array, owners: Array) -> float:
    """A t-test whose standard error comes from leaving out each speaker in turn: the jackknife.

    For UAR and speakers who have equal counts of every class, it is the paired t-test of their
    scores. Unlike that, it needs no speaker to have a score of their own.
    """
    n = owners.max() + 1
    draws = 1 - np.eye(n + 1, n, -1)  # Everyone, then all but one.
    ahead, behind = (resampled_scores(task, targets, x, owners, draws) for x in (first, second))
    leads = ahead - behind
    error = np.sqrt((n - 1) / n * np.sum((leads[1:] - leads[0]) ** 2))
    # Speakers of unequal weight count as fewer: Kish's effective sample size.
    shares = np.bincount(owners, task.shares(targets))
    return _upper_tail(leads[0], error, 1 / float(shares @ shares) - 1)


def _p_utterances(gains: Array) -> float:
    """Approximate the test that swaps the two answers to each utterance; for UAR, McNemar's."""
    return _upper_tail(gains.sum(), np.sqrt(gains @ gains), int(np.count_nonzero(gains)) - 1)


def _upper_tail(lead: float, error: float, degrees: float) -> float:
    if abs(lead) < TIE or degrees <= 0:
        return 0.5
    return float(stdtr(degrees, -lead / max(error, TIE)))
