"""How held-out outputs decide between settings, and between fusion weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.learning.fusion import fuse
from boaw_mlops.learning.tasks import Classification, Task

Rule = Literal["steady", "best"]
"""``best`` takes the highest score, as the papers do. ``steady`` is harder to fool by luck."""

_LEAST_POSTERIOR = 1e-9


@dataclass(frozen=True)
class Criterion:
    """Gives outputs for some held-out utterances a merit. The highest is chosen."""

    task: Task
    targets: Array
    groups: Sequence[str] | Array
    """What is independent evidence, such as the utterances' speakers."""
    rule: Rule

    def merit(self, outputs: Array) -> float:
        """Give the score or, for steady classification, the class-balanced log-likelihood.

        UAR jumps whenever one answer flips, so among many similar settings it picks a lucky one.
        """
        if self.rule == "best":
            return self.task.score(self.targets, outputs)
        return float(self._credits(outputs).sum())

    def fusion_merits(self, streams: Sequence[Array], weights: Sequence[Sequence[float]]) -> Array:
        """Criterion sets of weights. If steady, by their gain over the best stream less a margin.

        That stream alone thus has merit 0, and a fusion wins only if the groups agree on it.
        """
        fused = (fuse(streams, each) for each in weights)
        if self.rule == "best":
            return np.array([self.merit(outputs) for outputs in fused])
        baseline = self._credits(streams[self.best_stream(streams)])
        return np.array([self._safe_gain(self._credits(outputs) - baseline) for outputs in fused])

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
        surprises = np.bincount(self._owners, gains - gains.sum() * self._shares)
        n = len(surprises)
        return float(gains.sum() - errors * np.sqrt(surprises @ surprises * n / max(n - 1, 1)))
