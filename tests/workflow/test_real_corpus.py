import numpy as np
import pytest

import boaw_mlops


@pytest.mark.slow
def test_the_default_holds_on_real_speech_and_declines_other_sound(corpora, workspace):
    """It downloads Whisper."""
    settings = boaw_mlops.load_settings(changes={"robustness_clips": 24, "augmentation.copies": 1})
    summary = boaw_mlops.run(corpora / "emodb4" / "manifest.csv", settings)
    boaw = summary.streams["boaw"]
    assert (boaw.hopeless, boaw.weight) == (True, 0)
    assert (summary.test > 0.9, summary.declined) == (True, 0)
    assert min(summary.robustness.values()) > 0.8
    assert boaw.test > 0.65

    model = boaw_mlops.load_model(summary.model_uri)
    sounds = [np.sin(np.arange(16_000) / 6) / 4, np.random.default_rng(0).normal(0, 0.1, 16_000)]
    assert set(model.predict(sounds, sample_rate=16_000)["status"]) == {"unfamiliar"}
    assert set(model.predict(sorted(corpora.glob("nemo/audio/*"))[::150])["status"]) == {"ok"}
