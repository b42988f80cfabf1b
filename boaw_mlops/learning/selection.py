"""How held-out outputs decide between settings, and between fusion weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb
from typing import Literal

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.learning.averaging import fuse
from boaw_mlops.learning.tasks import Classification, Task

Rule = Literal["steady", "best"]
"""``best`` takes the highest score, as the papers do. ``steady`` is harder to fool by luck."""

_LEAST_POSTERIOR = 1e-9
_MOST_CANDIDATES = 70
_LEVEL = 0.03
"""In UAR or Spearman's correlation: about what other test speakers would change."""


@dataclass(frozen=True)
class Criterion:
    """Rates held-out outputs by their *merit*. The search chooses the highest."""

    task: Task
    targets: Array
    groups: Sequence[str] | Array
    """The group of each row. Standard errors take only different groups to be independent."""
    rule: Rule

    def merit(self, outputs: Array) -> float:
        """Give the score or, for steady classification, the class-balanced log-likelihood.

        UAR jumps whenever one answer flips, so among many similar settings it picks a lucky one.
        """
        if self.rule == "best":
            return self.task.score(self.targets, outputs)
        return float(self._credits(outputs).sum())

    def fusion_merits(self, streams: Sequence[Array], weights: Sequence[Sequence[float]]) -> Array:
        """Rate sets of weights. If steady, by their gain over `even_weights` less a margin.

        Those thus have merit 0, and other weights win only if the groups agree on them.
        """
        fused = (fuse(streams, each) for each in weights)
        if self.rule == "best":
            return np.array([self.merit(outputs) for outputs in fused])
        baseline = self._credits(fuse(streams, self.even_weights(streams)))
        return np.array([self._safe_gain(self._credits(outputs) - baseline) for outputs in fused])

    def even_weights(self, streams: Sequence[Array]) -> tuple[float, ...]:
        """Share the weight among the streams whose scores are level with the best."""
        scores = [self.task.score(self.targets, outputs) for outputs in streams]
        level = [score >= max(scores) - _LEVEL for score in scores]
        return tuple(round(each / sum(level), 6) for each in level)

    def sure_lead(self, first: Array, second: Array) -> float:
        """Give the first outputs' lead in the score, less two standard errors."""
        ahead, behind = (self.task.credits(self.targets, outputs) for outputs in (first, second))
        return self._safe_gain(ahead - behind, errors=2)

    def best_stream(self, streams: Sequence[Array]) -> int:
        return int(np.argmax(np.round([self.merit(outputs) for outputs in streams], 12)))

    @cached_property
    def _shares(self) -> Array:
        return self.task.shares(self.targets)

    @cached_property
    def _owners(self) -> Array:
        return np.unique(self.groups, return_inverse=True)[1]

    def _credits(self, outputs: Array) -> Array:
        if not isinstance(self.task, Classification):
            return self.task.credits(self.targets, outputs)
        likelihoods = outputs[np.arange(len(outputs)), self.targets]
        return np.asarray(self._shares * np.log(likelihoods + _LEAST_POSTERIOR))

    def _safe_gain(self, gains: Array, errors: float = 0.5) -> float:
        """Give the total less some standard errors, from how the groups' parts of it differ."""
        residuals = np.bincount(self._owners, gains - gains.sum() * self._shares)
        n = len(residuals)
        return float(gains.sum() - errors * np.sqrt(residuals @ residuals * n / max(n - 1, 1)))


def candidate_weights(n_streams: int) -> list[tuple[float, ...]]:
    """List weights that sum to one, the most even first, since ties go to the first.

    The step is 0.05 for two streams and 0.1 for more, or coarser if that gives too many.

    >>> candidate_weights(2)[:3], len(candidate_weights(2))
    ([(0.5, 0.5), (0.45, 0.55), (0.55, 0.45)], 21)
    """
    steps = 20 if n_streams == 2 else 10
    while steps > 1 and comb(steps + n_streams - 1, steps) > _MOST_CANDIDATES:
        steps -= 1
    slots = steps + n_streams - 1
    candidates = {(round(1 / n_streams, 6),) * n_streams} | {
        tuple(round(int(gap - 1) / steps, 6) for gap in np.diff([-1, *bars, slots]))
        for bars in combinations(range(slots), n_streams - 1)
    }
    return sorted(candidates, key=lambda weights: (round(float(np.std(weights)), 9), weights))
