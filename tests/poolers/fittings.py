"""Small synthetic frames, and a short way to fit a stream on them."""

import numpy as np

from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.base import Fitting


def random_frames(lengths=(40, 55, 31, 62, 48, 37, 50, 44), n_dims=6, seed=0):
    rng = np.random.default_rng(seed)
    scale = np.arange(1, n_dims + 1)
    return Frames.of([3 + scale * rng.normal(size=(length, n_dims)) for length in lengths])


def fit(stream, frames, *, rows=None, sizes=None, member=0, seed=0, cache=None):
    """Fit at the first value of each option, and give the results for all sizes."""
    space = stream.space()
    all_sizes = space.pop("N", [0])
    fitting = Fitting(
        frames=frames,
        frames_key="frames",
        rows=np.arange(len(frames)) if rows is None else np.array(rows),
        speakers=["speaker"] * len(frames),
        member=member,
        seed=seed,
        options={name: values[0] for name, values in space.items()},
        sizes=sizes or all_sizes,
        cache=cache,
    )
    return list(stream.fit(fitting))
