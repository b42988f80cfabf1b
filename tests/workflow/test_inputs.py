"""What the form of the input may and may not change, from the audit to the model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import resample_poly

import boaw_mlops
from boaw_mlops import InputError
from boaw_mlops.corpus.audio import decode
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.tracking.connection import download
from tests.corpus.samples import mention, write_audio
from tests.support import BOAW_ONLY, read_rows, rewrite, tiny

ONE_MODEL = BOAW_ONLY | {"streams.boaw.members": 1, "streams.boaw.N": [16]}
OWN_TABLE = {
    "streams.mine.encoder": "summary",
    "streams.mine.frontend": {"kind": "table", "path": "own.csv"},
}


def test_lossless_forms_of_a_signal_give_nearly_the_same_posteriors(finished, manifest, workspace):
    files = []
    for row in read_rows(manifest)[-9::3]:
        signal, folder = decode(manifest.parent / row["file"]), workspace / row["label"]
        integers = (signal * 2**15).astype(np.int16)
        cd = resample_poly(signal, 441, 160, window=("kaiser", 10))
        files += [
            write_audio(folder / "16.wav", integers),
            write_audio(folder / "16.flac", integers),
            write_audio(folder / "44.wav", np.c_[1.2 * cd, 0.8 * cd], 44_100, "PCM_24"),
            write_audio(folder / "48.wav", resample_poly(signal, 3, 1), 48_000, "FLOAT"),
        ]
    answers = boaw_mlops.predict(finished.model, *files)
    posteriors = answers.filter(like="p_").to_numpy().reshape(3, 4, 3)
    np.testing.assert_array_equal(posteriors[:, 0], posteriors[:, 1])
    assert np.ptp(posteriors, axis=1).max() < 0.1
    assert np.ptp(posteriors[:, 0], axis=0).max() > 0.5


def test_skipped_rows_are_in_the_audit_of_the_run(manifest, workspace):
    def lose_one(rows):
        return [rows[0] | {"file": "gone.wav"}, *rows[1:]]

    data = rewrite(manifest, workspace / "m.csv", lose_one)
    summary = boaw_mlops.run(data, tiny(ONE_MODEL, {"data.skip_bad": True}))
    audit = download(f"runs:/{summary.run_id}/audit.txt", workspace).read_text(encoding="utf-8")
    mention(audit, "71 utterances", "skipped", "row 2 (gone.wav)")


def test_numeric_classes_have_one_order_whatever_the_order_of_the_rows(manifest, workspace):
    codes = {"calm": "2", "excited": "10", "tired": "1"}

    def answers(step):
        def recode(rows):
            return [row | {"label": codes[row["label"]]} for row in rows[::step]]

        data = rewrite(manifest, workspace / "m.csv", recode)
        summary = boaw_mlops.run(data, tiny(ONE_MODEL), name=f"step{step}")
        return boaw_mlops.predict(summary.model_uri, manifest.parent / "audio/s0_excited_0.wav")

    forward, backward = answers(1), answers(-1)
    pd.testing.assert_frame_equal(forward, backward)
    assert list(forward.filter(like="p_")) == ["p_1", "p_10", "p_2"]
    assert forward.label[0] == "10"


@pytest.fixture
def features(manifest, workspace):
    rows = pd.read_csv(manifest)
    return rows.assign(x=np.random.default_rng(0).normal(size=len(rows)))


def test_check_audits_feature_tables(manifest, features):
    with pytest.raises(InputError, match=r"no feature table at .*own\.csv"):
        boaw_mlops.check(manifest, tiny(OWN_TABLE))
    features[1:-1].to_csv("own.csv")
    with pytest.raises(InputError, match=r"(?s)row 2 .*row 73 "):
        boaw_mlops.check(manifest, tiny(OWN_TABLE))


def test_codes_of_the_training_labels_are_no_feature(manifest, features):
    codes = features.label.factorize()[0]
    features.assign(label_id=np.where(features.split == "test", -1, codes)).to_csv("own.csv")
    with pytest.raises(InputError, match="value of 'label_id'"):
        boaw_mlops.check(manifest, tiny(OWN_TABLE))


def test_training_finds_the_audited_table_in_the_cache(
    manifest, features, cache, workers, monkeypatch
):
    features.to_csv("own.csv")
    monkeypatch.setenv("BOAW_CACHE_DIR", str(cache.root))
    corpus = boaw_mlops.check(manifest, tiny(OWN_TABLE))
    monkeypatch.delattr(FeatureTable, "rows_for")
    for part in corpus.only("train", "dev"), corpus.only("test"):
        (file,), _ = extract(part.utterances, [FeatureTable(path=Path("own.csv"))], cache, workers)
        assert len(file.open()) == len(part)
