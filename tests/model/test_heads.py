import numpy as np
import pandas as pd
import pytest
from praatio.textgrid import openTextgrid

import boaw_mlops
from boaw_mlops.model.storage import read_model, write_model
from boaw_mlops.serving.served import Served
from tests.serving.client import WAV, serving_in_thread
from tests.support import read_rows, with_decision, with_second_head


def test_two_heads_answer_as_two_models_would_from_one_extraction(
    finished, manifest, tmp_path, monkeypatch
):
    first = boaw_mlops.load_model(finished.model)
    second = with_decision(first, per_speaker=True)
    both = first.model_copy(update={"heads": {"now": first.head, "usual": second.head}})
    write_model(both, tmp_path / "both")
    rows = read_rows(manifest)[::4]
    audio = [manifest.parent / row["file"] for row in rows] + [(np.zeros(16_000), 16_000)]
    speakers = [row["speaker"] for row in rows] + [rows[0]["speaker"]]
    frontend = type(next(iter(first.frontends.values())))
    calls, extract = [], frontend.extract_from
    monkeypatch.setattr(frontend, "extract_from", lambda *given: calls.append(1) or extract(*given))

    now, usual = (model.predict(audio, speakers) for model in (first, second))
    separately = len(calls)
    together = read_model(tmp_path / "both").predict(audio, speakers)

    assert len(calls) - separately == separately / 2 > 0
    assert not now.equals(usual)
    status = now.pop("status")
    assert list(status) == list(usual.pop("status")) == ["ok"] * len(rows) + ["silent"]
    expected = pd.concat([now.add_prefix("now."), usual.add_prefix("usual."), status], axis=1)
    pd.testing.assert_frame_equal(together, expected)


@pytest.fixture
def both(finished):
    return with_second_head(boaw_mlops.load_model(finished.model))


def test_a_timeline_has_tiers_and_a_panel_for_each_target(both, manifest, workspace):
    clip = manifest.parent / read_rows(manifest)[0]["file"]
    rows = boaw_mlops.predict(both, clip, timeline=True, output="out.TextGrid")
    grid = openTextgrid("out.TextGrid", includeEmptyIntervals=False)
    assert grid.tierNames == ("mood.label", "mood.posterior", "level.value", "status")
    assert [each.label for each in grid.getTier("mood.label")] == list(rows["mood.label"])
    values = [float(each.label) for each in grid.getTier("level.value")]
    assert values == pytest.approx(list(rows["level.value"]), rel=1e-5)

    def height(model):
        boaw_mlops.predict(model, clip, timeline=True, output="out.png")
        return int.from_bytes((workspace / "out.png").read_bytes()[20:24])

    assert height(both) == 2 * height(both.only("level"))


def test_the_server_describes_and_counts_each_target(both, manifest):
    clip = (manifest.parent / read_rows(manifest)[0]["file"]).read_bytes()
    served = Served(both, "both", "1")
    with serving_in_thread(served) as client:
        (row,) = client.post(clip, WAV).json()["predictions"]
    about, sample = served.describe(), served.metrics.registry.get_sample_value
    assert about["outputs"] == list(row)
    assert [task["kind"] for task in about["targets"].values()] == ["classification", "regression"]
    assert sample("boaw_value_sum", {"version": "1", "target": "level"}) == row["level.value"]
    keys = {"version": "1", "target": "mood", "label": row["mood.label"]}
    assert sample("boaw_labels_total", keys) == 1
    with pytest.raises(boaw_mlops.InputError, match="one target"):
        both.enrol(clip)
