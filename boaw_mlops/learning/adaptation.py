"""How a speaker shifts a model's outputs, and what a few of their utterances tell of that shift.

An utterance's *point* is its centred log posteriors, or its value. It is modelled as the mean of
its class, plus its speaker's offset, plus Gaussian noise. For a number, the classes are the
thirds of its scale.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.learning.calibration import softmax

UNKNOWN = -1
"""The class of an utterance that has no label."""
_STEPS, _MOST_PAIRED = 20, 8
_MOSTLY = 0.95
"""A speaker with few classes shows those this often, and any class otherwise."""


class SpeakerShifts(Record):
    means: Array
    """(n_classes, n_outputs)"""
    precision: Array
    """(n_outputs, n_outputs), of the noise."""
    inertia: float
    """An offset is shrunk as if there were this many more utterances that show none."""

    @classmethod
    def fit(cls, outputs: Array, targets: Array, speakers: Sequence[str]) -> Self:
        """Learn from held-out outputs."""
        points, width = _points(outputs), outputs.shape[1]
        classes, means = _class_means(points, targets) if width > 1 else _thirds(points, targets)
        residuals = points - means[classes]
        _, owners, sizes = np.unique(speakers, return_inverse=True, return_counts=True)
        offsets = np.column_stack([np.bincount(owners, x) / sizes for x in residuals.T])
        noise = residuals - offsets[owners]
        total = residuals.T @ residuals / len(points) + (1e-3 * points.var() + 1e-12) * np.eye(
            width
        )
        # The total stands in where speakers have too few utterances to show the noise.
        within = (noise.T @ noise + width * total) / (len(points) - len(sizes) + width)
        inertia = np.trace(within) / max(np.trace(total - within), np.trace(within) / 10)
        return cls(means=means, precision=np.linalg.inv(within), inertia=max(inertia, 1))

    def offset(self, outputs: Array, classes: Array) -> Array:
        """Estimate one speaker's offset. Classes that are `UNKNOWN` are estimated along with it."""
        points, n_classes = _points(outputs), len(self.means)
        given, known = np.eye(n_classes)[classes], (classes != UNKNOWN)[:, None]
        offset, shares = np.zeros(points.shape[1]), np.ones(n_classes)
        for _ in range(_STEPS):
            guessed = softmax(self._fits(points - offset) + np.log(shares))
            chances = np.where(known, given, guessed)
            offset, shares = self._offset(points, chances), chances.sum(axis=0) + 1
        return offset

    def adapted(self, posteriors: Array, offset: Array) -> Array:
        """Remove an offset, and average with the Gaussian model, which is about as accurate."""
        points = _points(posteriors) - offset
        return softmax((points + self._fits(points)) / 2)

    def shows_all_classes(self, outputs: Array) -> bool:
        """Whether an even mix explains a speaker's outputs better than one class or two."""
        points, n_classes = _points(outputs), len(self.means)

        def likelihood(*shown: int) -> float:
            own = np.bincount(shown, minlength=n_classes) / len(shown)
            return self._likelihood(points, _MOSTLY * own + (1 - _MOSTLY) / n_classes)

        singles = [likelihood(each) for each in range(n_classes)]
        pairs = combinations(np.argsort(singles)[-_MOST_PAIRED:], 2)
        # Among many pairs one fits by luck, and a speaker's own style mimics a missing class.
        handicap = 1 + len(points) / 10
        rivals = [*singles, *(likelihood(*pair) - handicap for pair in pairs)]
        return likelihood(*range(n_classes)) > max(rivals)

    def _likelihood(self, points: Array, shares: Array) -> float:
        """Give the log-likelihood of these shares of the classes, with their likeliest offset."""
        offset = points.mean(axis=0) - shares @ self.means
        for _ in range(_STEPS):
            offset = self._offset(points, softmax(self._fits(points - offset) + np.log(shares)))
        fits = np.logaddexp.reduce(self._fits(points - offset) + np.log(shares), axis=1)
        return float(fits.sum() - self.inertia / 2 * offset @ self.precision @ offset)

    def _offset(self, points: Array, chances: Array) -> Array:
        return np.asarray((points - chances @ self.means).sum(0) / (len(points) + self.inertia))

    def _fits(self, points: Array) -> Array:
        """Give (n_utterances, n_classes) log-likelihoods, up to a constant."""
        gaps = points[:, None] - self.means
        return np.asarray(-np.vecdot(gaps @ self.precision, gaps) / 2)


def _points(outputs: Array) -> Array:
    if outputs.shape[1] == 1:
        return outputs
    logs = np.log(outputs + 1e-9)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def _class_means(points: Array, targets: Array) -> tuple[Array, Array]:
    """Each class also gets one typical point, because a dev split may lack the class."""
    n = points.shape[1]
    members, lead = np.eye(n)[targets], points[np.arange(len(points)), targets].mean()
    typical = lead * (n * np.eye(n) - 1) / (n - 1)
    return targets, (members.T @ points + typical) / (members.sum(axis=0) + 1)[:, None]


def _thirds(points: Array, targets: Array) -> tuple[Array, Array]:
    ordered = np.sort(targets)
    middle_ranks = (ordered.searchsorted(targets) + ordered.searchsorted(targets, "right")) / 2
    _, classes = np.unique((3 * middle_ranks) // len(targets), return_inverse=True)
    return classes, (np.bincount(classes, points[:, 0]) / np.bincount(classes))[:, None]
