import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from boaw_mlops.frontends import Mfcc
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers import BoawStream
from tests.poolers.fittings import fit, random_frames


def brute_force_counts(utterance, codebooks, a, sigma):
    counts = []
    for columns, words in zip(np.hsplit(utterance, len(codebooks)), codebooks, strict=True):
        distances = ((columns[:, None] - words) ** 2).sum(axis=2)
        nearest = distances.argsort(axis=1).argsort(axis=1) < a
        counts.append((nearest * (np.exp(-distances / (2 * sigma**2)) if sigma else 1)).sum(axis=0))
    return np.concatenate(counts)


@given(
    seed=st.integers(0, 99),
    deltas=st.booleans(),
    a=st.integers(1, 5),
    sigma=st.sampled_from([0, 2]),
    weighting=st.sampled_from(["sqrt", "none", "log"]),
    idf=st.booleans(),
    frame_scaling=st.sampled_from(["standard", "raw", "minmax"]),
)
def test_vectors_match_a_direct_calculation(seed, deltas, **options):
    frames, rows = random_frames(lengths=(20, 9, 14, 3, 25), seed=seed), [0, 1, 3, 4]
    stream = BoawStream(N=24, frontend=Mfcc(deltas=deltas), **options)
    ((_, pooler, vectors),) = fit(stream, frames, rows=rows)
    assert [words.shape for words in pooler.codebooks] == ([(12, 3)] * 2 if deltas else [(24, 6)])

    training = np.vstack([frames[row] for row in rows], dtype=float)
    offset, width = {
        "standard": (training.mean(axis=0), training.std(axis=0)),
        "minmax": (training.min(axis=0), np.ptp(training, axis=0)),
        "raw": (np.zeros(6), 1),
    }[options["frame_scaling"]]
    assignment = pooler.codebooks, options["a"], options["sigma"]
    counts = np.array([brute_force_counts((u - offset) / width, *assignment) for u in frames])
    n = frames.lengths[:, None]
    weighted = {"none": counts / n, "sqrt": np.sqrt(counts / n), "log": np.log10(counts + 1) / n}
    idf = np.log10(len(rows) / (counts[rows] > 1e-38).sum(axis=0)) if options["idf"] else 1
    assert_allclose(vectors, weighted[options["weighting"]] * idf, rtol=1e-4, atol=1e-6)


def test_random_words_are_distinct_training_frames():
    frames = random_frames()
    stream = BoawStream(N=2 * len(frames[2]), frame_scaling="raw")
    words = np.hstack(fit(stream, frames, rows=[2])[0].pooler.codebooks)
    assert sorted(words.tolist()) == sorted(frames[2].tolist())


def test_one_long_recording_takes_over_neither_words_nor_scaler():
    short = random_frames(lengths=[50] * 95)
    frames = Frames.of([*short, random_frames(lengths=[50_000], seed=1)[0] + 100])
    pooler = fit(BoawStream(N=1024), frames)[0].pooler
    first_column = pooler.codebooks[0][:, 0] * pooler.scaler.width[0] + pooler.scaler.offset[0]
    assert np.mean(first_column > 50) == pytest.approx(0.05, abs=0.03)
    assert_allclose(pooler.scaler.offset, 3 + 0.05 * 100, atol=0.3)


def test_a_memory_map_is_encoded_in_blocks(tmp_path):
    stream = BoawStream(N=12)
    few = random_frames(lengths=[3000, 40_000, 7000], n_dims=8)
    fit(stream, few)  # Compiling the kernel takes memory too.
    repeated = Frames.of(list(few) * 16)
    np.save(tmp_path / "frames.npy", repeated.values)
    frames = Frames(np.load(tmp_path / "frames.npy", mmap_mode="r"), repeated.offsets)

    tracemalloc.start()
    ((_, pooler, vectors),) = fit(stream, frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < frames.values.nbytes / 2
    singly = [pooler.pool(Frames.of([utterance]))[0] for utterance in few]
    assert_array_equal(vectors, singly * 16)


def test_lists_are_searched_and_single_values_fixed():
    space = BoawStream(N=64, a=[10, 5], idf=[True, False], sigma=2).space()
    assert space == {
        "N": (64,),
        "a": (5, 10),
        "codebook": ("random",),
        "frame_scaling": ("standard",),
        "sigma": (2.0,),
        "weighting": ("sqrt",),
        "idf": (False, True),
    }


def test_the_codebook_is_shared_only_on_request():
    assert not BoawStream().shared
    assert BoawStream(shared_codebook=True).shared


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"N": [64, 129]}, "N = 129 is shared equally"),
        ({"N": [20, 64], "a": [5, 10]}, "Use an N above 20"),
        ({"sigma": -1}, "greater than or equal to 0"),
        ({"borrowed": "some/folder"}, "pattern"),
    ],
)
def test_unusable_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        BoawStream(**settings)


def test_kept_counts_serve_the_same_codebook_and_no_other(cache, monkeypatch):
    frames, stream = random_frames(lengths=(40, 3000)), BoawStream(N=[16, 32])
    keeping = stream.model_copy(update={"keep_counts": True})
    for seed, sizes in ((0, [16]), (1, [16, 32]), (0, [16, 32])):
        expected = fit(stream, frames, seed=seed, sizes=sizes)
        kept = fit(keeping, frames, seed=seed, sizes=sizes, cache=cache)
        assert_array_equal(*(np.hstack([each.vectors for each in x]) for x in (kept, expected)))
    monkeypatch.setattr("boaw_mlops.poolers.bag.count_words", None)
    assert_array_equal(fit(keeping, frames, cache=cache)[1].vectors, expected[1].vectors)
