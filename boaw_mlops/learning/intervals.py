"""95% intervals from resampling speakers, since one speaker's utterances are not independent.

Speakers are drawn with replacement, each with all their utterances. The intervals describe a
fixed system on new speakers. They leave out what retraining or a new search would change.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from boaw_mlops.base.records import Array
from boaw_mlops.learning.detection import worst_if_declined
from boaw_mlops.learning.tasks import Classification, Task

MIN_SPEAKERS = 6
"""Five speakers all fall on one side of the truth 1 time in 16, and resampling cannot reach
beyond them, so no such interval could be right 95% of the time."""

N_RESAMPLES = 2000


class Interval(NamedTuple):
    low: float
    high: float


def interval_ends(name: str, interval: Interval | None) -> dict[str, float]:
    return {f"{name}_low": interval.low, f"{name}_high": interval.high} if interval else {}


@dataclass(frozen=True)
class Resampling:
    """Intervals of any systems on one set. Each is resampled once, however often it is compared."""

    task: Task
    targets: Array
    speakers: Sequence[str]
    seed: int = 0
    _known: dict[bytes, Array] = field(default_factory=dict)

    def score(self, outputs: Array) -> Interval | None:
        interval = _interval(partial(self._scores, outputs), self.speakers, self.seed)
        if isinstance(self.task, Classification) and interval == (1, 1):
            return share_interval(1, len(set(self.speakers)))
        return interval

    def difference(self, first: Array, second: Array) -> Interval | None:
        def leads(*drawn: Array) -> Array:
            return np.asarray(self._scores(first, *drawn) - self._scores(second, *drawn))

        return _interval(leads, self.speakers, self.seed)

    def _scores(self, outputs: Array, *drawn: Array) -> Array:
        if (key := outputs.tobytes()) not in self._known:
            self._known[key] = resampled_scores(self.task, self.targets, outputs, *drawn)
        return self._known[key]


def score_interval(
    task: Task, targets: Array, outputs: Array, speakers: Sequence[str], *, seed: int = 0
) -> Interval | None:
    """Give the interval of ``task.score(targets, outputs)``, or None with too few speakers."""
    return Resampling(task, targets, speakers, seed).score(outputs)


def difference_interval(
    task: Task,
    targets: Array,
    first: Array,
    second: Array,
    speakers: Sequence[str],
    *,
    seed: int = 0,
) -> Interval | None:
    """Give the interval of `first`'s score minus `second`'s, both scored on the same draws."""
    return Resampling(task, targets, speakers, seed).difference(first, second)


def auc_interval(
    present: Array, posteriors: Array, speakers: Sequence[str], *, seed: int = 0
) -> Interval | None:
    rank = _ranker(worst_if_declined(present, posteriors))

    def aucs(owners: Array, draws: Array) -> Array:
        scores = []
        for repeats in _in_batches(owners, draws):
            pairs = repeats[present].sum(axis=0) * repeats[~present].sum(axis=0)
            leads = (repeats * rank(repeats))[present].sum(axis=0)
            scores.append(0.5 + leads[pairs > 0] / (2 * pairs[pairs > 0]))
        return np.concatenate(scores)

    return _interval(aucs, speakers, seed)


def share_interval(share: float, n_speakers: int) -> Interval:
    """Give Wilson's interval, which unlike resampling has a width when no answer was wrong.

    It takes each speaker as one observation, so it errs on the wide side if they have several.
    """
    spread = ndtri(0.975) ** 2 / n_speakers
    reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    ends = (share + spread / 2 + np.array([-reach, reach])) / (1 + spread)
    return Interval(*ends.clip(0, 1).tolist())


def resampled_scores(
    task: Task, targets: Array, outputs: Array, owners: Array, draws: Array
) -> Array:
    """Score each resample, as `task.score` would with the utterances really repeated.

    Parameters
    ----------
    owners : (n_utterances,) the index of each utterance's speaker
    draws : (n_resamples, n_speakers) how often each speaker was drawn
    """
    score = _uars if isinstance(task, Classification) else _spearmans
    return score(targets, task.predicted(outputs), owners, draws)


def _interval(score: Callable[..., Array], speakers: Sequence[str], seed: int) -> Interval | None:
    """Give the interval of ``score(owners, draws)``, whose arguments are as above."""
    names, owners = np.unique(speakers, return_inverse=True)
    if (n := len(names)) < MIN_SPEAKERS:
        return None
    draws = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), N_RESAMPLES)
    scores = score(owners, draws.astype(np.float64))
    # Plain percentiles are too narrow for few speakers. They are widened by the factor that
    # separates a t-interval from a normal one: the expanded percentile interval.
    tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
    return Interval(*np.quantile(scores, [tail, 1 - tail]).tolist())


def _uars(true: Array, predicted: Array, owners: Array, draws: Array) -> Array:
    tallies = np.zeros((2, draws.shape[1], true.max() + 1))
    np.add.at(tallies[0], (owners, true), true == predicted)
    np.add.at(tallies[1], (owners, true), 1)
    hits, sizes = draws @ tallies
    return np.asarray((hits / np.maximum(sizes, 1)).sum(axis=1) / np.count_nonzero(sizes, axis=1))


def _spearmans(true: Array, predicted: Array, owners: Array, draws: Array) -> Array:
    rankers = _ranker(true), _ranker(predicted)
    scores = []
    for repeats in _in_batches(owners, draws):
        x, y = (rank(repeats) for rank in rankers)
        xy, xx, yy = (np.einsum("ub,ub,ub->b", repeats, *pair) for pair in ((x, y), (x, x), (y, y)))
        scores.append(np.divide(xy, np.sqrt(xx * yy), out=np.zeros_like(xy), where=xx * yy > 0))
    return np.concatenate(scores)


def _in_batches(owners: Array, draws: Array) -> Iterator[Array]:
    """Give how often each utterance is repeated, as (n_utterances, n_resamples)."""
    return (draws[start : start + 50].T[owners] for start in range(0, len(draws), 50))


def _ranker(values: Array) -> Callable[[Array], Array]:
    """Sort the values once, so that any resample's ranks follow by counting."""
    rows = np.argsort(values)
    below, up_to = values[rows].searchsorted(values), values[rows].searchsorted(values, "right")

    def centred_ranks(repeats: Array) -> Array:
        """Give twice the tie-averaged ranks less their mean, for (n_utterances, n_resamples)."""
        counted = np.zeros((len(repeats) + 1, repeats.shape[1]))
        np.cumsum(repeats[rows], axis=0, out=counted[1:])
        return np.asarray(counted[below] + counted[up_to] - counted[-1])

    return centred_ranks
