"""Compare the default BoAW settings with their alternatives, on training speakers alone.

Each cell is the best CV score of a three-seed ensemble over N and C. No test row is read.
"""

from collections import defaultdict

import numpy as np
from common import corpora_parser, print_table

import boaw_mlops
from boaw_mlops.cache import Cache
from boaw_mlops.corpus.folds import make_folds
from boaw_mlops.encoders import BoawStream
from boaw_mlops.evaluation import Problem, StreamEvaluator
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.workers import local_workers

VARIANTS = {
    "default": {},
    "raw frames": {"frame_scaling": "raw"},
    "plain counts": {"weighting": "none"},
    "raw frames and plain counts": {"frame_scaling": "raw", "weighting": "none"},
    "C of 1 and 10": {"C": [1, 10]},
    "N of 8,192 and 16,384": {"N": [8192, 16384]},
}


def training_problem(manifest):
    corpus = boaw_mlops.check(manifest).only("train", "dev")
    task, folds = Classification.of(corpus.labels), make_folds(corpus, stratify=True, seed=0)
    return corpus, Problem(task, task.targets(corpus.labels), corpus.speakers, folds, seed=0)


def best_score(corpus, problem, stream, workers):
    cache = Cache.default()
    (frames,) = extract(corpus.utterances, [stream.frontend], cache, workers)
    evaluator = StreamEvaluator("boaw", stream, frames, problem, cache, workers)
    points = [{"N": N, "C": C} for N in stream.N for C in evaluator.complexities]
    return max(
        problem.score(np.mean([member.outputs for member in members], axis=0))
        for members in evaluator.held_out(points, evaluator.n_search_members)
    )


def main():
    rows = defaultdict(dict)
    with local_workers() as workers:
        for name, manifest in corpora_parser(__doc__).parse_args().corpora.items():
            corpus, problem = training_problem(manifest)
            for variant, settings in VARIANTS.items():
                score = best_score(corpus, problem, BoawStream(**settings), workers)
                rows[variant][name] = 100 * score
    for row in rows.values():
        row["mean"] = np.mean(list(row.values()))
    print_table("CV UAR %", rows)


if __name__ == "__main__":
    main()
