"""Linear SVMs, and ridge regression as their least-squares form, for a whole list of C.

The SVMs solve the same problems as LIBSVM. Coordinate descent goes from one C to the next. It
crawls where C is large and the features are too few to fit the targets, so the interior-point
method takes over once descent has used part of the time that it would need.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from boaw_mlops.base.records import Array
from boaw_mlops.learning.linear import Ridge, Svm
from boaw_mlops.learning.solvers.descent import Descent
from boaw_mlops.learning.solvers.dual import Dual
from boaw_mlops.learning.solvers.interior import Interior, step_cost

NU = 0.5
MAX_GRAM_ROWS = 1500
_STIFFEST = 1e6
"""Bounds the condition number of the equations that are solved in single precision."""


def fit_svc(
    vectors: Array, targets: Array, complexities: Sequence[float], weights: Array | float = 1.0
) -> list[Svm]:
    """Fit a one-against-one C-SVC with upsampled classes for each C, ascending.

    `vectors` are standardised float32, and `targets` hold every class from 0 upwards.
    """
    sizes, weights = np.bincount(targets), np.broadcast_to(weights, targets.shape)
    totals = np.bincount(targets, weights)
    # Wider bounds reproduce upsampling without repeating any vector.
    widths = weights * (totals.max() / totals)[targets]
    blocks = [vectors[targets == label] for label in range(len(sizes))]
    own = None
    if _gram_pays(2 * sizes.max(), vectors.shape[1]):
        own = [block @ block.T for block in blocks]
    columns = []
    for first, second in combinations(range(len(sizes)), 2):
        bounds = np.r_[widths[targets == first], -widths[targets == second]]
        dual = Dual(np.sign(bounds), np.minimum(bounds, 0), np.maximum(bounds, 0))
        gram = None
        if own:
            cross = blocks[first] @ blocks[second].T
            gram = np.block([[own[first], cross], [cross.T, own[second]]])
        columns.append(_fit(dual, [blocks[first], blocks[second]], gram, complexities))
    return _machines(columns)


def fit_svr(
    vectors: Array, targets: Array, complexities: Sequence[float], weights: Array | float = 1.0
) -> list[Svm]:
    """Fit a nu-SVR for each C, ascending, to standardised float32 vectors and targets.

    `weights` have a mean of 1.
    """
    widths = weights * np.ones(len(targets))
    dual = Dual(targets.astype(np.float64), -widths, widths, NU)
    gram = vectors @ vectors.T if _gram_pays(*vectors.shape) else None
    return _machines([_fit(dual, [vectors], gram, complexities)])


def _gram_pays(n_utterances: int, n_features: int) -> bool:
    """A Gram matrix has a quadratic cost, and saves time only if its rows are the shorter."""
    return n_utterances <= min(1.5 * n_features, MAX_GRAM_ROWS)


def _fit(
    dual: Dual, blocks: Sequence[Array], gram: Array | None, complexities: Sequence[float]
) -> tuple[Array, Array]:
    """Give a row of weights and a bias for each C. `blocks` are the vectors, in pieces."""
    rows = np.ascontiguousarray(np.concatenate(blocks) if gram is None else gram, np.float32)
    duals = _follow(Descent(dual, rows, is_gram=gram is not None), blocks, complexities)
    parts = np.split(duals, np.cumsum([len(block) for block in blocks[:-1]], dtype=int), axis=1)
    weights = np.sum([part @ block for part, block in zip(parts, blocks, strict=True)], axis=0)
    return weights, dual.biases((weights if gram is None else duals) @ rows.T)


def _follow(descent: Descent, blocks: Sequence[Array], complexities: Sequence[float]) -> Array:
    """Give the (n_complexities, n_utterances) float32 duals."""
    dual, n = descent.dual, len(descent.duals)
    cost = step_cost(n, blocks[0].shape[1])
    # Visits for 50 passes and 5 interior-point steps, which have a fixed overhead as well.
    patience = 50 * n + int(5 * (cost + 1e7) / descent.visit_cost())
    interior = None
    path = np.empty((len(complexities), n), np.float32)
    for index, C in enumerate(complexities):
        if interior is None and not descent.solve(C, patience):
            interior = Interior(dual, np.concatenate(blocks))
        path[index:] = descent.duals if interior is None else interior.solve(C)
        if not dual.limits(path[index], C):
            break
    return path


def _machines(columns: Sequence[tuple[Array, Array]]) -> list[Svm]:
    weights, biases = (np.stack(part, axis=-1) for part in zip(*columns, strict=True))
    return [Svm(weights=w.copy(), bias=bias) for w, bias in zip(weights, biases, strict=True)]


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
