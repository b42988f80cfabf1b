"""What the commands for labelling have to do with a trained model."""

import numpy as np
import pandas as pd

import boaw_mlops
from boaw_mlops.corpus.audio import decode
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers import Summary


def test_a_models_vectors_are_those_that_its_members_get(workspace, manifest, finished):
    model, file = boaw_mlops.load_model(finished.model), min(manifest.parent.glob("audio/*"))
    vector = boaw_mlops.embed(file, model=finished.model).iloc[:, 1:].to_numpy()
    members = [pair for pair in model.members() if isinstance(pair[1].pooler, Summary)]
    stream, member = (members or model.members())[0]
    (piece,) = model.preparation.pieces(decode(file), model.lengths)
    frames = Frames.of([model.frontends[stream].extract(piece.samples)])
    np.testing.assert_allclose(vector, member.pooler.pool(frames), rtol=1e-5, atol=1e-5)


def test_clips_that_a_model_chose_are_not_evaluated(workspace, manifest, finished):
    rows = pd.read_csv(manifest).query("split == 'test'")
    files = [manifest.parent / file for file in rows["file"]]
    picked = np.resize(["random", "random", "model"], len(rows))
    table = pd.DataFrame({"file": files, "label": rows["label"], "picked": picked})
    found = boaw_mlops.evaluate(finished.model, table, jobs=1)
    assert np.sum(found.confusion.counts) == 12
    assert any("6 of 18 rows: those that a model chose" in note for note in found.warnings)
