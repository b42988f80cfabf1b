"""A long list of audio is answered and written in parts."""

import io
from pathlib import Path

import pandas as pd
import pytest

import boaw_mlops
from tests.serving.client import STORED
from tests.support import read_rows

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def rows(manifest):
    """Three speakers, of whom the first comes again after the second."""
    names = ["s0_calm_0", "s1_calm_0", "s0_tired_0", "s2_calm_0", "s2_tired_0"]
    files = [str(manifest.parent / f"audio/{name}.wav") for name in names]
    return pd.DataFrame({"file": files, "speaker": [name[:2] for name in names]})


@pytest.fixture
def small_batches(monkeypatch):
    return lambda: monkeypatch.setattr("boaw_mlops.workflow.batches.FIRST_SECONDS", 0)


@pytest.mark.parametrize("options", [{}, {"per_speaker": True}, {"timeline": True}])
def test_batches_change_no_answer(rows, small_batches, options, monkeypatch):
    model = boaw_mlops.load_model(STORED / "classifier")  # It scales by speaker.
    whole = boaw_mlops.predict(model, rows, **options)
    small_batches()
    monkeypatch.setenv("BOAW_CACHE_DIR", "another cache")
    parts = boaw_mlops.predict(model, rows, output=(text := io.StringIO()), **options)
    printed = pd.read_csv(io.StringIO(text.getvalue()), dtype={"label": str})
    pd.testing.assert_frame_equal(parts, whole, atol=1e-6)
    pd.testing.assert_frame_equal(printed, whole, atol=1e-6, check_dtype=False)


@pytest.mark.parametrize("timeline", [False, True])
def test_an_interrupted_batch_leaves_its_first_rows(rows, small_batches, timeline, monkeypatch):
    model = boaw_mlops.load_model(STORED / "regression")
    predict, allowed = type(model).answer, [1, 2]

    def interrupted(*arguments, **options):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()
        return predict(*arguments, **options)

    small_batches()
    monkeypatch.setattr(type(model), "answer", interrupted)
    with pytest.raises(KeyboardInterrupt):
        boaw_mlops.predict(model, rows, timeline=timeline, output="a.csv")
    assert [row["file"] for row in read_rows("a.csv.partial")] == rows["file"][:2].tolist()
    assert not Path("a.csv").exists()


def test_a_speaker_whose_audio_was_all_skipped_has_a_row(rows, small_batches):
    rows.loc[[0, 3, 4], "file"] = "lost-0.wav", "lost-3.wav", "lost-4.wav"
    small_batches()
    data = boaw_mlops.DataSettings(skip_bad=True)
    answers = boaw_mlops.predict(STORED / "regression", rows, data=data, per_speaker=True)
    assert answers["status"].tolist() == ["ok", "ok", "skipped"]
    assert answers["value"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("options", [{}, {"timeline": True}, {"per_speaker": True}])
def test_a_file_that_does_not_fit_the_pattern_has_a_row(rows, options):
    data = boaw_mlops.DataSettings(skip_bad=True, pattern="{speaker}_calm_*")
    answers = boaw_mlops.predict(STORED / "regression", rows[["file"]][1:4], data=data, **options)
    expected = ["ok", "ok"] if "per_speaker" in options else ["ok", "skipped", "ok"]
    assert answers["status"].tolist() == expected


def test_one_long_recording_is_written_as_it_goes(call, monkeypatch):
    model, answers = boaw_mlops.load_model(STORED / "regression"), []
    answer = type(model).answer
    monkeypatch.setattr("boaw_mlops.model.timeline._BATCH_SECONDS", 1)

    def counting_rows(*arguments, **options):
        answers.append(text.getvalue().count("\n"))
        return answer(*arguments, **options)

    monkeypatch.setattr(type(model), "answer", counting_rows)
    whole = boaw_mlops.predict(
        model, call.path, timeline=True, output=(text := io.StringIO()), jobs=1
    )
    assert answers[-1] > 1
    assert text.getvalue().count("\n") == len(whole) + 1
