"""Two classes, of which one is to be detected: the threshold, and how well it separates them.

`posteriors` are those of the positive class, and `present` says which rows truly have it.
"""

import re
from collections.abc import Sequence

import numpy as np

from boaw_mlops.base.records import Array, Record
from boaw_mlops.learning.metrics import ranks

_NOTHING_WRONG = re.compile(
    r"healthy|(healthy )?controls?|hc|ctrl|well|normal|typical|neutral|none"
)
_OPPOSITES = {
    "0": "1",
    "false": "true",
    "no": "yes",
    "neg": "pos",
    "negative": "positive",
    "absent": "present",
}
"""These name an absence only beside their opposite. Beside ``idle``, ``negative`` is an emotion."""


class Detector(Record):
    positive: str
    threshold: float
    """A posterior of the positive class that reaches this is a detection."""


def certain_positive(classes: Sequence[str]) -> str | None:
    """Give the one of two classes to detect, if the other's name says that nothing is there.

    >>> certain_positive(["als", "healthy"]), certain_positive(["fluent", "non_fluent"])
    ('als', None)
    """

    def is_absence(name: str, other: str) -> bool:
        negated = name == f"no {other}" or _OPPOSITES.get(name) == other
        return negated or bool(_NOTHING_WRONG.fullmatch(name))

    first, second = (re.sub(r"[\W_]+", " ", name.lower()) for name in classes)
    if is_absence(first, second) == is_absence(second, first):
        return None
    return classes[1] if is_absence(first, second) else classes[0]


def roc(present: Array, posteriors: Array) -> tuple[Array, Array, Array]:
    """Give every distinct threshold, from the highest down, with its sensitivity and specificity.

    Each lies midway between two posteriors, but for 1 and 0 at the ends.
    """
    values, place = np.unique(-posteriors, return_inverse=True)
    caught, alarms = (np.r_[0, np.bincount(place, rows).cumsum()] for rows in (present, ~present))
    thresholds = np.r_[1.0, -(values[1:] + values[:-1]) / 2, 0.0]
    return thresholds, caught / caught[-1], 1 - alarms / alarms[-1]


def choose_threshold(present: Array, posteriors: Array, sensitivity: float | None) -> float:
    """Give the highest threshold with this sensitivity, or the one that treats both classes alike.

    The threshold of the highest UAR jumps about far more from one sample to the next.
    """
    thresholds, sensitivities, specificities = roc(present, posteriors)
    if sensitivity is not None:
        return float(thresholds[np.argmax(sensitivities >= sensitivity)])
    return float(thresholds[np.argmin(np.abs(sensitivities - specificities))])


def worst_if_declined(present: Array, posteriors: Array) -> Array:
    """Rank a declined row beyond every row of the other class."""
    return np.where(np.isnan(posteriors), np.where(present, -1.0, 2.0), posteriors)


def auc(present: Array, posteriors: Array) -> float:
    """Give the area under the ROC curve: how often a positive row outranks a negative one.

    >>> auc(np.array([False, False, True, True]), np.array([0.1, 0.4, 0.35, 0.8]))
    0.75
    """
    lead = ranks(worst_if_declined(present, posteriors))[present].mean() - (len(present) + 1) / 2
    return float(0.5 + lead / np.count_nonzero(~present))
