"""Where x-vectors lose a label: in training, in the later layers, or in their input already.

Usage: python experiments/xvector_layers.py CORPORA/baved/regression.csv

The trained networks are the same in every row, and are trained once. Needs the neural extra.
"""

import sys

import numpy as np
from common import print_table

import boaw_mlops
from boaw_mlops.corpus.audio import decode
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.learning.tasks import Regression

NETWORKS = {
    "trained, segment layer 6": {},
    "trained, layer 5 pooled": {"layer": 5},
    "trained, layer 2 pooled": {"layer": 2},
    "untrained, segment layer 6": {"epochs": 0},
    "untrained, layer 2 pooled": {"epochs": 0, "layer": 2},
}
INPUTS = {"no network: all 24 inputs": slice(None), "no network: log energy": slice(-1, None)}


def settings(**stream):
    changes = {"task": "regression", "robustness_clips": 0, "streams.xvector": stream}
    return boaw_mlops.load_settings("xvector", changes=changes)


def without_network(corpus, frames):
    """Score the frames' mean and deviation as a run would: dev chooses C, then joins train."""
    vectors = np.array([np.r_[each.mean(0), each.std(0)] for each in frames])
    task = Regression.of(corpus.labels)
    targets, splits = task.targets(corpus.labels), np.array([u.split for u in corpus.utterances])

    def scores(learnt, held_out):
        scaled = Scaler.fit(vectors[learnt]).apply(vectors)
        machines = task.fit(scaled[learnt], targets[learnt], task.complexities)
        return [task.score(targets[held_out], svm.apply(scaled[held_out])) for svm in machines]

    dev = scores(splits == "train", splits == "dev")
    return {"dev": max(dev), "test": scores(splits != "test", splits == "test")[np.argmax(dev)]}


def main():
    rows = {}
    for name, stream in NETWORKS.items():
        summary = boaw_mlops.run(sys.argv[1], settings(members=3, **stream))
        rows[name] = {"dev": summary.cv, "test": summary.streams["xvector"].test}
    corpus = boaw_mlops.check(sys.argv[1], settings())
    frontend = settings().streams["xvector"].frontend
    frames = [frontend.extract(decode(u.path)) for u in corpus.utterances]
    for name, columns in INPUTS.items():
        rows[name] = without_network(corpus, [each[:, columns] for each in frames])
    print_table("Spearman's correlation; ensembles of three networks", rows, digits=2)


if __name__ == "__main__":
    main()
