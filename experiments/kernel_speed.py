"""Time the nearest-words kernel against faiss, scikit-learn and SGEMM, on one core.

    pip install faiss-cpu
    python experiments/kernel_speed.py

To restrict the kernel, but not its peers, to AVX2:

    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= python experiments/kernel_speed.py
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import product

import faiss
import numpy as np
import sklearn
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from boaw_mlops.poolers.kernel import simd
from boaw_mlops.poolers.kernel.quantise import count_words, nearest_words

A = 5
ROUNDS = 4
CASES = [(8192, 13, 8192), (1024, 65, 32768), (1024, 512, 8192)]
"""Words, dimensions and frames."""

Search = Callable[[np.ndarray, np.ndarray], np.ndarray]


def kernel(frames, words):
    return nearest_words(frames, words, A)[0]


def with_faiss(frame_block, word_block, frames, words, blas_threshold=0):
    faiss.cvar.distance_compute_blas_threshold = blas_threshold
    faiss.cvar.distance_compute_blas_query_bs = frame_block
    faiss.cvar.distance_compute_blas_database_bs = word_block
    return faiss.knn(frames, words, A)[1]


with_default_faiss = partial(
    with_faiss,
    faiss.cvar.distance_compute_blas_query_bs,
    faiss.cvar.distance_compute_blas_database_bs,
    blas_threshold=faiss.cvar.distance_compute_blas_threshold,
)


def with_sklearn(algorithm, chunk, frames, words):
    with sklearn.config_context(pairwise_dist_chunk_size=chunk, assume_finite=True):
        index = NearestNeighbors(n_neighbors=A, algorithm=algorithm).fit(words)
        return index.kneighbors(frames, return_distance=False)


def seconds(*tasks: Callable[[], object], rounds: int = ROUNDS) -> np.ndarray:
    """Give each task's least CPU time. They take turns, so that a busy spell hits them all."""
    times = np.empty((rounds, len(tasks)))
    for turn, index in np.ndindex(times.shape):
        start = time.process_time()
        tasks[index]()
        times[turn, index] = time.process_time() - start
    return times.min(axis=0)


def fastest(settings: list[Search], frames: np.ndarray, words: np.ndarray) -> Search:
    trials = [partial(search, frames[: len(frames) // 2], words) for search in settings]
    return settings[seconds(*trials, rounds=1).argmin()]


def tuned_peers(frames: np.ndarray, words: np.ndarray) -> list[Search]:
    blocks = product([256, 1024, 4096], [256, 1024])
    faisses = [partial(with_faiss, *block) for block in blocks]
    sklearns = [partial(with_sklearn, "brute", chunk) for chunk in (128, 256, 512, 1024)]
    if words.shape[1] <= 15:  # Where scikit-learn itself would choose a tree.
        sklearns.append(partial(with_sklearn, "kd_tree", 256))
    return [fastest(settings, frames, words) for settings in (faisses, sklearns)]


def check_agreement(searches: list[Search], frames: np.ndarray, words: np.ndarray) -> None:
    """Compare the true distances of the words found, since near ties may fall either way."""
    ours, *theirs = (
        [np.square(frames - words[rank]).sum(axis=1) for rank in search(frames, words).T]
        for search in searches
    )
    for distances in theirs:
        np.testing.assert_allclose(ours, distances, rtol=1e-5)


def compare(n_words: int, n_dims: int, n_frames: int, rng: np.random.Generator) -> str:
    frames, words = (rng.standard_normal((n, n_dims), np.float32) for n in (n_frames, n_words))
    searches = [kernel, with_default_faiss, *tuned_peers(frames, words)]
    check_agreement(searches, frames, words)
    # Large and square, which is SGEMM at its best. It is slower at the shape of the search.
    square = rng.standard_normal((1536, 1536), np.float32)
    *times, sgemm = seconds(
        *(partial(search, frames, words) for search in searches),
        partial(np.matmul, square, square, out=np.empty_like(square)),
    )
    rates = n_frames * n_words / np.array(times) / 1e9
    flops, sgemm_flops = 2 * n_dims * rates[0], 2 * len(square) ** 3 / sgemm / 1e9
    cells = [f"{n_words:,}", str(n_dims), *(f"{rate:.3f}" for rate in rates)]
    cells.append(f"{rates[0] / rates[1:].max():.2f} times")
    cells.append(f"{flops:.0f} of {sgemm_flops:.0f} GFLOP/s, {flops / sgemm_flops:.0%}")
    return f"| {' | '.join(cells)} |"


def nested(smallest: int, largest: int, rng: np.random.Generator) -> str:
    frames, words = (rng.standard_normal((n, 13), np.float32) for n in (50_000, largest))
    sizes = [2**power for power in range(smallest.bit_length() - 1, largest.bit_length())]
    count = partial(count_words, frames, np.arange(0, len(frames) + 1, 200), words, a=A)
    times = seconds(partial(count, sizes=sizes), partial(count, sizes=[largest]))
    together, alone = times / len(frames) * 1e6
    return f"| {smallest}, {2 * smallest}, …, {largest:,} | {together:.2f} | {alone:.2f} |"


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"The {A} nearest words, in 10⁹ frame-word pairs per CPU second; {simd.LANES} lanes.\n")
    print(
        "| words | dimensions | kernel | faiss, default | faiss, tuned | scikit-learn, tuned "
        "| against the fastest | of SGEMM |"
    )
    print("|---" * 8 + "|")
    for case in CASES:
        print(compare(*case, rng))
    print("\nBags of nested codebooks, 13 dimensions, in CPU microseconds per frame.\n")
    print("| sizes | all of them | the largest alone |\n|---|---|---|")
    for smallest, largest in (64, 2048), (16, 8192):
        print(nested(smallest, largest, rng))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
