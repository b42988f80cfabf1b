import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from boaw_mlops.frontends import statistics as module
from boaw_mlops.frontends.statistics import NAMES, statistics


def by_definition(contour):
    percentiles = np.percentile(contour, [1, 10, 25, 50, 75, 90, 99])
    curvature, slope, _ = np.polyfit(np.linspace(-1, 1, len(contour)), contour, 2)
    return [
        *(contour.mean(), contour.std(), stats.skew(contour), stats.kurtosis(contour) + 3),
        *(*percentiles, np.ptp(percentiles), stats.iqr(contour), slope, curvature),
        np.abs(np.diff(contour)).mean(),
        np.mean(np.diff(np.sign(contour - contour.mean())) != 0),
    ]


@given(st.integers(3, 200), st.integers(1, 4), st.sampled_from([0, 1000]), st.integers(0, 99))
def test_statistics_equal_scipys(length, width, offset, seed):
    frames = (offset + np.random.default_rng(seed).gamma(2, size=(length, width))).astype("f4")
    expected = np.ravel([by_definition(contour) for contour in frames.T.astype(np.float64)])
    np.testing.assert_allclose(statistics(frames), expected, rtol=1e-4, atol=1e-4)


@given(st.integers(1, 500), st.floats(-1e6, 1e6, width=32))
def test_a_constant_has_a_level_and_nothing_else(length, value):
    found = statistics(np.full((length, 1), value, np.float32))
    is_level = [name == "mean" or name.startswith("percentile") for name in NAMES]
    np.testing.assert_array_equal(found, np.where(is_level, value, 0))


def test_two_frames_have_a_slope_and_no_curvature():
    found = dict(zip(NAMES, statistics(np.array([[1.0], [5.0]])), strict=True))
    assert (found["slope"], found["curvature"]) == (2, 0)


def test_long_sequences_give_the_same_a_few_dimensions_at_a_time(monkeypatch):
    frames = np.random.default_rng(0).normal(size=(50, 7)).astype(np.float32)
    whole = statistics(frames)
    monkeypatch.setattr(module, "BLOCK_VALUES", 100)
    np.testing.assert_allclose(statistics(frames), whole, rtol=1e-6)
