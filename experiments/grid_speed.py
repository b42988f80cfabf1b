"""Time one seed and one fold of the paper's grid against scikit-learn, on one core.

    python experiments/grid_speed.py MANIFEST

scikit-learn takes minutes. `--sizes 3` keeps to the three smallest codebooks.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn import config_context
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus.loading import load_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.splits.folds import Fold, make_folds
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.learning.linear import Svm, class_margins
from boaw_mlops.learning.scaling import Scaler
from boaw_mlops.learning.svm import fit_svc
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.poolers.base import Fitting
from boaw_mlops.poolers.boaw import BoawStream

SIZES = [32 * 2**power for power in range(10)]
COMPLEXITIES = [10.0**power for power in range(-5, 2)]
A = 5
CHUNK = 128
"""The fastest of the chunk sizes that kernel_speed.py tries."""


def ours(stream: BoawStream, fitting: Fitting, targets: np.ndarray, fold: Fold) -> Iterator[tuple]:
    """Yield each size's codebooks, training vectors, machines and held-out decision values."""
    for _, pooler, vectors in stream.fit(fitting):
        train = vectors[fold.train]
        scaler = Scaler.fit(train)
        train = scaler.apply(train)
        held_out = scaler.apply(vectors[fold.held_out]).astype(np.float64)
        machines = fit_svc(train, targets[fold.train], COMPLEXITIES)
        yield pooler.codebooks, train, machines, [svm.apply(held_out) for svm in machines]


def peer(frames: Frames, codebooks: tuple, targets: np.ndarray, fold: Fold) -> tuple[list, list]:
    """Give the biases and the held-out decision values for each C."""
    owners = np.repeat(np.arange(len(frames)), frames.lengths)[:, None]
    bags = []
    for words, part in zip(codebooks, np.hsplit(frames.values, len(codebooks)), strict=True):
        search = NearestNeighbors(n_neighbors=A, algorithm="brute").fit(words)
        with config_context(assume_finite=True, pairwise_dist_chunk_size=CHUNK):
            nearest = search.kneighbors(np.ascontiguousarray(part), return_distance=False)
        cells = (owners * len(words) + nearest).ravel()
        bags.append(np.bincount(cells, minlength=len(frames) * len(words)).reshape(-1, len(words)))
    vectors = np.hstack(bags) / frames.lengths[:, None]
    vectors = StandardScaler().fit(vectors[fold.train]).transform(vectors)
    train, held_out, labels = vectors[fold.train], vectors[fold.held_out], targets[fold.train]
    sizes = np.bincount(labels)
    sign = -1 if len(sizes) == 2 else 1
    biases, decisions = [], []
    for C in COMPLEXITIES:
        svc = SVC(kernel="linear", C=C, cache_size=1000)
        svc.fit(train, labels, (sizes.max() / sizes)[labels])
        biases.append(sign * svc.intercept_)
        # Much faster than `decision_function`, which goes through every support vector.
        decisions.append(sign * (held_out @ svc.coef_.T + svc.intercept_))
    return biases, decisions


def equally_good(svm: Svm, biases: np.ndarray, train: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Say for each pair whether another bias has the same training loss as the machine's own."""

    def losses(values: np.ndarray) -> np.ndarray:
        pairs = combinations(range(labels.max() + 1), 2)
        return np.array(
            [
                (1 - duel[labels == first]).clip(0).mean()
                + (1 + duel[labels == second]).clip(0).mean()
                for duel, (first, second) in zip(values.T, pairs, strict=True)
            ]
        )

    values = svm.apply(train)
    return np.abs(losses(values) - losses(values - svm.bias + biases)) < 1e-4


def load(manifest: Path) -> tuple[BoawStream, Fitting, np.ndarray, Fold]:
    cache = Cache.default()
    stream = BoawStream(N=SIZES, a=A, frame_scaling="raw", weighting="none")
    with local_workers() as workers:
        corpus = load_corpus(
            manifest,
            DataSettings(),
            task="classification",
            seed=0,
            hold_out_test=False,
            cache=cache,
            workers=workers,
        ).only("train", "dev")
        (file,), _ = extract(corpus.utterances, [stream.frontend], cache, workers)
    fold = make_folds(corpus, stratify=True, seed=0)[0]
    fitting = Fitting(
        frames=file.open(),
        frames_key=file.key,
        rows=fold.train,
        speakers=corpus.speakers,
        member=0,
        seed=0,
        options={name: values[0] for name, values in stream.space().items() if name != "N"},
        sizes=SIZES,
        cache=cache,
    )
    return stream, fitting, Classification.of(corpus.labels).targets(corpus.labels), fold


def main(manifest: Path, n_sizes: int) -> None:
    stream, fitting, targets, fold = load(manifest)
    threadpool_limits(1)
    list(ours(stream, replace(fitting, sizes=SIZES[:1]), targets, fold))  # Compiles the kernels.
    start = time.process_time()
    results = list(ours(stream, replace(fitting, sizes=SIZES[:n_sizes]), targets, fold))
    our_seconds, peer_seconds, agreements, gaps = time.process_time() - start, 0.0, [], []
    print("     N  scikit-learn  same labels  largest difference in a decision value")
    for size, (codebooks, train, machines, decisions) in zip(SIZES, results, strict=False):
        start = time.process_time()
        biases, expected = peer(fitting.frames, codebooks, targets, fold)
        peer_seconds += (seconds := time.process_time() - start)
        # At small C a whole interval of biases is optimal, and rounding picks LIBSVM's.
        for svm, bias, values in zip(machines, biases, expected, strict=True):
            values += (svm.bias - bias) * equally_good(svm, bias, train, targets[fold.train])
        both = [np.concatenate(decisions), np.concatenate(expected)]
        labels = [class_margins(values, targets.max() + 1).argmax(axis=1) for values in both]
        agreements.append(np.mean(labels[0] == labels[1]))
        gaps.append(np.abs(both[0] - both[1]).max())
        print(f"{size:6}  {seconds:10.2f} s  {agreements[-1]:11.1%}  {gaps[-1]:.4f}", flush=True)
    print(
        f"Ours {our_seconds:.2f} s, scikit-learn {peer_seconds:.2f} s of CPU time: "
        f"{peer_seconds / our_seconds:.1f} times as fast."
    )
    if min(agreements) < 0.98 or max(gaps) > 0.1:
        raise SystemExit("The two sides' predictions differ by more than solver tolerance.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--sizes", type=int, choices=range(1, len(SIZES) + 1), default=len(SIZES))
    arguments = parser.parse_args()
    main(arguments.manifest, arguments.sizes)
