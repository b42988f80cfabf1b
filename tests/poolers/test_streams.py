"""What every seeded stream promises."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydantic import TypeAdapter, ValidationError

from boaw_mlops.base.records import Record, digest, dump, parse
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers import BoawStream, FisherStream, Pooler, Stream
from tests.poolers.fittings import fit, random_frames

SIZES = (12, 16, 40)
STREAMS = {
    "default": BoawStream(N=SIZES),
    "spread": BoawStream(N=SIZES, codebook="kmeans++", frame_scaling="minmax", idf=True, a=1),
    "kmeans": BoawStream(N=SIZES, codebook="kmeans", frame_scaling="raw", weighting="log"),
    "soft": BoawStream(
        N=SIZES, sigma=1.5, weighting="none", frontend={"kind": "mfcc", "deltas": 0}
    ),
    "fisher": FisherStream(N=(2, 3, 8)),
    "residual": FisherStream(N=(2, 3, 8), form="residual"),
}


class Stored(Record):
    pooler: Pooler


@pytest.fixture(params=STREAMS)
def stream(request):
    return STREAMS[request.param]


def test_held_out_frames_never_reach_the_pooler(stream):
    frames, rows = random_frames(), [0, 2, 3, 6]
    other = random_frames(lengths=[900], seed=1)[0] + 1000
    changed = Frames.of([each if i in rows else other for i, each in enumerate(frames)])
    results = zip(fit(stream, frames, rows=rows), fit(stream, changed, rows=rows), strict=True)
    for before, after in results:
        assert digest(before.pooler) == digest(after.pooler)
        assert_array_equal(before.vectors[rows], after.vectors[rows])
        assert not np.array_equal(before.vectors[1], after.vectors[1])


def test_a_size_does_not_depend_on_the_other_sizes(stream):
    frames = random_frames()
    together = fit(stream, frames)
    assert tuple(each.size for each in together) == stream.N
    for size, pooler, vectors in together:
        (alone,) = fit(stream, frames, sizes=[size])
        assert digest(alone.pooler) == digest(pooler)
        assert_array_equal(alone.vectors, vectors)


def test_a_stored_pooler_gives_each_utterance_its_fitted_vector(stream):
    frames = random_frames(lengths=(80, 1, 70, 95))
    for _, pooler, vectors in fit(stream, frames):
        loaded = parse(Stored, *dump(Stored(pooler=pooler))).pooler
        singly = np.vstack([loaded.pool(Frames.of([each])) for each in frames])
        assert_array_equal(singly, vectors, strict=True)
        assert vectors.dtype == np.float32


def test_seed_and_member_each_change_the_pooler(stream):
    frames = random_frames()
    draws = [(0, 0), (0, 1), (1, 0)]
    assert len({digest(fit(stream, frames, seed=s, member=m)[-1].pooler) for s, m in draws}) == 3


def test_identical_frames_give_finite_vectors(stream):
    silence = Frames.of([np.full((50, 6), -23.0)] * 3)
    assert all(np.isfinite(each.vectors).all() for each in fit(stream, silence))


def test_the_largest_size_fits_and_a_larger_is_refused(stream):
    frames, rows = random_frames(), np.array([0, 2])
    largest = stream.largest_size(frames, rows)
    assert fit(stream, frames, rows=rows, sizes=[largest])[0].size == largest
    with pytest.raises(InputError, match=f"at most {largest}"):
        fit(stream, frames, rows=rows, sizes=[largest + 2])


def test_frames_of_another_width_are_refused(stream):
    pooler = fit(stream, random_frames())[0].pooler
    with pytest.raises(InputError, match="8 values each"):
        pooler.pool(random_frames(n_dims=8))


@pytest.mark.parametrize("pooler", ["boaw", "fisher"])
def test_a_front_end_without_frames_is_refused(pooler):
    settings = {"encoder": pooler, "frontend": {"kind": "functionals"}}
    with pytest.raises(ValidationError, match="needs frames, but the front end Functionals"):
        TypeAdapter(Stream).validate_python(settings)


def test_importing_the_poolers_and_the_model_loads_no_heavy_library():
    heavy = {"numba", "sklearn", "torch", "scipy.stats", "scipy.optimize", "scipy.special"}
    script = f"import sys, boaw_mlops.model.model; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
