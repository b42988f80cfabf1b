import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import boaw_mlops
from boaw_mlops.errors import InputError
from boaw_mlops.poolers.kernel import simd, steps
from boaw_mlops.poolers.kernel.layout import Codebook, Output, Tile
from boaw_mlops.poolers.kernel.quantise import count_words, nearest_words
from boaw_mlops.poolers.kernel.steps import compiled


def plain(rng, shape):
    return rng.standard_normal(shape)


def offset(rng, shape):
    return 1e4 + rng.standard_normal(shape)


def far_clusters(rng, shape):
    """No centre is near all points, so scores alone cannot tell neighbours apart."""
    return rng.choice([-1e4, 0, 3e3], (shape[0], 1)) + rng.standard_normal(shape)


def uneven_scales(rng, shape):
    return rng.standard_normal(shape) * 10 ** rng.uniform(-6, 7, shape[1])


def outliers(rng, shape):
    return rng.standard_normal(shape) * np.where(rng.random((shape[0], 1)) < 0.03, 1e12, 1)


def silence(rng, shape):
    return np.where(rng.random((shape[0], 1)) < 0.5, -23.03, rng.standard_normal(shape))


def lattice(rng, shape):
    """Distances are small integers, so they are exact in float32 and often tie."""
    return 1000 + rng.integers(-2, 3, shape)


KINDS = [plain, offset, far_clusters, uneven_scales, outliers, silence, lattice]


def sample(kind, n_frames, n_words, n_dims, seed=0):
    points = kind(np.random.default_rng(seed), (n_frames + n_words, n_dims)).astype(np.float32)
    return points[:n_frames], points[n_frames:]


def problems(kinds=KINDS):
    return st.builds(
        sample,
        st.sampled_from(kinds),
        n_frames=st.integers(1, 150),
        n_words=st.integers(1, 20) | st.integers(21, 700),
        n_dims=st.integers(1, 26) | st.sampled_from([65, 512]),
        seed=st.integers(0, 1000),
    )


def brute_force(frames, words, a):
    distances = cdist(frames.astype(np.float64), words.astype(np.float64), "sqeuclidean")
    indices = np.argsort(distances, axis=1, kind="stable")[:, :a]
    return indices, distances


def brute_force_bags(frames, offsets, words, a, sigma):
    indices, distances = brute_force(frames, words, a)
    nearest = np.take_along_axis(distances, indices, axis=1)
    weights = np.exp(-nearest / (2 * sigma**2)) if sigma else np.ones_like(nearest)
    bags = np.zeros((len(offsets) - 1, len(words)))
    for bag, start, stop in zip(bags, offsets, offsets[1:], strict=False):
        np.add.at(bag, indices[start:stop], weights[start:stop])
    return bags


def draw_offsets_and_sizes(data, frames, words):
    offsets = sorted(data.draw(st.lists(st.integers(0, len(frames)), min_size=2, max_size=8)))
    sizes = sorted(data.draw(st.sets(st.integers(1, len(words)), min_size=1, max_size=6)))
    return np.array(offsets), sizes


@settings(max_examples=200)
@given(problems(), st.integers(1, 24))
def test_nearest_words_are_the_oracles_apart_from_ties(problem, a):
    frames, words = problem
    indices, distances = nearest_words(frames, words, a)
    expected, true = brute_force(frames, words, a)
    found = np.take_along_axis(true, indices, axis=1)
    assert (indices.dtype, distances.dtype) == (np.int32, np.float32)
    assert all(len(set(row)) == min(a, len(words)) for row in indices.tolist())
    assert_allclose(found, np.take_along_axis(true, expected, axis=1), rtol=2e-6)
    assert_allclose(distances, found, rtol=1e-5)


@settings(max_examples=60)
@given(problems([lattice]), st.integers(1, 24))
def test_ties_go_to_the_lower_index(problem, a):
    assert_array_equal(nearest_words(*problem, a)[0], brute_force(*problem, a)[0])


@settings(max_examples=60)
@given(problems(), st.integers(1, 8))
def test_screening_never_drops_a_word_that_a_full_ranking_keeps(problem, a):
    frames, words = problem[0][:20], problem[1]
    full = nearest_words(frames, words, len(words))
    for screened, ranked in zip(nearest_words(frames, words, a), full, strict=True):
        assert_array_equal(screened, ranked[:, :a])


