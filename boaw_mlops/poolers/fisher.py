"""Fisher vectors, and residual bags as their simplest form: how frames differ from centres."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FrameFrontEnd, Mfcc
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.base import BasePooler, BaseStream, Choices, Fitting, Pooled, Value
from boaw_mlops.poolers.codebook import (
    FrameScaler,
    kmeans,
    sample_frames,
    sample_size,
    spread_words,
)

_SAMPLE_FRAMES = {"fisher": 16_384, "residual": 2048}
_SHRINKAGE = 2
"""A word counts so many more frames, which have the mean residual of the whole piece."""
_FRAMES_PER_COMPONENT = 10
_EM_STEPS = 15
_VARIANCE_FLOOR = 0.01
"""Keeps a component from collapsing on to digital silence. The frames have variance 1."""
_BLOCK_FRAMES = 4096


def _powers(points: Array) -> Array:
    """Give float64 (n, 1 + 2 n_dims) rows ``[1, x, x²]``, in which log densities are linear."""
    return np.hstack([np.ones((len(points), 1)), points, np.square(points, dtype=np.float64)])


def _moments(sums: Array) -> list[Array]:
    """Split each component's sum of `_powers` into its mass, first and second moments."""
    return [sums[:, :1], *np.hsplit(sums[:, 1:], 2)]


def _coefficients(weights: Array, means: Array, variances: Array) -> Array:
    """Give the (1 + 2 n_dims, N) matrix that maps `_powers` to weighted log densities."""
    constant = np.log(weights) - 0.5 * (means**2 / variances + np.log(variances)).sum(axis=1)
    return np.vstack([constant, (means / variances).T, (-0.5 / variances).T])


def _posterior_sums(powers: Array, coefficients: Array) -> Array:
    posteriors = powers @ coefficients
    posteriors -= posteriors.max(axis=1, keepdims=True)
    np.exp(posteriors, out=posteriors)
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    sums: Array = posteriors.T @ powers
    return sums


class Fisher(BasePooler):
    """The improved Fisher vector of a diagonal mixture, with ``2 N n_dims`` features.

    It holds the gradients for the means, then for the deviations, each normalised by its Fisher
    information. Their signed square roots are scaled to unit length.
    """

    kind: Literal["fisher"] = "fisher"
    scaler: FrameScaler
    weights: Array
    """(N,)"""
    means: Array
    variances: Array
    """(N, n_dims), like `means`. Both describe scaled frames."""

    def pool(self, frames: Frames) -> Array:
        coefficients = _coefficients(self.weights, self.means, self.variances)
        vectors = np.empty((len(frames), 2 * self.means.size), np.float32)
        for vector, utterance in zip(vectors, frames, strict=True):
            sums = np.zeros(coefficients.T.shape)
            for start in interruptible(range(0, len(utterance), _BLOCK_FRAMES)):
                block = self.scaler.apply(utterance[start : start + _BLOCK_FRAMES])
                sums += _posterior_sums(_powers(block), coefficients)
            vector[:] = self._vector(*_moments(sums))
        return vectors

    def _vector(self, mass: Array, first: Array, second: Array) -> Array:
        shift = first - mass * self.means
        spread = (second - (first + shift) * self.means) / self.variances - mass
        gradients = np.stack([shift / np.sqrt(self.variances), spread / np.sqrt(2)])
        # The usual division by the frame count would cancel in the unit length.
        gradients = (gradients / np.sqrt(self.weights)[:, None]).ravel()
        roots = np.copysign(np.sqrt(np.abs(gradients)), gradients)
        vector: Array = roots / (np.linalg.norm(roots) or 1)
        return vector


def fit_mixture(points: Array, centres: Array) -> tuple[Array, Array, Array]:
    """Give the weights, means and variances that EM reaches on standardised points."""
    # scikit-learn's GaussianMixture takes 1.7 to 2.5 times as long, and cannot floor a variance.
    powers = _powers(points)
    weights = np.full(len(centres), 1 / len(centres))
    means, variances = centres.astype(np.float64), np.ones(centres.shape)
    for _ in range(_EM_STEPS):
        sums = _posterior_sums(powers, _coefficients(weights, means, variances))
        mass, first, second = _moments(sums)
        mass = mass + 1e-6  # A component may be left with no frames.
        weights, means = mass[:, 0] / mass.sum(), first / mass
        variances = np.maximum(second / mass - means**2, _VARIANCE_FLOOR)
    return weights, means, variances


