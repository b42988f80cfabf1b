"""What holds for every front end that works on audio."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from threading import Event

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from boaw_mlops.base.interruption import run_until
from boaw_mlops.corpus.audio import MIN_SECONDS
from boaw_mlops.frontends import FrontEnd, Functionals, Mfcc, OpenSmile, Voiceprint, spectra
from tests.frontends.signals import noise, voice

BUILT_IN = [Mfcc(), Functionals(), Voiceprint()]
needs_smile = pytest.mark.skipif(not find_spec("opensmile"), reason="needs the opensmile extra")
WIDTHS = [
    (Mfcc(), 26),
    (Mfcc(coefficients=23, deltas=False), 24),
    (Functionals(), 1836),
    (Voiceprint(), 60),
    pytest.param(OpenSmile(), 6373, marks=needs_smile),
    pytest.param(OpenSmile(features="egemaps"), 88, marks=needs_smile),
    pytest.param(OpenSmile(features="compare-frames"), 130, marks=needs_smile),
]
AWKWARD = {
    "silence": np.zeros(8000, np.float32),
    "half silence": np.concatenate([voice(0.25, 150), np.zeros(4000, np.float32)]),
    "clipping": np.clip(100 * voice(0.5, 150), -1, 1),
    "constant": np.ones(8000, np.float32),
    "shortest": noise(MIN_SECONDS),
    "scaled like integers": voice(0.5, 150) * 2**17,
}


@pytest.mark.parametrize(("frontend", "width"), WIDTHS, ids=repr)
def test_awkward_audio_gives_finite_rows(frontend, width):
    for name, samples in AWKWARD.items():
        rows = frontend.extract(samples)
        assert (rows.dtype, rows.shape[1]) == (np.float32, width), name
        assert np.isfinite(rows).all(), name
        assert (len(rows) > 1) == frontend.gives_frames, name


@pytest.mark.parametrize(("frontend", "width"), WIDTHS, ids=repr)
def test_extraction_can_be_called_off(frontend, width):
    (stop := Event()).set()
    assert run_until(stop, lambda: frontend.extract(noise(1))) is None


@pytest.mark.parametrize(("frontend", "width"), WIDTHS, ids=repr)
def test_settings_survive_json(frontend, width):
    assert TypeAdapter(FrontEnd).validate_json(frontend.model_dump_json()) == frontend


@pytest.mark.parametrize("settings", [{"kind": "plp"}, {"kind": "mfcc", "coefficients": 26}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        TypeAdapter(FrontEnd).validate_python(settings)


@pytest.mark.parametrize("frontend", BUILT_IN, ids=repr)
def test_block_edges_leave_no_trace(frontend, monkeypatch):
    samples = np.concatenate([voice(0.5, 120), noise(0.3), voice(0.4, 200)])
    whole = frontend.extract(samples)
    monkeypatch.setattr(spectra, "BLOCK", 16)
    np.testing.assert_allclose(frontend.extract(samples), whole, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("frontend", BUILT_IN, ids=repr)
def test_threads_agree_with_one(frontend):
    clips = [noise(0.5, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(frontend.extract, clips))
    np.testing.assert_array_equal(together, [frontend.extract(clip) for clip in clips])


@pytest.mark.parametrize("frontend", BUILT_IN, ids=repr)
def test_long_audio_needs_little_more_memory_than_its_samples(frontend):
    samples = noise(300)
    frontend.extract(samples[:1600])
    tracemalloc.start()
    try:
        frontend.extract(samples)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * samples.nbytes  # Whole spectra alone would take over six times as much.


def test_importing_loads_no_heavy_library():
    code = "import sys, boaw_mlops.frontends.extraction; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"librosa", "opensmile", "torch", "transformers"} & set(run.stdout.split())