@settings(max_examples=100)
@given(problems([lattice]), st.integers(1, 12), st.sampled_from([0, 3.0, 40.0]), st.data())
def test_nested_bags_are_the_oracles(problem, a, sigma, data):
    frames, words = problem
    offsets, sizes = draw_offsets_and_sizes(data, frames, words)
    nested = count_words(frames, offsets, words, sizes=sizes, a=a, sigma=sigma)
    for size, bags in zip(sizes, nested, strict=True):
        expected = brute_force_bags(frames, offsets, words[:size], a, sigma)
        assert bags.dtype == np.float32
        assert_allclose(bags, expected, rtol=1e-5, atol=1e-35)


@pytest.mark.parametrize("kind", [offset, far_clusters])
def test_gaussian_weights_survive_large_offsets(kind):
    frames, words = sample(kind, 200, 300, 13)
    [bags] = count_words(frames, [0, 80, 200], words, sizes=[300], a=5, sigma=2.0)
    assert_allclose(bags, brute_force_bags(frames, [0, 80, 200], words, 5, 2.0), rtol=1e-5)


@settings(max_examples=60)
@given(problems(), st.integers(1, 8), st.sampled_from([0, 3.0]), st.data())
def test_a_bag_is_the_same_bits_whatever_else_is_in_the_call(problem, a, sigma, data):
    frames, words = problem
    offsets, sizes = draw_offsets_and_sizes(data, frames, words)
    nested = count_words(frames, offsets, words, sizes=sizes, a=a, sigma=sigma)
    for size, bags in zip(sizes, nested, strict=True):
        for bag, start, stop in zip(bags, offsets, offsets[1:], strict=False):
            [[alone]] = count_words(
                frames[start:stop], [0, stop - start], words[:size], sizes=[size], a=a, sigma=sigma
            )
            assert_array_equal(bag, alone)


def test_words_that_come_ever_nearer_fill_the_queue():
    words = np.arange(1001.0, 0, -1)[:, None]
    indices, distances = nearest_words(np.zeros((100, 1)), words, 2)
    assert indices.tolist() == [[1000, 999]] * 100
    assert distances.tolist() == [[1, 4]] * 100


def test_nothing_but_silence_goes_to_the_first_words():
    [bags] = count_words(np.zeros((70, 13)), [0, 70], np.zeros((99, 13)), sizes=[99], a=3)
    assert bags.tolist() == [[70] * 3 + [0] * 96]


def test_no_frames_give_empty_results():
    frames, words = sample(plain, 0, 4, 3)
    assert nearest_words(frames, words, 2)[0].shape == (0, 2)
    assert count_words(frames, [0, 0], words, sizes=[4], a=2)[0].tolist() == [[0] * 4]


def test_one_compilation_serves_every_kind_of_array(tmp_path):
    frames, words = sample(lattice, 50, 40, 6)
    np.save(tmp_path / "wide.npy", np.hstack([frames + 1, frames]))
    np.save(tmp_path / "words.npy", words)
    mapped = np.load(tmp_path / "wide.npy", mmap_mode="r")[:, 6:]
    for pair in [
        (mapped, np.load(tmp_path / "words.npy", mmap_mode="r")),
        (np.asfortranarray(frames), np.asfortranarray(words)),
        (frames[::-1].copy()[::-1], words.astype(int)),
        (frames.astype(np.float64), words.astype(np.float64)),
    ]:
        assert_array_equal(nearest_words(*pair, 3)[0], brute_force(frames, words, 3)[0])
    assert words.flags.writeable
    assert len(steps.compiled().signatures) == 1


