import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.cluster.vq import vq
from scipy.special import logsumexp
from scipy.stats import norm

from boaw_mlops.frontends import Pretrained
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers import FisherStream
from tests.frontends.whispers import write_whisper
from tests.poolers.fittings import fit, random_frames


def numerical_fisher_vector(points, weights, means, deviations, step=1e-5):
    """Differentiate the mixture's log likelihood, with no use of the closed form."""

    def log_likelihood(parameters):
        densities = norm.logpdf(points[:, None], *parameters).sum(axis=2)
        return logsumexp(densities, b=weights, axis=1).mean()

    parameters = np.stack([means, deviations])
    steps = step * np.eye(parameters.size).reshape(-1, *parameters.shape)
    slopes = [log_likelihood(parameters + s) - log_likelihood(parameters - s) for s in steps]
    information = np.stack([weights[:, None] / deviations**2] * 2) * [[[1]], [[2]]]
    gradients = np.array(slopes) / (2 * step) / np.sqrt(information).ravel()
    return np.sign(gradients) * np.sqrt(np.abs(gradients) / np.abs(gradients).sum())


@given(st.integers(1, 3), st.integers(1, 3), st.sampled_from([1, 30, 4100]), st.integers(0, 99))
def test_vectors_match_numerical_gradients(size, n_dims, length, seed):
    frames = random_frames(lengths=(100, 100, length), n_dims=n_dims, seed=seed)
    ((_, fisher, vectors),) = fit(FisherStream(N=size), frames, rows=[0, 1])
    training = frames.values[:200].astype(float)
    points = (frames[2] - training.mean(axis=0)) / training.std(axis=0)
    expected = numerical_fisher_vector(points, fisher.weights, fisher.means, fisher.variances**0.5)
    assert_allclose(vectors[2], expected, atol=1e-4)


def test_the_mixture_finds_the_components_that_made_the_frames():
    rng = np.random.default_rng(0)
    quiet, loud = rng.normal([0, 5], [1, 2], (3000, 2)), rng.normal([12, -5], [3, 1], (1000, 2))
    fisher = fit(FisherStream(N=2), Frames.of([quiet, loud]))[0].pooler
    order, scaler = np.argsort(fisher.means[:, 0]), fisher.scaler
    assert_allclose(fisher.weights[order], [0.75, 0.25], atol=0.01)
    assert_allclose(
        fisher.means[order] * scaler.width + scaler.offset, [[0, 5], [12, -5]], atol=0.3
    )
    assert_allclose(fisher.variances[order] ** 0.5 * scaler.width, [[1, 2], [3, 1]], rtol=0.1)


@given(st.integers(1, 4), st.sampled_from([1, 3, 200]), st.integers(0, 99))
def test_a_residual_bag_holds_each_words_shrunk_mean_difference(size, length, seed):
    frames = random_frames(lengths=(100, 100, length), seed=seed)
    ((_, pooler, vectors),) = fit(FisherStream(N=size, form="residual"), frames, rows=[0, 1])
    training = np.vstack([frames[row] - frames[row].mean(axis=0) for row in (0, 1)])
    points = frames[2] / training.std(axis=0, dtype=float)
    nearest, _ = vq(points - points.mean(axis=0), pooler.words.astype(float))
    residuals = points - pooler.words[nearest]
    usual = [residuals.mean(axis=0)] * 2
    expected = [np.mean([*residuals[nearest == word], *usual], axis=0) for word in range(size)]
    assert_allclose(vectors[2], np.ravel(expected), atol=1e-4)


def test_members_take_the_parts_of_a_frame_in_turn(tmp_path):
    frontend = Pretrained(model=str(write_whisper(tmp_path)), layers=[1, 2])
    stream = FisherStream(N=2, form="residual", frontend=frontend, learners=["ridge", "svm"])
    frames = random_frames()
    changed = Frames.of([np.c_[piece[:, :3], piece[:, 3:] ** 2] for piece in frames])
    alike = [
        np.array_equal(*(fit(stream, each, member=member)[0].vectors for each in (frames, changed)))
        for member in range(4)
    ]
    assert alike == [True, False, True, False]
    assert list(map(stream.learner, range(4))) == ["ridge", "ridge", "svm", "svm"]
