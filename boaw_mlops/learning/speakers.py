"""Finding out which utterances share a speaker, so that they can be scaled together."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array, Record

_LABEL_WEIGHT = 10
"""How much more than other variation within a speaker the variation with the label is damped."""
_SHRINKAGE = 0.3
"""Of the covariance towards its diagonal, since a few speakers estimate it poorly."""
_MERGE_BELOW = 0.9
"""Mean cosine distance. High, because splitting a speaker by label erases the label, whereas
merging two speakers only forgoes some of the gain."""
_MOST_LINKED = 4000
"""Linking takes quadratic memory, so further utterances join the cluster nearest to them."""


class SpeakerSpace(Record):
    """Coordinates for voiceprints in which words and labels count little, and voices much."""

    centre: Array
    """(n_dims,) the average training speaker."""
    whitening: Array
    """(n_dims, n_dims)."""

    @classmethod
    def fit(cls, voiceprints: Array, speakers: Sequence[str], labels: Sequence[str]) -> Self:
        """Whiten the variation of (n, n_dims) voiceprints within each training speaker."""
        voiceprints = voiceprints.astype(np.float64)
        speaker = _codes(speakers)
        voices = _means(voiceprints, speaker)
        residuals = voiceprints - voices[speaker]
        deviation = residuals.std(axis=0)
        deviation[deviation == 0] = 1
        residuals /= deviation

        cell = _codes(speaker * len(labels) + _codes(labels))
        by_label = _means(residuals, cell)[cell]
        covariance = (residuals.T @ residuals + _LABEL_WEIGHT * by_label.T @ by_label) / len(labels)
        shrunk = (1 - _SHRINKAGE) * covariance + _SHRINKAGE * np.eye(len(covariance))
        variances, axes = np.linalg.eigh(shrunk)
        whitening = axes / np.sqrt(variances) / deviation[:, None]
        return cls(centre=voices.mean(axis=0), whitening=whitening)

    def cluster(self, voiceprints: Array) -> Array:
        """Number the speakers of (n, n_dims) voiceprints from 0, whatever the order of the rows."""
        distinct, rows = np.unique(voiceprints, axis=0, return_inverse=True)
        if len(distinct) < 2:
            return np.zeros(len(voiceprints), np.int64)
        points = (distinct - self.centre) @ self.whitening
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
        step = -(-len(points) // _MOST_LINKED)
        linked = _link(points[::step])
        found = np.argmax(points @ _means(points[::step], linked).T, axis=1)
        found[::step] = linked
        return np.asarray(found[rows.ravel()], np.int64)


def clustering_quality(true: Sequence[str], found: Sequence[str] | Array) -> dict[str, float]:
    """Compare found clusters with the true speakers.

    >>> clustering_quality(["a", "a", "b", "b"], np.array([0, 0, 0, 0]))
    {'adjusted_rand_index': 0.0, 'purity': 0.5, 'speakers_true': 2.0, 'speakers_found': 1.0}
    """
    from sklearn.metrics import cluster  # A served model has no scikit-learn.

    counts = cluster.contingency_matrix(true, found)
    return {
        "adjusted_rand_index": float(cluster.adjusted_rand_score(true, found)),
        "purity": float(counts.max(axis=0).sum() / len(true)),
        "speakers_true": float(counts.shape[0]),
        "speakers_found": float(counts.shape[1]),
    }


def _link(points: Array) -> Array:
    """Cluster unit vectors by average linkage."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist

    # Half the squared distance is the cosine distance, and is also defined at the centre.
    tree = linkage(pdist(points, "sqeuclidean") / 2, "average")
    return _codes(fcluster(tree, _MERGE_BELOW, "distance"))


def _codes(names: Sequence[str] | Array) -> Array:
    return np.unique(names, return_inverse=True)[1]


def _means(vectors: Array, owners: Array) -> Array:
    """Give the mean vector of each of the owners 0, 1, ..."""
    sums = np.zeros((owners.max() + 1, vectors.shape[1]))
    np.add.at(sums, owners, vectors)
    return sums / np.bincount(owners)[:, None]
