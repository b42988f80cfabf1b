import numpy as np
import pytest

import boaw_mlops


@pytest.mark.slow
def test_the_default_run_on_emodb_is_far_above_chance(corpora, workspace):
    """It downloads Whisper."""
    summary = boaw_mlops.run(corpora / "emodb4" / "manifest.csv")
    boaw = summary.streams["boaw"]
    assert len(boaw.member_test) == 10
    assert summary.test > 0.9
    assert min(boaw.test, np.mean(boaw.member_test)) > 0.7
