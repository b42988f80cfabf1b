"""Whisper in integers. `test_pretrained.py` holds the float graph to transformers."""

import os
import subprocess
import sys
from threading import Event

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import zscore

from boaw_mlops.base.interruption import run_until
from boaw_mlops.base.records import dump, parse
from boaw_mlops.frontends import Pretrained
from boaw_mlops.frontends.spectra import Analysis
from boaw_mlops.frontends.whisper import Network, quantised
from tests.frontends.signals import noise, voice
from tests.frontends.whispers import write_whisper

CLIPS = [voice(0.3 + i / 10, 100 + 20 * i) for i in range(8)] + [noise(2.5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(write_whisper(tmp_path_factory.mktemp("whisper")))


def summaries(**settings):
    return np.array([Pretrained(**settings).extract(clip) for clip in CLIPS])


def test_integers_are_close_to_floats(folder):
    exact, rounded = summaries(model=folder), summaries(model=folder, precision="int8")
    errors = np.abs(rounded - exact).mean(axis=(0, 2)) / exact.std(axis=0).mean(axis=1)
    assert errors[0] == 0
    assert 0 < errors[1:].min() <= errors.max() < 0.25


@given(arrays(np.float32, (3, 5), elements=st.floats(-100, 100, width=32, allow_subnormal=False)))
def test_weights_keep_to_seven_bits_and_half_a_step(weights):
    integers, steps = quantised("fc.weight", weights).values()
    assert np.abs(integers).max() <= 63
    assert (np.abs(integers * steps[:, None] - weights) <= 0.501 * steps[:, None]).all()


def test_numbers_depend_neither_on_other_clips_nor_on_later_blocks(folder, workers):
    frontend = Pretrained(model=folder, precision="int8")
    expected = summaries(model=folder, precision="int8")
    backwards = list(workers.executor.map(frontend.extract, CLIPS[::-1]))
    np.testing.assert_array_equal(backwards[::-1], expected)
    np.testing.assert_allclose(frontend.up_to(3).extract(CLIPS[0]), expected[0, :4], atol=1e-6)


def test_one_long_clip_is_called_off_between_its_chunks(folder, monkeypatch):
    stop, heard, states = Event(), [], Network.states

    def states_then_stop(network, samples):
        heard.append(len(samples))
        stop.set()
        return states(network, samples)

    monkeypatch.setattr(Network, "states", states_then_stop)
    assert run_until(stop, lambda: Pretrained(model=folder).extract(noise(10))) is None
    assert heard == [32_000]


def test_a_bundle_holds_integers_of_the_used_blocks_alone(folder):
    frontend = Pretrained(model=folder, precision="int8", last_layer=2)
    served = parse(Pretrained, *dump(frontend.bundled()))
    matrices = {n: w for n, w in served.bundle.weights.items() if "layers" in n and w.ndim == 2}
    assert {w.dtype.name for w in matrices.values()} == {"int8"}
    assert {name.split(".")[1] for name in matrices} == {"0", "1"}
    np.testing.assert_array_equal(served.extract(CLIPS[0]), frontend.extract(CLIPS[0]))
    assert served.identity() == frontend.identity() != frontend.up_to(3).identity()
    assert frontend.identity() != Pretrained(model=folder, last_layer=2).identity()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_weights_in_half_precision_give_the_same(folder, tmp_path, dtype):
    halved = summaries(model=str(write_whisper(tmp_path, dtype=dtype)))
    np.testing.assert_array_equal(halved, summaries(model=folder))


def test_arms_kernels_that_quantise_by_row_are_off(folder):
    options = Pretrained(model=folder, precision="int8")._network()._session.get_session_options()
    assert options.get_session_config_entry("mlas.disable_kleidiai") == "1"


def test_the_runtimes_telemetry_is_off_before_it_loads(tmp_path):
    script = """
import os, sys
class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY") != "1")
sys.meta_path.insert(0, Watcher())
import boaw_mlops.frontends.whisper
sys.exit("never imported")
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize("clip", [CLIPS[3], CLIPS[-1]], ids=["short", "in two chunks"])
def test_frames_and_summaries_of_a_short_clip_share_one_pass(folder, clip, monkeypatch):
    both = Pretrained(model=folder, last_layer=4), Pretrained(model=folder, layers="auto")
    apart, passes, states = [each.extract(clip) for each in both], [], Network.states
    monkeypatch.setattr(Network, "states", lambda *given: passes.append(1) or states(*given))
    analysis = Analysis(clip)
    for frontend, expected in zip(both, apart, strict=True):
        np.testing.assert_array_equal(frontend.extract_from(analysis), expected)
    assert len(passes) == (1 if len(clip) < 32_000 else 4)


def test_layers_are_normalised_means_of_five_frames(folder):
    frames = Pretrained(model=folder, layers="auto").extract(CLIPS[2])
    assert frames.shape == (5, 3 * 32)
    for part, layer in enumerate([2, 3, 4]):
        means = Pretrained(model=folder, layer=layer).extract(CLIPS[2]).reshape(5, 5, 32).mean(1)
        np.testing.assert_allclose(np.hsplit(frames, 3)[part], zscore(means, axis=1), atol=1e-4)
