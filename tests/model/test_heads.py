import numpy as np
import pandas as pd

import boaw_mlops
from boaw_mlops.model.storage import read_model, write_model
from tests.support import read_rows, with_decision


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
