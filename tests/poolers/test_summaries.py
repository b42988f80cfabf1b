import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from boaw_mlops.frontends import Mfcc
from boaw_mlops.frontends.statistics import NAMES
from boaw_mlops.poolers import SummaryStream
from tests.poolers.fittings import fit, random_frames


def test_each_summary_is_a_member():
    stream, layers = SummaryStream(), random_frames(lengths=[3] * 5)
    assert stream.member_count(layers) == 3
    for member in range(3):
        ((size, _, vectors),) = fit(stream, layers, member=member)
        assert size == 0
        assert_array_equal(vectors, np.stack([rows[member] for rows in layers]), strict=True)


def test_frames_give_one_member_with_their_statistics():
    stream, frames = SummaryStream(frontend=Mfcc()), random_frames(lengths=(30, 1, 12))
    assert stream.member_count(frames) == 1
    vectors = fit(stream, frames)[0].vectors
    means = vectors.reshape(3, 6, len(NAMES))[:, :, NAMES.index("mean")]
    assert_allclose(means, [utterance.mean(axis=0) for utterance in frames], rtol=1e-5)
