"""The dual problem that the C-SVC and the nu-SVR share, and the bias that goes with a solution."""

from dataclasses import dataclass

import numpy as np

from boaw_mlops.base.records import Array

_EITHER_SIDE = (1 - 1e-9, 1 + 1e-9)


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
        at_bound = (np.abs(duals) / (C * np.maximum(self.upper, -self.lower))).max() > 0.99
        return bool(at_bound or (self.nu and np.abs(duals).mean() > 0.99 * C * self.nu))

    def biases(self, values: Array) -> Array:
        """Give the bias of least loss for each row of (n, n_utterances) values without a bias."""
        widths = self.upper - self.lower
        # The hinge loss is least at a weighted quantile. For small C that is a wide interval.
        # LIBSVM aims at its middle too, but rounding in unequal bounds often sends it to one end,
        # where one class wins every duel. A tube lies between two such quantiles.
        shares = [self.upper.sum() / widths.sum()]
        if self.nu is not None:
            shares = [self.nu / 2, 1 - self.nu / 2]
        residuals = self.targets - values
        order, rows = residuals.argsort(axis=1), np.arange(len(residuals))
        below = widths[order].cumsum(axis=1) / widths.sum()
        ends = [(below > share * flat).argmax(axis=1) for share in shares for flat in _EITHER_SIDE]
        return np.asarray(np.mean([residuals[rows, order[rows, end]] for end in ends], axis=0))
