"""One job for several targets with votes, and all that takes its model."""

import json
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import recall_score

import boaw_mlops
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.plugin.answers import score_answers
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.flavor import load_pyfunc
from boaw_mlops.workflow.comparison import compare_scores
from boaw_mlops.workflow.evaluation import Candidate, Scored
from tests.report.synthetic import make_results, with_outputs
from tests.support import logged_table, read_rows, tiny, working_in

SMALL = {"streams.boaw": False, "streams.functionals.C": [1e-2], "folds": 6, "data.votes": True}
VOTES = boaw_mlops.DataSettings(votes=True)
BOTH = {"data.target": ["mood", "level:regression"]}


@pytest.fixture(scope="module")
def study(manifest, tmp_path_factory):
    """Three raters give a level. A seventh of the rows lack the mood."""
    table, rng = pd.DataFrame(read_rows(manifest)), np.random.default_rng(0)
    table["file"] = [str(manifest.parent / file) for file in table["file"]]
    mood = table.pop("label")
    table["mood"] = mood.mask(table.index % 7 == 0, "")
    for rater in "123":
        level = mood.map({"tired": 1, "calm": 3, "excited": 5}) + rng.integers(-1, 2, len(table))
        table[f"level_{rater}"] = level
    table["status"] = np.where(table.index % 2, "odd", "even")
    with working_in(tmp_path_factory.mktemp("targets"), figures=True) as folder:
        table.to_csv(path := folder / "votes.csv", index=False)
        summary = boaw_mlops.run(path, tiny(SMALL, BOTH, robustness_clips=6), name="both", jobs=1)
    return SimpleNamespace(folder=folder, path=path, table=table, summary=summary)


@pytest.fixture
def inside(study):
    with working_in(study.folder):
        yield study


def test_the_scores_are_those_of_the_logged_and_the_served_answers(inside):
    targets = json.loads(inside.summary.to_json())["targets"]
    table = logged_table(inside.summary, "predictions.csv")
    known = table[table["mood.true"] != ""]
    assert len(known) < len(table) == 18
    uar = recall_score(known["mood.true"], known["mood.label"], average="macro")
    assert targets["mood"]["test"] == pytest.approx(uar)
    pearson = pearsonr(table["level.true"], table["level.value"])[0]
    assert targets["level"]["pearson"]["test"] == pytest.approx(pearson)
    assert f"{pearson:.3f}" in str(inside.summary)
    odd = known[known["status (manifest)"] == "odd"]
    group = targets["mood"]["groups"]["status"]["odd"]
    assert group["score"] == recall_score(odd["mood.true"], odd["mood.label"], average="macro")
    assert (group["speakers"], group["low"]) == (2, None)
    assert 0.6 < targets["level"]["agreement"]["alpha"] < 0.9
    assert "agreement" not in targets["mood"]

    served = boaw_mlops.predict(inside.summary.model_uri, list(table["file"]), jobs=1)
    assert list(served["mood.label"]) == list(table["mood.label"])
    np.testing.assert_allclose(served["level.value"], table["level.value"], rtol=1e-5)
    cv = logged_table(inside.summary, "predictions_cv.csv")
    assert ((cv["mood.true"] == "") == (cv["mood.label"] == "")).all()
    assert logged_table(inside.summary, "tables/level.raters.csv")["who"][0] == "one rater"
    assert set(logged_table(inside.summary, "tables/targets.csv")["target"]) == {"mood", "level"}


def test_mlflow_shows_each_targets_score_and_has_views_of_its_trials(inside):
    with connect() as client:
        cell = client.get_run(inside.summary.run_id).data.tags["scores"]
        for own in inside.summary.targets.values():
            description = client.get_run(own.run_id).data.tags["mlflow.note.content"]
            assert f"viewStateShareKey={own.run_id}-trials" in description
    assert f"mood: test {100 * inside.summary.targets['mood'].test:.1f}" in cell


