"""What choosing the clips gains, with the corpus's own labels in place of a person's.

A random third of each corpus is never offered, and gives the true score. As at the page, each
choice comes from a model that lacks the latest label. The vectors are kept as NAME.parquet.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import corpora_parser, print_table
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score as uar
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import boaw_mlops
from boaw_mlops.base.workers import one_blas_thread
from boaw_mlops.labelling import learner
from boaw_mlops.labelling.learner import Candidates, Reduction, Ridge, Score, for_scoring

RARE_SHARE = 0.03
CHECKS = 50, 100


def main():
    parser = corpora_parser(__doc__)
    parser.add_argument("--names", nargs="+", default=["emodb", "nemo", "baved"])
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    rows = defaultdict(dict)
    for name in arguments.names:
        corpus = Corpus(name, arguments.corpora[name])
        with one_blas_thread:
            found = pd.DataFrame([corpus.measure(seed) for seed in range(arguments.seeds)])
        for key, values in found.items():
            rows[key][name] = f"{values.mean():.1f} ± {values.sem():.1f}"
    print_table(f"Means over {arguments.seeds} seeds, with their standard errors", rows)


class Corpus:
    def __init__(self, name, manifest):
        if not (kept := Path(f"{name}.parquet")).exists():
            boaw_mlops.embed(manifest, output=kept)
        table = pd.read_parquet(kept).drop(columns="file")
        self.embeddings = table.to_numpy()
        self.n_parts = len({column.rpartition("_")[0] for column in table})
        self.targets = np.unique(pd.read_csv(manifest)["label"], return_inverse=True)[1]
        self.n_classes = self.targets.max() + 1

    def measure(self, seed):
        rng = np.random.default_rng(seed)
        test, pool = np.split(rng.permutation(len(self.targets)), [len(self.targets) // 3])
        sample = self.embeddings[pool[: learner.SAMPLE_SIZE]]
        vectors = Reduction.fit(sample, self.n_parts).apply(self.embeddings)
        return self.scores(vectors, pool, test, rng) | self.rare_class(vectors, pool, seed, rng)

    def scores(self, vectors, pool, test, rng):
        def fit(rows):
            return Ridge.fit(vectors[rows], self.targets[rows], self.n_classes)

        def true_score(rows):
            return uar(self.targets[test], (vectors[test] @ fit(rows).weights).argmax(axis=1))

        def other_score(rows):
            other = make_pipeline(StandardScaler(), RidgeClassifier(class_weight="balanced"))
            other.fit(self.embeddings[rows], self.targets[rows])
            return uar(self.targets[test], other.predict(self.embeddings[test]))

        picks = picks_from(vectors[pool], self.targets[pool], self.n_classes, rng)
        numbers, picked = zip(*(next(picks) for _ in range(CHECKS[-1])), strict=True)
        rows = pool[list(numbers)]
        scored = for_scoring(self.targets[rows], np.array(picked))
        random, chosen = 100 * true_score(pool[: len(rows)]), 100 * true_score(rows)
        found = {
            "UAR of 100 random labels": random,
            "UAR of 100 labels as picked": chosen,
            "gain": chosen - random,
            "gain of scikit-learn's ridge": 100 * (other_score(rows) - other_score(pool[:100])),
        }
        for n in CHECKS:
            score = Score.of(fit(rows[:n]), self.targets[rows[:n]], scored[:n])
            truth = true_score(rows[:n])
            covers = 100.0 * (score.low <= truth <= score.high) if score else np.nan
            found[f"interval covers the true score at {n} labels (%)"] = covers
        return found | {
            "interval's width at 100": 100 * (score.high - score.low),
            "running score less the true one at 100": 100 * (score.value - truth),
        }

    def rare_class(self, vectors, pool, seed, rng):
        """Make each class rare in turn, and count the labels up to its first."""
        rare = seed % self.n_classes
        common = pool[self.targets[pool] != rare]
        count = round(len(common) * RARE_SHARE / (1 - RARE_SHARE))
        pool = rng.permutation(np.r_[common, pool[self.targets[pool] == rare][:count]])
        picks = picks_from(vectors[pool], self.targets[pool], self.n_classes, rng)
        first = next(n for n, (row, _) in enumerate(picks, 1) if self.targets[pool[row]] == rare)
        return {
            "labels until a class of 3%, expected at random": (len(pool) + 1) / (count + 1),
            "labels until a class of 3%, as picked": first,
        }


def picks_from(vectors, targets, n_classes, rng):
    """Yield each clip's number and how it was picked, and label it."""
    available, rows, picked = np.ones(len(vectors), bool), np.zeros(0, int), np.zeros(0, str)
    lots, reserved = rng.random(len(vectors)), rng.random(len(vectors)) < learner.RANDOM_SHARE
    while available.any():
        outputs = None
        if len(rows[:-1]) >= learner.RANDOM_START:
            known = rows[~for_scoring(targets[rows], picked) & (rows != rows[-1])]
            outputs = vectors @ Ridge.fit(vectors[known], targets[known], n_classes).weights
        row, how = Candidates(available, lots, reserved, outputs).pick(targets[rows], picked)
        available[row], rows, picked = False, np.append(rows, row), np.append(picked, how)
        yield row, how


if __name__ == "__main__":
    main()
