"""Maps from an SVM's scores to posteriors, or to the labels' scale, fitted on held-out scores."""

import numpy as np

from boaw_mlops.base.records import Array, Record

_RIDGE = 1e-3
"""Keeps the slope finite when the held-out classes are separable."""
_RARITY_UNIT = 0.2
"""Small, so that the ridge keeps the bias near zero unless the classes really are uneven."""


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


def match_moments(scores: Array, centre: float, mean: float, deviation: float) -> Calibration:
    """Give held-out (n, 1) scores this deviation, and move `centre` to `mean`.

    `centre` is the scores' mean on the training rows. Their held-out mean would mostly tell
    who was held out.
    """
    slope = deviation / scores.std() if np.ptp(scores) else 0.0
    return Calibration(slope=slope, bias=np.array([mean - slope * centre]))


def fit_posteriors(margins: Array, targets: Array, training_sizes: Array) -> Calibration:
    """Fit a slope, and a bias in favour of rare classes, by class-balanced logistic regression.

    Upsampling cannot help an SVM that separates its training set, hence the bias. It is one
    number times each class's rarity: a free bias per class would learn the few speakers at hand.
    """
    rarity = _RARITY_UNIT * (np.log(training_sizes).mean() - np.log(training_sizes))
    unit = margins.std(axis=0).mean() or 1.0
    features = np.stack(np.broadcast_arrays(margins / unit, rarity), axis=-1)
    sizes = np.bincount(targets)
    slope, lift = _newton(features, targets, 1 / (sizes[targets] * np.count_nonzero(sizes)))
    # Leaving a speaker out can turn the margins against the truth, when the label follows the
    # speaker. A negative slope would turn that artefact into a high score.
    if slope <= 0:
        slope, lift = _RIDGE, 0.0
    if np.count_nonzero(sizes) < len(rarity):  # A dev split that lacks a class cannot weigh it.
        lift = 0.0
    return Calibration(slope=slope / unit, bias=lift * rarity)


def _newton(features: Array, targets: Array, weights: Array) -> Array:
    """Minimise the weighted cross-entropy of ``softmax(features @ theta)``.

    `features` are (n_utterances, n_classes, n_parameters).
    """
    rows = np.arange(len(targets))

    def loss(theta: Array) -> float:
        likelihood = _softmax(features @ theta)[rows, targets]
        return float(_RIDGE / 2 * theta @ theta - weights @ np.log(likelihood + 1e-300))

    theta = np.zeros(features.shape[2])
    for _ in range(50):
        posteriors = _softmax(features @ theta)
        centred = features - posteriors[:, None] @ features
        gradient = _RIDGE * theta - weights @ centred[rows, targets]
        weighted = centred * (weights[:, None] * posteriors)[..., None]
        hessian = _RIDGE * np.eye(len(theta)) + np.tensordot(weighted, centred, ([0, 1], [0, 1]))
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-10:
            break
        current = loss(theta)
        while loss(theta - step) > current:
            step /= 2
        theta = theta - step
    return theta
