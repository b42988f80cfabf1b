from collections import Counter
from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn.cluster import KMeans

from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.codebook import (
    LONGEST_SHARE,
    kmeans,
    sample_frames,
    sample_size,
    spread_words,
)
from tests.poolers.fittings import random_frames


def numbered_frames(lengths):
    """Each frame holds its utterance and its position there."""
    return Frames.of([np.c_[np.full(n, row), np.arange(n)] for row, n in enumerate(lengths)])


@given(st.lists(st.integers(1, 200), min_size=1, max_size=9), st.integers(1, 600), st.data())
def test_a_sample_holds_distinct_frames_within_each_share(lengths, limit, data):
    frames = numbered_frames(lengths)
    rows = np.array(sorted(data.draw(st.sets(st.sampled_from(range(len(lengths))), min_size=1))))
    sample = sample_frames(frames, rows, np.random.default_rng(0), limit)
    assert (
        len(np.unique(sample, axis=0)) == len(sample) == sample_size(frames, rows, limit) <= limit
    )
    owners = Counter(sample[:, 0])
    assert set(owners) <= set(rows)
    assert max(owners.values()) <= LONGEST_SHARE * np.median(frames.lengths[rows])


def test_a_long_utterance_is_sampled_from_start_to_end():
    sample = sample_frames(numbered_frames([2, 1000, 2]), np.arange(3), np.random.default_rng(0))
    assert sorted(sample[sample[:, 0] == 1, 1]) == list(range(0, 1000, 100))


def test_the_start_of_a_sample_is_a_fair_sample():
    sample = sample_frames(numbered_frames([500] * 8), np.arange(8), np.random.default_rng(0))
    assert chisquare(np.bincount(sample[:400, 0].astype(int), minlength=8)).pvalue > 0.001


def test_seeding_draws_words_with_the_probabilities_of_kmeans_plus_plus():
    line = np.array([0, 2, 3, 5], np.float32)
    expected = {}
    for first, second, third in permutations(range(4), 3):
        after_one = (line - line[first]) ** 2.0
        after_two = np.minimum(after_one, (line - line[second]) ** 2)
        chance = float(after_one[second] / after_one.sum() * after_two[third] / after_two.sum())
        expected[line[first], line[second], line[third]] = chance / 4
    rng = np.random.default_rng(0)
    drawn = Counter(tuple(spread_words(line[:, None], 3, rng)[:, 0]) for _ in range(2000))
    observed, wanted = [drawn[words] for words in expected], np.array([*expected.values()])
    assert chisquare(observed, 2000 * wanted / wanted.sum()).pvalue > 0.001


def test_seeding_is_nested_over_many_rounds():
    points = random_frames(lengths=[2000])[0]
    many = spread_words(points, 700, np.random.default_rng(0))
    assert len(np.unique(many, axis=0)) == 700
    assert_array_equal(spread_words(points, 300, np.random.default_rng(0)), many[:300])


def test_seeding_repeats_a_frame_only_when_no_other_is_left():
    points = np.repeat(np.eye(3, dtype=np.float32), [50, 1, 1], axis=0)
    words = spread_words(points, 5, np.random.default_rng(0))
    assert len(words) == 5
    assert len(np.unique(words[:3], axis=0)) == 3


def test_kmeans_matches_scikit_learn():
    points = random_frames(lengths=[300])[0]
    oracle = KMeans(5, init=points[:5], n_init=1, max_iter=10, tol=0).fit(points)
    assert_allclose(kmeans(points, points[:5]), oracle.cluster_centers_, atol=1e-4)
