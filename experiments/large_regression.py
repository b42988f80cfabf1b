"""The cost of the largest values of C in a regression with many utterances and many features.

Usage: python experiments/large_regression.py CORPORA/baved/regression.csv
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

import boaw_mlops
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import local_workers
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.metrics import spearman
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.learning.tasks import Regression
from boaw_mlops.poolers.bag import count_bags
from boaw_mlops.poolers.codebook import learn_vocabularies


def bags(frames, size):
    rows = np.arange(len(frames))
    (words,) = learn_vocabularies(
        frames, rows, parts=2, sizes=[size], method="random", scaling="standard", seed=(0, 0)
    )
    (counts,) = count_bags(frames, words, sizes=[size], a=5, sigma=0.0)
    return np.sqrt(counts / frames.lengths[:, None]).astype(np.float32)


def main():
    settings = boaw_mlops.load_settings("classic", changes={"task": "regression"})
    corpus = boaw_mlops.check(sys.argv[1], settings)
    with local_workers(1) as workers:
        frontend = settings.streams["boaw"].frontend
        (file,), _ = extract(corpus.utterances, [frontend], Cache.default(), workers)
    # Three overlapping halves of each utterance make the corpus large.
    halves = [f[k * len(f) // 4 : (k + 2) * len(f) // 4] for f in file.open() for k in range(3)]
    vectors, labels = bags(Frames.of(halves), 2048), np.array(corpus.labels, float).repeat(3)
    train = np.repeat([u.split != "test" for u in corpus.utterances], 3)
    vectors = Scaler.fit(vectors[train]).apply(vectors)
    task = Regression(mean=labels[train].mean(), deviation=labels[train].std())
    print(f"{train.sum()} utterances, {vectors.shape[1]} features")
    for grid in (task.complexities[:5], task.complexities):
        start = time.process_time()
        machines = task.fit(vectors[train], labels[train], grid)
        print(f"C up to {grid[-1]:g}: {time.process_time() - start:.1f} CPU seconds")
        for C, machine in zip(grid, machines, strict=True):
            score = spearman(labels[~train], machine.apply(vectors[~train])[:, 0])
            print(f"  C = {C:g}: Spearman {score:.3f}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
