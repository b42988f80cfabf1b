"""The dual problem that the C-SVC and the nu-SVR share, and the bias that goes with a solution."""

from dataclasses import dataclass

import numpy as np

from boaw_mlops.base.records import Array


@dataclass(frozen=True)
class Dual:
    """Maximise ``targets @ duals - |weights|² / 2``, where ``weights = duals @ vectors``.

    The duals sum to 0 and lie between ``C * lower`` and ``C * upper``. All arrays are float64
    (n_utterances,).
    """

    targets: Array
    lower: Array
    upper: Array
    nu: float | None = None
    """For regression: the mean absolute dual is at most ``C * nu``."""

    def limits(self, duals: Array, C: float) -> bool:
        """Say whether C holds these optimal duals back. If not, they serve every larger C."""
        shares = np.abs(duals) / (C * np.maximum(self.upper, -self.lower))
        return bool(shares.max() > 0.99 or (self.nu and shares.mean() > 0.99 * self.nu))

    def biases(self, values: Array) -> Array:
        """Give the bias of least loss for each row of (n, n_utterances) values without a bias."""
        residuals = self.targets - values
        if self.nu is not None:
            shares = [self.nu / 2, 1 - self.nu / 2]
            edges = np.quantile(residuals, shares, axis=1, method="averaged_inverted_cdf")
            return np.asarray(edges.mean(axis=0))
        # The hinge loss is least at a weighted quantile. For small C that is a wide interval.
        # LIBSVM aims at its middle too, but rounding in unequal bounds often sends it to one end,
        # where one class wins every duel.
        order = residuals.argsort(axis=1)
        slopes = (self.upper - self.lower)[order].cumsum(axis=1) / self.upper.sum() - 1
        rows = np.arange(len(residuals))
        first, last = (order[rows, (slopes > flat).argmax(axis=1)] for flat in (-1e-9, 1e-9))
        return np.asarray((residuals[rows, first] + residuals[rows, last]) / 2)
