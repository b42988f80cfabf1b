"""A front end's `revision` stands for its numbers, and stored models hold it to that."""

from pathlib import Path

import numpy as np
import pytest

from boaw_mlops.errors import InputError
from boaw_mlops.frontends import Functionals, Mfcc, OpenSmile, Voiceprint
from boaw_mlops.model.storage import read_model, write_model
from tests.frontends.signals import noise, voice

STORED = Path(__file__).parents[1] / "model" / "format-1"
# Never edit a line. If numbers must change, raise the revision and add a line for it.
SKETCHES = {
    ("mfcc", 1): [31.848, -1.426, -14.512, -10.251],
    ("functionals", 1): [14.977, 3.47, -8.805, 5.616],
    ("voiceprint", 1): [4.907, -0.835, 1.932, 4.34],
    ("opensmile", 1): [-43.34, -7.305, 46.114, -10.325],
    ("pretrained", 1): [0.312, 1.107, 0.164, 1.875],
}


def built_in(kind):
    if kind == "pretrained":
        return read_model(STORED / "encoder" / "data").frontends[kind]
    if kind == "opensmile":
        pytest.importorskip("opensmile")
        return OpenSmile(features="egemaps")
    return {"mfcc": Mfcc, "functionals": Functionals, "voiceprint": Voiceprint}[kind]()


def sketch(frontend):
    """Give four sums, each of which has a share of every number."""
    samples = np.concatenate([voice(0.5, 120), noise(0.3), voice(0.4, 200)])
    values = np.arcsinh(frontend.extract(samples).ravel(), dtype=float)
    return np.cos(np.outer([1, 2, 3, 4], np.arange(len(values)))) @ values


@pytest.mark.parametrize("kind", sorted({kind for kind, _ in SKETCHES}))
def test_numbers_change_only_with_the_revision(kind):
    frontend = built_in(kind)
    np.testing.assert_allclose(sketch(frontend), SKETCHES[kind, frontend.revision], atol=0.01)


@pytest.mark.parametrize("frontend", [Mfcc, Functionals, Voiceprint])
def test_a_model_is_refused_by_code_with_another_revision(frontend, tmp_path, monkeypatch):
    model = read_model(STORED / "classifier" / "data")
    with monkeypatch.context() as later:
        later.setattr(frontend, "revision", 2)
        with pytest.raises(InputError, match=rf"revision 1 of .*{frontend().kind}.* revision 2"):
            read_model(STORED / "classifier" / "data")
        write_model(model, tmp_path / "model")
        read_model(tmp_path / "model")
    with pytest.raises(InputError, match=r"revision 2 of .* revision 1"):
        read_model(tmp_path / "model")