def test_evaluate_the_plugin_and_the_card_give_the_jobs_scores(inside, tmp_path):
    uri, targets = inside.summary.model_uri, inside.summary.targets
    found = boaw_mlops.evaluate(uri, inside.path, data=VOTES, jobs=1)
    for name, own in found.targets.items():
        assert own.score == pytest.approx(targets[name].test)
        assert own.groups == targets[name].groups
    assert found.targets["level"].agreement.rater == targets["level"].agreement.rater
    assert logged_table(found, "predictions.csv").equals(
        logged_table(inside.summary, "predictions.csv")
    )

    moods = boaw_mlops.evaluate(uri, inside.table, jobs=1)
    assert list(moods.targets) == ["mood"]
    assert "no column for the target 'level'" in moods.notes()[0]
    few = inside.table.assign(mood=inside.table["mood"].mask(inside.table.index < 69, ""), level=3)
    notes = "\n".join(boaw_mlops.evaluate(uri, few, jobs=1).notes())
    assert "Target 'mood': Only 2 rows are scored" in notes
    assert "Target 'level': Every scored label is 3" in notes
    with pytest.raises(boaw_mlops.InputError, match="no target 'age'"):
        boaw_mlops.evaluate(uri, inside.table, data=boaw_mlops.DataSettings(target="age"))

    card = boaw_mlops.export(uri, tmp_path / "out").read_text()
    assert "`mood.label`" in card
    assert f"{targets['level'].pearson['test']:.3f}" in card
    rows = inside.table.query("split == 'test' and mood != ''")
    request = pd.DataFrame({"audio": [Path(f).read_bytes() for f in rows["file"]]})
    dataset = mlflow.data.from_pandas(request.assign(mood=list(rows["mood"])), targets="mood")
    model = load_pyfunc(tmp_path / "out")
    scored = score_answers(model, dataset.to_evaluation_dataset(), None, classify=True)
    assert scored.score == pytest.approx(targets["mood"].test)


def test_a_sole_target_is_scored_on_the_column_that_it_was_trained_on(inside, tmp_path):
    level = boaw_mlops.load_model(inside.summary.model_uri).only("level")
    boaw_mlops.save_model(level, folder := tmp_path / "level", standalone=False)
    mean = inside.table.filter(like="level_").mean(axis=1)
    tables = [
        (inside.table, VOTES),
        (inside.table.assign(level=mean, label=-mean), None),
        (inside.table.assign(label=mean), None),
    ]
    for table, data in tables:
        found = boaw_mlops.evaluate(folder, table, data=data, jobs=1)
        assert found.score == pytest.approx(inside.summary.targets["level"].test)


@pytest.mark.slow
def test_a_head_is_the_model_of_its_target_alone_which_cannot_replace_the_whole(inside):
    """With a fold for each speaker, the folds are the same."""
    rows = inside.table[inside.table["mood"] != ""]
    rows.to_csv("moods.csv", index=False)
    alone = boaw_mlops.run("moods.csv", tiny(SMALL, {"data.target": "mood"}), name="both", jobs=1)
    head = inside.summary.targets["mood"]
    assert (head.cv, head.test) == (alone.cv, alone.test)
    for pair in permutations([inside.summary.model_uri, alone.model_uri]):
        found = boaw_mlops.compare(*pair, jobs=1)
        assert {name: own.difference for name, own in found.targets.items()} == {"mood": 0}
    outcome = boaw_mlops.promote("both", jobs=1)
    assert not outcome.promoted
    assert "The champion also predicts 'level'" in str(outcome)
    assert "not ruled out" not in str(outcome)
    assert "Fewer than 8 scored rows" in str(boaw_mlops.promote("both", rows[-3:], jobs=1))


@pytest.mark.slow
def test_outer_folds_and_one_decision_for_each_speaker_serve_every_target(inside):
    number = inside.table["speaker"].str[1].astype(int)
    table = inside.table.drop(columns="split").assign(
        age=20 + number, ill=np.where(number % 2, "yes", "no")
    )
    changes = {"data.target": ["ill", "age:regression"], "data.votes": False}
    summary = boaw_mlops.run(table, tiny(SMALL, changes, per_speaker=True, outer_folds=2), jobs=1)
    decisions = logged_table(summary, "decisions_nested.csv")
    assert len(decisions) == 8
    uar = recall_score(decisions["ill.true"], decisions["ill.label"], average="macro")
    assert (summary.targets["ill"].nested, summary.targets["ill"].positive) == (uar, "yes")


@pytest.mark.parametrize(
    ("old", "new", "better"),
    [
        ((0.6, 0.8), (0.9, 0.8), "new"),
        ((0.6, 0.9), (0.9, 0.6), None),
        ((0.8, 0.8), (0.8, 0.6), None),
    ],
)
def test_a_better_model_gains_on_one_target_and_clearly_loses_on_none(old, new, better):
    results = make_results(labels=("a", "b"), speakers=(2, 20), members=(1,))
    rows, draws = Corpus(Path(), results.test.utterances), np.random.default_rng(0).random(240)

    def scored(uri, recalls):
        candidate, targets = (
            Candidate(SimpleNamespace(uri=uri), results.model),
            results.test.targets,
        )
        answers = (np.eye(2)[np.where(draws < recall, targets, 1 - targets)] for recall in recalls)
        found = dict(zip("xy", (with_outputs(results.test, each) for each in answers), strict=True))
        cards = {name: candidate._card(own, rows) for name, own in found.items()}
        return Scored(candidate.version, rows, found, cards)

    found = compare_scores(scored("old", old), scored("new", new), either_way=False)
    assert found.better == better
    assert found.targets["x"].evidence.level == 0.025
