"""Scores of predictions. Each is defined, as 0, where a correlation would divide by zero.

A job scores some 10,000 times, and scikit-learn's UAR takes 80 times as long as ours, SciPy's ranks
twice as long. Importing them would add 0.6 s even to a single score.
"""

import numpy as np

from boaw_mlops.base.records import Array


def confusion_matrix(true: Array, predicted: Array, n_classes: int) -> Array:
    """Count utterances by true class (rows) and predicted class (columns)."""
    counts = np.bincount(true * n_classes + predicted, minlength=n_classes**2)
    return counts.reshape(n_classes, n_classes)


def uar(true: Array, predicted: Array) -> float:
    """Unweighted average recall, over the classes that occur in `true`.

    >>> uar(np.array([0, 0, 0, 1]), np.array([0, 0, 0, 0]))
    0.5
    """
    sizes = np.bincount(true)
    hits = np.bincount(true, weights=true == predicted)
    return float(np.mean(hits[sizes > 0] / sizes[sizes > 0]))


def f1(true: Array, predicted: Array) -> float:
    """The mean F1 of the classes that occur in `true`. A prediction below 0 is of no class.

    >>> f1(np.array([0, 0, 1, 1]), np.array([0, -1, 1, 1])) == (2 / 3 + 1) / 2
    True
    """
    sizes = np.bincount(true)
    hits = np.bincount(true, weights=true == predicted)
    claimed = np.bincount(predicted[predicted >= 0], minlength=len(sizes))[: len(sizes)]
    return float(np.mean(2 * hits[sizes > 0] / (sizes + claimed)[sizes > 0]))


def pearson(true: Array, predicted: Array) -> float:
    if np.ptp(true) == 0 or np.ptp(predicted) == 0:
        return 0.0
    return float(np.corrcoef(true, predicted)[0, 1])


def spearman(true: Array, predicted: Array) -> float:
    return pearson(ranks(true), ranks(predicted))


def ranks(values: Array) -> Array:
    _, position, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(ties) - (ties - 1) / 2)[position])


def ccc(true: Array, predicted: Array) -> float:
    """Lin's concordance correlation coefficient."""
    spread = true.var() + predicted.var() + (true.mean() - predicted.mean()) ** 2
    agreement = 2 * pearson(true, predicted) * true.std() * predicted.std()
    return float(agreement / spread) if spread else 0.0


def mae(true: Array, predicted: Array) -> float:
    return float(np.abs(true - predicted).mean())
