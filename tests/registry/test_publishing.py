import shutil
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

import boaw_mlops
from boaw_mlops import BoawError, InputError
from boaw_mlops.corpus.audio import decode, to_wav
from boaw_mlops.registry.probes import Probe
from tests.support import BOAW_ONLY, tiny, working_in


def aliases(name):
    found = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}").get_registered_model(name)
    return {alias: int(version) for alias, version in found.aliases.items()}


def test_versions_aliases_and_the_check_before_registering(manifest, workspace):
    corpus = shutil.copytree(manifest.parent, workspace / "corpus")
    first = boaw_mlops.run(corpus, tiny(BOAW_ONLY))
    assert (first.model_uri, aliases("corpus")) == ("models:/corpus/1", {"champion": 1})

    second = boaw_mlops.run(corpus, tiny(BOAW_ONLY, seed=1))
    assert boaw_mlops.run(corpus, tiny(BOAW_ONLY)) == first
    assert aliases("corpus") == {"champion": 1, "challenger": 2}

    assert boaw_mlops.register(second.run_id, "corpus", "champion") == "models:/corpus/2"
    assert boaw_mlops.register(first.run_id, "other name", "trial") == "models:/other name/1"
    assert (aliases("corpus")["champion"], aliases("other name")) == (2, {"trial": 1})

    for path in corpus.glob("audio/s[67]_*"):
        path.write_bytes(to_wav(np.flip(decode(path)) / 4))
    with pytest.raises(BoawError, match=r"not registered: for audio/s[67]"):
        boaw_mlops.register(first.run_id, "refused")
    shutil.rmtree(corpus)
    with pytest.raises(InputError, match="is not there"):
        boaw_mlops.register(first.run_id, "refused")
    with pytest.raises(Exception, match="not found"):
        aliases("refused")


def test_a_declined_probe_that_was_stored_with_posteriors_still_passes():
    place = {"file": "a.wav", "path": "a.wav", "start": None, "end": None, "speaker": ""}
    probe = Probe(**place, expected={"label": "", "p_a": 0.5, "p_b": 0.5, "status": "silent"})
    assert not probe.fault({"label": "", "p_a": None, "p_b": None, "status": "silent"}, 0)
    assert probe.fault({"label": "a", "p_a": 0.5, "p_b": 0.5, "status": "ok"}, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("0" * 32, "name"), "Cannot find the run"),
        (("' OR 1=1", "name"), "Cannot find the run"),
        (("0" * 32, "a/b"), "cannot be used"),
        (("0" * 32, "name", "latest"), "alias 'latest'"),
    ],
)
def test_bad_arguments_are_named(finished, arguments, message):
    with working_in(finished.folder), pytest.raises(InputError, match=message):
        boaw_mlops.register(*arguments)
