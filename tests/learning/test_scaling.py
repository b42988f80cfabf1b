import numpy as np
from sklearn.preprocessing import StandardScaler

from boaw_mlops.learning.scaling import Scaler, single_label_share


def vectors(n=40):
    return np.random.default_rng(n).normal(5, [1, 10, 0.1], (n, 3)).astype(np.float32)


def test_global_scaling_matches_scikit_learn():
    expected = StandardScaler().fit(vectors()).transform(vectors(7))
    np.testing.assert_allclose(Scaler.fit(vectors()).apply(vectors(7)), expected, atol=1e-4)


def test_clipping_tames_an_outlier_and_spares_the_rest():
    scaler = Scaler.fit(np.float32([[-1], [1]]), clip=2)
    assert scaler.apply(np.float32([[-50], [1.5], [3]])).ravel().tolist() == [-2, 1.5, 2]


def test_a_feature_that_was_constant_in_training_is_ignored():
    assert Scaler.fit(np.full((7, 1), 0.1, np.float32)).apply(np.float32([[1e6]])).item() == 0


def test_speaker_scaling_removes_a_speakers_offset_and_spares_other_rows():
    scaler, rows, shifted = Scaler.fit(vectors()), np.arange(10), vectors(12)
    shifted[rows] += 50
    scaled = scaler.apply(shifted, [rows])
    np.testing.assert_allclose(scaled, scaler.apply(vectors(12), [rows]), atol=1e-3)
    np.testing.assert_array_equal(scaled[10:], scaler.apply(vectors(12))[10:])


def test_single_label_share_counts_utterances():
    assert single_label_share(list("aaabb"), list("xxxxy")) == 0.6
