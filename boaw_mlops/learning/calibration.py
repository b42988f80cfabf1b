"""Maps from an SVM's scores to posteriors, or to the labels' scale, fitted on held-out scores."""

import numpy as np

from boaw_mlops.records import Array, Record

_RIDGE = 1e-3
"""Keeps the slope finite when the held-out classes are separable."""


class Calibration(Record):
    """``slope * scores + bias``, through a softmax if there are several classes."""

    slope: float
    bias: Array
    """(n_outputs,)"""

    def apply(self, scores: Array) -> Array:
        mapped = self.slope * scores + self.bias
        return np.asarray(_softmax(mapped) if len(self.bias) > 1 else mapped)


def _softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def match_moments(scores: Array, mean: float, deviation: float) -> Calibration:
    """Give (n, 1) scores this mean and standard deviation."""
    slope = deviation / scores.std() if np.ptp(scores) else 0.0
    return Calibration(slope=slope, bias=np.array([mean - slope * scores.mean()]))


def fit_posteriors(margins: Array, targets: Array) -> Calibration:
    """Fit one slope and a bias per class by class-balanced logistic regression."""
    n_classes = margins.shape[1]
    sizes = np.bincount(targets, minlength=n_classes)
    centre = margins.mean(axis=0)
    unit = (margins - centre).std() or 1.0
    weights = 1 / (sizes[targets] * np.count_nonzero(sizes))
    slope, *bias = _newton((margins - centre) / unit, np.eye(n_classes)[targets], weights)
    # Leaving a speaker out can turn the margins against the truth, when the label follows the
    # speaker. A negative slope would turn that artefact into a high score. A dev split that
    # lacks a class cannot tell the biases. Either way, the SVM's own decisions stand.
    if slope <= 0 or not sizes.all():
        return Calibration(slope=max(slope, _RIDGE) / unit, bias=np.zeros(n_classes))
    return Calibration(slope=slope / unit, bias=np.array(bias) - slope / unit * centre)


def _newton(margins: Array, truth: Array, weights: Array) -> Array:
    """Minimise the weighted cross-entropy over (slope, *biases), with halved steps if needed."""

    def posteriors(theta: Array) -> Array:
        return _softmax(theta[0] * margins + theta[1:])

    def loss(theta: Array) -> float:
        likelihood = (posteriors(theta) * truth).sum(axis=1)
        return float(_RIDGE / 2 * theta @ theta - weights @ np.log(likelihood + 1e-300))

    theta = np.zeros(1 + margins.shape[1])
    for _ in range(50):
        p = posteriors(theta)
        weighted, error = weights[:, None] * p, weights[:, None] * (p - truth)
        centred = margins - (p * margins).sum(axis=1, keepdims=True)
        gradient = np.r_[(error * margins).sum(), error.sum(axis=0)] + _RIDGE * theta
        hessian = _RIDGE * np.eye(len(theta))
        hessian[0, 0] += (weighted * centred**2).sum()
        hessian[0, 1:] = hessian[1:, 0] = (weighted * centred).sum(axis=0)
        hessian[1:, 1:] += np.diag(weighted.sum(axis=0)) - weighted.T @ p
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-10:
            break
        current = loss(theta)
        while loss(theta - step) > current:
            step /= 2
        theta = theta - step
    return theta
