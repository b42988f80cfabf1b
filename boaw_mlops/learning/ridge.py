"""Ridge regression, the least-squares form of the SVM, for a whole list of C, ascending."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from boaw_mlops.base.records import Array
from boaw_mlops.learning.linear import Ridge

_STIFFEST = 1e6
"""Bounds the condition number of the equations that are solved in single precision."""


def fit_ridge(
    vectors: Array, goals: Array, shares: Array, complexities: Sequence[float]
) -> list[Ridge]:
    """Fit (n_utterances, n_columns) goals with the penalty 1 / C. `shares` weigh the rows.

    All C share one Gram matrix, which scikit-learn would work out again for each.
    """
    # Single precision is four times as fast, and will do unless the penalty is tiny.
    gentle = complexities[-1] * len(shares) * (shares @ np.vecdot(vectors, vectors)) < _STIFFEST
    kind = np.float32 if gentle else np.float64
    centre, level = shares.astype(kind) @ vectors, shares @ goals
    roots = np.sqrt(len(shares) * shares)[:, None].astype(kind)
    x, y = roots * (vectors - centre), (roots * (goals - level)).astype(kind)
    wide = len(x) < x.shape[1]
    gram, right = (x @ x.T, y) if wide else (x.T @ x, x.T @ y)
    least = 1e-12 * np.trace(gram)  # Rounding would outweigh a smaller penalty.
    machines = []
    for C in complexities:
        penalised = gram.copy().T  # In the order that LAPACK can overwrite.
        penalised[np.diag_indices(len(gram))] += max(1 / C, least)
        factor = cho_factor(penalised, lower=True, overwrite_a=True, check_finite=False)
        solution = cho_solve(factor, right, check_finite=False)
        weights = x.T @ solution if wide else solution
        machines.append(Ridge(weights=weights.astype(np.float32), bias=level - centre @ weights))
    return machines
