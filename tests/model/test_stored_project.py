"""What release 0.2.0 stored must open in every later release. Never regenerate these files.

The project has four jobs on a corpus from `boaw_mlops.corpus.synthetic`. Its reports and figures
were left out for their size.
"""

import json
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

import boaw_mlops
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.audio import decode
from boaw_mlops.tracking.connection import connect, download
from boaw_mlops.training.summary import JobSummary
from tests.support import working_in
from tests.tracking.projects import unpack

STORED = Path(__file__).parent / "format-2"
FACTS = json.loads((STORED / "project.json").read_bytes())
TABLES = {"moods": "manifest", "encoder": "manifest", "levels": "levels", "patients": "patients"}


@pytest.fixture(scope="module", autouse=True)
def project(tmp_path_factory):
    with working_in(unpack(tmp_path_factory.mktemp("released"), STORED)) as folder:
        yield folder


def assert_stored_answers(uri, name):
    expected = pd.read_csv(STORED / "project.csv").query("model == @name").drop(columns="model")
    expected = expected.dropna(axis="columns", how="all").reset_index(drop=True)
    answers = boaw_mlops.predict(uri, f"corpus/{TABLES[name]}.csv")
    pd.testing.assert_frame_equal(answers, expected, atol=1e-3, check_like=True)


@pytest.mark.parametrize("name", TABLES)
def test_a_model_keeps_its_answers(name):
    assert_stored_answers(f"models:/{name}@champion", name)


def test_a_profile_still_fits_its_model():
    clips = sorted(Path("corpus/audio").glob("s7_*"))
    plain, adapted = (
        boaw_mlops.predict("models:/encoder/1", clips, profile=profile)["p_calm"]
        for profile in (None, FACTS["profile"])
    )
    assert (plain != adapted).all()


@pytest.mark.parametrize("name", TABLES)
def test_a_run_opens_with_its_settings_summary_and_studies(name, tmp_path):
    def read(kind, file):
        return kind.model_validate_json(download(f"runs:/{run_id}/{file}", tmp_path).read_bytes())

    run_id = FACTS[name]["run_id"]
    assert read(JobSummary, "summary.json").robustness == FACTS[name]["robustness"]
    with connect() as client:
        tags = client.get_run(run_id).data.tags
    for stream in read(Settings, "settings.json").streams:
        study = tags[f"boaw.study.global.{stream}"]
        assert optuna.load_study(study_name=study, storage="sqlite:///optuna.db").best_trial


def test_a_run_is_registered_again_and_scores_as_it_did():
    uri = boaw_mlops.register(FACTS["moods"]["run_id"], "again")
    assert_stored_answers(uri, "moods")
    assert boaw_mlops.evaluate(uri, "corpus/manifest.csv").score == FACTS["moods"]["test"]


def test_a_model_hears_a_long_recording_in_pieces():
    model = boaw_mlops.load_model("models:/moods/1")
    long = np.tile(np.pad(decode(Path("corpus/audio/s7_excited_0.flac")), 8000), 8), 16_000
    pieces = boaw_mlops.predict(model, long, timeline=True)
    assert len(pieces) == 8
    assert model.predict(long)["p_calm"][0] == pytest.approx(pieces["p_calm"].mean(), abs=0.01)
