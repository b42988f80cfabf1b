"""Ridge regression, the least-squares form of the SVM, for a whole list of C."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve

from boaw_mlops.base.records import Array
from boaw_mlops.learning.linear import Ridge


def fit_ridge(
    vectors: Array, goals: Array, shares: Array, complexities: Sequence[float]
) -> list[Ridge]:
    """Fit (n_utterances, n_columns) goals with the penalty 1 / C. `shares` weigh the rows.

    All C share one Gram matrix, which scikit-learn would work out again for each.
    """
    centre, level = shares @ vectors, shares @ goals
    roots = np.sqrt(len(shares) * shares)[:, None]
    x, y = roots * (vectors - centre), roots * (goals - level)
    wide = len(x) < x.shape[1]
    gram, right = (x @ x.T, y) if wide else (x.T @ x, x.T @ y)
    least = 1e-12 * np.trace(gram)  # Rounding would outweigh a smaller penalty.
    machines = []
    for C in complexities:
        factor = np.linalg.cholesky(gram + max(1 / C, least) * np.eye(len(gram)))
        solution = cho_solve((factor.T, False), right, check_finite=False)
        weights = x.T @ solution if wide else solution
        machines.append(Ridge(weights=weights.astype(np.float32), bias=level - centre @ weights))
    return machines
