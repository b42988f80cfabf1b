"""Maps from an SVM's margins to posteriors, or to the labels' scale, fitted on held-out margins."""

import numpy as np

from boaw_mlops.base.records import Array, Record

_RIDGE = 1e-3
"""Keeps the slope finite when the held-out classes are separable."""
_RARITY_FACTOR = 0.2
"""Small, so that the ridge keeps the bias near zero unless the classes really are uneven."""


class Calibration(Record):
    """``slope * margins + bias``, through a softmax if there are several classes."""

    slope: float
    bias: Array
    """(n_outputs,)"""

    def apply(self, margins: Array) -> Array:
        mapped = self.slope * margins + self.bias
        return np.asarray(softmax(mapped) if len(self.bias) > 1 else mapped)


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def match_moments(values: Array, centre: float, mean: float, deviation: float) -> Calibration:
    """Give held-out (n, 1) values this deviation, and move `centre` to `mean`.

    `centre` is the values' mean on the training rows. Their held-out mean would mostly tell
    who was held out.
    """
    slope = deviation / values.std() if np.ptp(values) else 0.0
    return Calibration(slope=slope, bias=np.array([mean - slope * centre]))


def fit_posteriors(margins: Array, targets: Array, training_sizes: Array) -> Calibration:
    """Fit a slope, and a bias in favour of rare classes, by class-balanced logistic regression.

    Upsampling cannot help an SVM that separates its training set, hence the bias. It is one
    number times each class's rarity: a free bias per class would learn the few speakers at hand.
    """
    rarity = _RARITY_FACTOR * (np.log(training_sizes).mean() - np.log(training_sizes))
    deviation = margins.std(axis=0).mean() or 1.0
    features = np.array(np.broadcast_arrays(margins.T / deviation, rarity[:, None]), order="C")
    sizes = np.bincount(targets)
    slope, lift = _regress(features, targets, 1 / (sizes[targets] * np.count_nonzero(sizes)))
    # Leaving a speaker out can turn the margins against the truth, when the label follows the
    # speaker. A negative slope would turn that artefact into a high score.
    if slope <= 0:
        slope, lift = _RIDGE, 0.0
    if np.count_nonzero(sizes) < len(rarity):  # A dev split that lacks a class cannot weigh it.
        lift = 0.0
    return Calibration(slope=slope / deviation, bias=lift * rarity)


def _regress(features: Array, targets: Array, weights: Array) -> Array:
    """Minimise the weighted cross-entropy of the softmax of a linear function.

    `features` are (n_parameters, n_classes, n_utterances): NumPy is slow along a short last axis.
    """
    from scipy.optimize import minimize  # A served model needs no solver.

    truth = np.arange(len(targets)), targets

    def loss_and_gradient(theta: Array) -> tuple[float, Array]:
        posteriors = softmax(np.tensordot(theta, features, 1).T)
        loss = _RIDGE / 2 * theta @ theta - weights @ np.log(posteriors[truth] + 1e-300)
        posteriors[truth] -= 1
        return loss, _RIDGE * theta + np.tensordot(features, weights * posteriors.T)

    start, stop = np.zeros(len(features)), {"ftol": 0, "gtol": 1e-8}
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=stop)
    return np.asarray(found.x)
