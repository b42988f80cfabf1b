"""Compare what the `pretrained` preset could hold, on training speakers alone.

A fused score is cross-fitted: each fold gets the weights that are best on the other folds.
"""

from collections import defaultdict

import numpy as np
from common import corpora_parser
from defaults import best_outputs, print_scores, training_problem

from boaw_mlops.base.workers import local_workers
from boaw_mlops.encoders import BoawStream, SummaryStream
from boaw_mlops.frontends import Pretrained
from boaw_mlops.learning.fusion import candidate_weights, fuse

BASE, SMALL = "openai/whisper-base", "openai/whisper-small"
LAYER = 3
"""The layer of whisper-base whose own member does best in CV."""
STREAMS = {
    "whisper-base": SummaryStream(frontend=Pretrained(model=BASE), search_members=100),
    "whisper-small": SummaryStream(frontend=Pretrained(model=SMALL), search_members=100),
    "BoAW on a whisper-base layer": BoawStream(
        frontend=Pretrained(model=BASE, layer=LAYER), N=[128, 256, 512, 1024]
    ),
    "functionals": SummaryStream(),
}


def cross_fitted(problem, outputs):
    targets = problem.targets[problem.held_out]
    folds = np.repeat(range(len(problem.folds)), [len(fold.held_out) for fold in problem.folds])
    candidates = [fuse(outputs, weights) for weights in candidate_weights(len(outputs))]
    fused = np.empty_like(outputs[0])
    for others in (folds != fold for fold in set(folds)):
        scores = [problem.task.score(targets[others], each[others]) for each in candidates]
        fused[~others] = candidates[np.argmax(scores)][~others]
    return fused


def main():
    rows = defaultdict(dict)
    with local_workers() as workers:
        for name, manifest in corpora_parser(__doc__).parse_args().corpora.items():
            corpus, problem = training_problem(manifest)
            outputs = {key: best_outputs(corpus, problem, s, workers) for key, s in STREAMS.items()}
            for first in list(STREAMS)[:2]:
                for second in list(STREAMS)[2:]:
                    pair = [outputs[first], outputs[second]]
                    outputs[f"{first} + {second}"] = cross_fitted(problem, pair)
            for system, each in outputs.items():
                rows[system][name] = problem.score(each)
    print_scores(rows)


if __name__ == "__main__":
    main()
