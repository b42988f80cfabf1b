import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from boaw_mlops.model.screening import Familiarity

RNG = np.random.default_rng(0)
MIX = RNG.normal(size=(4, 60))


def vectors(n, centre):
    return RNG.normal(size=(n, 4)) @ MIX + RNG.normal(centre, 1, (n, 60))


def test_it_is_a_shrunk_discriminant_from_0_to_1():
    known, other = vectors(20, 0), vectors(20, 2)
    fitted = Familiarity.fit(known, other)
    unit = np.sqrt((known.var(axis=0) + other.var(axis=0)) / 2)
    oracle = LinearDiscriminantAnalysis("eigen", shrinkage=1e-9, store_covariance=True)
    oracle.fit(np.vstack([known, other]) / unit, np.repeat([0, 1], 20))
    expected = np.linalg.solve(
        oracle.covariance_ + 10 * np.eye(60), np.diff(oracle.means_, axis=0)[0]
    )
    assert np.corrcoef(fitted.weights * unit, expected)[0, 1] > 0.99999
    assert [fitted.strangeness(x).mean() for x in (known, other)] == pytest.approx([0, 1], abs=1e-9)


def test_held_out_speakers_who_sound_strange_raise_the_threshold():
    fitted, between = Familiarity.fit(vectors(50, 0), vectors(50, 4)), vectors(200, 2.6)
    assert fitted.accepting(fitted.strangeness(vectors(200, 0))).is_strange(between).mean() > 0.7
    assert not fitted.accepting(fitted.strangeness(between)).is_strange(between).any()
