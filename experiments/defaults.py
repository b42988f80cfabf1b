"""Compare the default settings with their alternatives, on training speakers alone.

Each cell is the best CV score of a stream, with three seeds, over N and C. No test row is read.
"""

from collections import defaultdict

import numpy as np
from common import corpora_parser, print_table

import boaw_mlops
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus.splits.folds import make_folds
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.poolers import BoawStream, SummaryStream
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.problem import Problem, Rows

VARIANTS = {
    "BoAW, default": BoawStream(),
    "BoAW, raw frames": BoawStream(frame_scaling="raw"),
    "BoAW, plain counts": BoawStream(weighting="none"),
    "BoAW, raw frames and plain counts": BoawStream(frame_scaling="raw", weighting="none"),
    "BoAW, C of 1 and 10": BoawStream(C=[1, 10]),
    "BoAW, N of 8,192 and 16,384": BoawStream(N=[8192, 16384]),
    "functionals, default": SummaryStream(clip=2),
    "functionals, not clipped": SummaryStream(),
}


def training_problem(manifest):
    corpus = boaw_mlops.check(manifest).only("train", "dev")
    task, folds = Classification.of(corpus.labels), make_folds(corpus, stratify=True, seed=0)
    return corpus, Problem(
        task, task.targets(corpus.labels), Rows.of(corpus.speakers), folds, seed=0
    )


def best_outputs(corpus, problem, stream, workers):
    cache = Cache.default()
    (frames,), _ = extract(corpus.utterances, [stream.frontend], cache, workers)
    evaluator = StreamEvaluator("stream", stream, frames, problem, cache, workers)
    sizes = stream.space().get("N", [0])
    points = [{"N": N, "C": C} for N in sizes for C in evaluator.complexities]
    ensembles = evaluator.held_out(points, evaluator.n_search_members)
    return max(
        (np.mean([m.outputs for m in each], axis=0) for each in ensembles), key=problem.score
    )


def print_scores(rows):
    means = {name: row | {"mean": np.mean(list(row.values()))} for name, row in rows.items()}
    print_table("CV UAR %", {n: {k: 100 * v for k, v in row.items()} for n, row in means.items()})


def main():
    rows = defaultdict(dict)
    with local_workers() as workers:
        for name, manifest in corpora_parser(__doc__).parse_args().corpora.items():
            corpus, problem = training_problem(manifest)
            for variant, stream in VARIANTS.items():
                outputs = best_outputs(corpus, problem, stream, workers)
                rows[variant][name] = problem.score(outputs)
    print_scores(rows)


if __name__ == "__main__":
    main()
