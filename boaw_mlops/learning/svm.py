"""Linear SVMs for a whole list of C from one Gram matrix."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from sklearn.svm import SVC, NuSVR

from boaw_mlops.learning.linear import Svm
from boaw_mlops.records import Array


def fit_svc(vectors: Array, targets: Array, complexities: Sequence[float]) -> list[Svm]:
    """Fit a one-against-one C-SVC with upsampled classes for each C, ascending.

    `vectors` are standardised float32, and `targets` hold every class from 0 upwards.
    """
    gram = (vectors @ vectors.T).astype(np.float64)
    sizes = np.bincount(targets)
    # Repeat counts reproduce upsampling without enlarging the kernel.
    repeats = (sizes.max() / sizes)[targets]
    machines = []
    for C in complexities:
        svc = SVC(kernel="precomputed", C=C, max_iter=200_000).fit(gram, targets, repeats)
        pairs = list(combinations(range(len(sizes)), 2))
        duals = np.zeros((len(vectors), len(pairs)), np.float32)
        classes = targets[svc.support_]
        for column, (first, second) in enumerate(pairs):
            duals[svc.support_[classes == first], column] = svc.dual_coef_[second - 1, classes == first]
            duals[svc.support_[classes == second], column] = svc.dual_coef_[first, classes == second]
        sign = -1 if len(sizes) == 2 else 1
        machines.append(Svm(weights=sign * (vectors.T @ duals), bias=sign * svc.intercept_))
    return machines


def fit_svr(vectors: Array, targets: Array, complexities: Sequence[float]) -> list[Svm]:
    """Fit a nu-SVR (nu = 0.5) for each C, ascending."""
    gram = (vectors @ vectors.T).astype(np.float64)
    machines = []
    for C in complexities:
        svr = NuSVR(kernel="precomputed", C=C, max_iter=100_000).fit(gram, targets)
        weights = vectors[svr.support_].T @ svr.dual_coef_.T.astype(np.float32)
        machines.append(Svm(weights=weights, bias=svr.intercept_))
    return machines