class ResidualBag(BasePooler):
    """For each of N words, the mean difference from it of the frames that are nearest to it.

    This is VLAD (Jégou et al. 2010): a Fisher vector with hard assignment and no variances. But a
    frame finds its word by how it differs from its piece's mean. So the words stand for kinds of
    sound rather than for voices, and suit new speakers as well as those that they were drawn from.
    """

    kind: Literal["residual"] = "residual"
    scaler: FrameScaler
    words: Array
    """(N, n_dims) float32, of scaled frames less their piece's mean."""

    def pool(self, frames: Frames) -> Array:
        bags = np.empty((len(frames), *self.words.shape), np.float32)
        halves = np.vecdot(self.words, self.words) / 2
        for row, bag in enumerate(interruptible(bags)):
            points = self.scaler.apply(frames[row])
            products = points @ self.words.T
            nearest = (products - products.mean(axis=0) - halves).argmax(axis=1)
            members = np.equal.outer(np.arange(len(self.words)), nearest).astype(np.float32)
            counts = members.sum(axis=1, keepdims=True)
            sums = members @ points - counts * self.words
            bag[:] = (sums + _SHRINKAGE / len(points) * sums.sum(axis=0)) / (counts + _SHRINKAGE)
        return bags.reshape(len(frames), -1)


def _centred(frames: Frames, rows: Array, enough: int) -> Frames:
    """Give the first of these pieces that have `enough` frames, each less its own mean."""
    count = np.cumsum(frames.lengths[rows]).searchsorted(enough) + 1
    blocks = (block for _, block in frames.blocks(np.sort(rows[:count])))
    return Frames.of([piece - piece.mean(axis=0) for block in blocks for piece in block])


class FisherStream(BaseStream):
    """How a piece's frames differ from N centres, which each member learns with its own seed.

    If the frames have several parts, such as an encoder's layers, the members take them in turn.
    """

    encoder: Literal["fisher"] = "fisher"
    frontend: FrameFrontEnd = Field(default_factory=Mfcc)
    N: Choices[PositiveInt] = (8, 16, 32, 64)
    """Components of the mixture, or words of the codebook."""
    form: Literal["fisher", "residual"] = "fisher"

    @property
    def shared(self) -> bool:
        return self.form == "residual"

    @property
    def shares_scaler(self) -> bool:
        return self.shared

    def space(self) -> dict[str, tuple[Value, ...]]:
        return {"N": self.N}

    def largest_size(self, frames: Frames, rows: Array) -> int:
        return sample_size(frames, rows, _SAMPLE_FRAMES[self.form]) // _FRAMES_PER_COMPONENT

    def fit(self, fitting: Fitting) -> Iterator[Pooled]:
        largest = self.largest_size(fitting.frames, fitting.rows)
        if fitting.sizes[-1] > largest:
            raise InputError(
                f"The training audio has too few frames for a mixture of N = {fitting.sizes[-1]} "
                f"components. Use an N of at most {largest}."
            )
        rng, n_parts = np.random.default_rng((fitting.seed, fitting.member)), self.frontend.n_parts
        frames, rows, limit = fitting.frames, fitting.rows, _SAMPLE_FRAMES[self.form]
        if self.form == "residual":
            frames = _centred(frames, rng.permutation(rows), 2 * limit)
            rows = np.arange(len(frames))
        sample = sample_frames(frames, rows, rng, limit)
        scaler = FrameScaler.fit(sample, "standard", (fitting.member % n_parts, n_parts))
        points = scaler.apply(sample)
        seeds = spread_words(points, fitting.sizes[-1], rng)
        for size in fitting.sizes:
            centres = kmeans(points, seeds[:size])
            pooler: BasePooler = ResidualBag(scaler=scaler, words=centres)
            if self.form == "fisher":
                weights, means, variances = fit_mixture(points, centres)
                pooler = Fisher(scaler=scaler, weights=weights, means=means, variances=variances)
            yield Pooled(size, pooler, pooler.pool_some(fitting.frames, fitting.wanted))