def test_threads_do_not_disturb_each_other():
    pairs = [sample(plain, 3000, 500, 13, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as executor:
        together = list(executor.map(lambda pair: nearest_words(*pair, 5)[0], pairs))
    assert_array_equal(together, [nearest_words(*pair, 5)[0] for pair in pairs])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": 0}, "a = 0"),
        ({"sigma": -1.0}, "sigma"),
        ({"sigma": np.nan}, "sigma"),
        ({"sizes": []}, "Sizes"),
        ({"sizes": [0, 2]}, "Sizes"),
        ({"sizes": [3, 2]}, "Sizes"),
        ({"sizes": [5]}, "at most 4 words"),
        ({"offsets": []}, "Offsets"),
        ({"offsets": [-1, 3]}, "Offsets"),
        ({"offsets": [0, 2, 1]}, "Offsets"),
        ({"offsets": [0, 4]}, "within the 3 frames"),
        ({"frames": np.zeros((3, 1))}, r"shape \(3, 1\)"),
        ({"frames": np.array([[0, 0], [0, np.nan], [0, 0]])}, "frames hold nan"),
        ({"frames": np.full((3, 2), 1e30)}, "frames hold 1e.30"),
        ({"words": np.full((4, 2), -np.inf)}, "codewords hold -inf"),
    ],
)
def test_bad_input_is_refused(change, message):
    good = {"frames": np.zeros((3, 2)), "offsets": [0, 3], "words": np.zeros((4, 2))}
    with pytest.raises(InputError, match=message):
        count_words(**good | {"sizes": [4], "a": 1} | change)


def run_python(code, folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if "NUMBA_" not in name}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def installation(tmp_path):
    package = Path(boaw_mlops.__file__).parent
    shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def check_against_oracle(installation, lanes, **variables):
    for file in __file__, Path(__file__).parents[2] / "conftest.py":
        shutil.copy(file, installation)
    code = f"""
import sys, pytest
from boaw_mlops.poolers.kernel import steps
assert steps.LANES == {lanes}
steps.compiled()
sys.exit(pytest.main(["test_quantise.py", "-x", "-k", "oracles"]))
"""
    run_python(code, installation, **variables)


def is_cached(installation):
    """Stop as soon as Numba begins to compile, which takes seconds."""
    code = """
import os, numpy as np
from numba.core import event
from boaw_mlops.poolers.kernel import quantise
assert quantise.__file__.startswith(os.getcwd())

class Stop(event.Listener):
    on_start = on_end = lambda *_: os._exit(0)

event.register("numba:compile", Stop())
assert quantise.nearest_words(np.eye(3), np.eye(3)[::-1], 1)[0].tolist() == [[2], [1], [0]]
print("cached")
"""
    return run_python(code, installation) == "cached\n"


@pytest.mark.slow
def test_kernel_is_right_on_a_generic_processor_with_nowhere_to_cache_it(installation):
    # A file in place of each folder stops even root, whom permissions would not.
    blocked = installation / "boaw_mlops/poolers/kernel/__pycache__"
    blocked.touch()
    nowhere = {"HOME": blocked, "XDG_CACHE_HOME": blocked}
    check_against_oracle(installation, 4, NUMBA_CPU_NAME="generic", **nowhere)
    assert not list(installation.rglob("*.nbi"))


@pytest.mark.slow
def test_kernel_is_right_in_other_layouts_and_is_reused_until_a_file_changes(installation):
    """Those of AVX-512, AVX2 and NEON. The other tests use this processor's."""
    kernel = installation / "boaw_mlops/poolers/kernel"
    source = (kernel / "simd.py").read_text()
    for layout in {(16, 4), (8, 3), (4, 5)} - {(simd.LANES, simd.VECTORS)}:
        # LLVM splits vectors that are wider than the registers, so any processor can run these.
        (kernel / "simd.py").write_text(source.replace("= _layout()", f"= {layout}"))
        assert not is_cached(installation)
        check_against_oracle(installation, layout[0])
    assert is_cached(installation)
    with (kernel / "layout.py").open("a") as file:  # Numba itself watches only `steps.py`.
        file.write("# A new release.\n")
    assert not is_cached(installation)


@pytest.mark.parametrize("n_words", [1, 2, 5, 7])
def test_no_word_beyond_the_codebook_is_read(n_words):
    """Whatever is in the shortlist may be measured, and the page after the words may be absent."""
    frames = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    tile, shape = Tile.empty(n_words, 3, 1), (len(frames), 1)
    found = Output(np.empty(shape, np.int32), np.empty(shape, np.float32))
    compiled()(frames, Codebook.of(frames[:n_words]), np.array([n_words]), tile, found)
    assert tile.shortlist.max() == n_words - 1
