import numpy as np
import pytest

from boaw_mlops.learning.selection import candidate_weights


def test_two_streams_step_by_five_hundredths():
    np.testing.assert_allclose(sorted(w for w, _ in candidate_weights(2)), np.linspace(0, 1, 21))


@pytest.mark.parametrize("n_streams", [2, 3, 5, 12])
def test_candidates_sum_to_one_start_even_and_include_each_stream_alone(n_streams):
    candidates = candidate_weights(n_streams)
    np.testing.assert_allclose(np.sum(candidates, axis=1), 1, atol=1e-4)
    assert len(set(candidates[0])) == 1
    assert set(map(tuple, np.eye(n_streams))) <= set(candidates)
