"""How often `promote`'s test is passed by an equally good model, and by a better one.

Usage: python experiments/promotion_rates.py [TRIALS]

Each model suits each speaker by a random amount of its own, which is what makes a speaker's
utterances dependent. Everything else about the two models' errors is independent too.
"""

import sys

import numpy as np
from scipy.special import ndtri

from boaw_mlops.learning.evidence import Evidence
from boaw_mlops.learning.tasks import Classification, Regression

SPEAKERS = (2, 3, 4, 6, 20)
UAR = Classification(classes=("a", "b"))
SPEARMAN = Regression(mean=0, deviation=1)
SUITS = 0.25
"""For UAR, a deviation of about 8 points between one model's speakers."""


def answers(task, targets, owners, score, suits, rng):
    own, noise = rng.normal(size=owners.max() + 1)[owners], rng.normal(size=len(owners))
    error = (suits * own + noise) / np.hypot(suits, 1)
    if task is UAR:
        return np.eye(2)[np.where(error < ndtri(score), targets, 1 - targets)]
    return (score * targets + np.sqrt(1 - score**2) * error)[:, None]


def rate(task, scores, n, trials, *, one_label=False, unequal=False, named=True, suits=SUITS):
    rng, passed = np.random.default_rng(0), 0
    for _ in range(trials):
        owners = np.repeat(np.arange(n), rng.integers(4, 57, n) if unequal else 30)
        units = owners if one_label else np.arange(len(owners))
        targets = units % 2 if task is UAR else rng.normal(size=units.max() + 1)[units]
        old, new = (answers(task, targets, owners, score, suits, rng) for score in scores)
        speakers = owners if named else [""] * len(owners)
        passed += Evidence.of(task, targets, new, old, speakers).suffices
    return 100 * passed / trials


def main(trials):
    cases = {
        "": {},
        "no voice effect": {"suits": 0},
        "4 to 56 clips": {"unequal": True},
        "one label each": {"one_label": True},
        "strong voices": {"suits": 1},
        "one label each, strong voices": {"one_label": True, "suits": 1},
    }
    rows = [(task, (0.7, 0.7), *case) for task in (UAR, SPEARMAN) for case in cases.items()]
    rows += [(UAR, (0.7, 0.7), "speakers not named", {"named": False})]
    rows += [
        (task, scores, name, cases[name])
        for task, scores, name in (
            (UAR, (0.6, 0.85), ""),
            (UAR, (0.6, 0.85), "no voice effect"),
            (UAR, (0.6, 0.85), "4 to 56 clips"),
            (UAR, (0.6, 0.85), "one label each"),
            (UAR, (0.7, 0.8), ""),
            (SPEARMAN, (0.5, 0.8), ""),
            (SPEARMAN, (0.5, 0.8), "one label each"),
        )
    ]
    print("Promotions in % with", SPEAKERS, "speakers")
    for task, scores, name, options in rows:
        rates = [f"{rate(task, scores, n, trials, **options):.1f}" for n in SPEAKERS]
        print(task.metric, scores, name, "|", " | ".join(rates), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
