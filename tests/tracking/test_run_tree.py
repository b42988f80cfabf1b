"""What a finished job has left in MLflow, read back with MLflow's own client."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from boaw_mlops.tracking.jobs import report_link
from boaw_mlops.tracking.markdown import describe_scores
from tests.support import working_in


@pytest.fixture
def client(finished):
    with working_in(finished.folder):
        from boaw_mlops.tracking.connection import connect

        with connect() as client:
            yield client


def children(client, finished, kind):
    parent = client.get_run(finished.summary.run_id).info
    query = f"tags.`mlflow.parentRunId` = '{parent.run_id}' and tags.`boaw.kind` = '{kind}'"
    return client.search_runs([parent.experiment_id], query)


def artifact(client, finished, name, tmp_path):
    return client.download_artifacts(finished.summary.run_id, name, str(tmp_path))


def test_the_parent_run_has_settings_dataset_scores_and_plots(client, finished):
    run, summary = client.get_run(finished.summary.run_id), finished.summary
    assert run.info.status == "FINISHED"
    assert run.data.params["streams.boaw.N"] == "[16, 32]"
    assert run.data.params["chosen.boaw.N"] == str(summary.streams["boaw"].params["N"])
    assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["boaw.data_digest"]
    assert run.data.metrics["test_uar"] == summary.test
    assert run.data.metrics["functionals.cv_uar"] == summary.streams["functionals"].cv
    figures = {file.path for file in client.list_artifacts(run.info.run_id, "figures")}
    searches = {f"figures/search_{name}.png" for name, s in summary.streams.items() if s.weight}
    assert {"figures/confusion_matrix.png", *searches} <= figures


@pytest.mark.parametrize(("table", "score"), [("predictions", "test"), ("predictions_cv", "cv")])
def test_the_scores_follow_from_the_logged_predictions(client, finished, tmp_path, table, score):
    rows = pd.read_csv(artifact(client, finished, f"{table}.csv", tmp_path))
    expected = recall_score(rows["true"], rows["label"], average="macro")
    assert getattr(finished.summary, score) == pytest.approx(expected)
    assert (rows.filter(like="p_").idxmax(axis=1) == "p_" + rows["label"]).all()


def test_each_training_speaker_is_in_one_fold(client, finished, tmp_path):
    folds = pd.read_json(artifact(client, finished, "folds.json", tmp_path))
    assert sorted(folds["speakers"].sum()) == [f"s{number}" for number in range(6)]


def test_each_trial_has_a_run_and_the_best_was_chosen(client, finished):
    trials = children(client, finished, "trial")
    assert len(trials) == 4 + 2 + 21
    boaw = [run for run in trials if run.data.tags["boaw.stream"] == "boaw"]
    ranked = sorted(
        (-round(r.data.metrics["merit"], 9), int(r.data.params["N"]), float(r.data.params["C"]))
        for r in boaw
    )
    assert finished.summary.streams["boaw"].params == {"N": ranked[0][1], "C": ranked[0][2]}
    for metric, count in {"seed_cv_uar": 3, "fold_cv_uar": 4}.items():
        history = client.get_metric_history(boaw[0].info.run_id, metric)
        assert len(history) == count
        scores = ", ".join(f"{100 * m.value:.1f}" for m in sorted(history, key=lambda m: m.step))
        assert scores in boaw[0].data.tags["mlflow.note.content"]


def test_only_seeds_are_logged_as_seeds(client, finished):
    logged = {
        (run.data.tags["boaw.stream"], key)
        for run in children(client, finished, "trial")
        for key in run.data.metrics.keys() & {"seed_cv_uar", "member_cv_uar"}
    }
    assert logged == {("boaw", "seed_cv_uar"), ("functionals", "member_cv_uar")}


def rows_of(client, job, link):
    """Search as the UI does for the view that this link in a job's description opens."""
    description = job.data.tags["mlflow.note.content"]
    key = re.search(rf"\[{link}\]\(\S*viewStateShareKey=([\w-]+)", description)[1]
    experiment = client.get_experiment(job.info.experiment_id)
    state = json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{key}"])["state"])
    order = [f"{state['orderByKey']} DESC"]
    return client.search_runs([experiment.experiment_id], state["searchFilter"], order_by=order)


def test_the_tables_of_trials_begin_with_the_chosen_points(client, finished):
    job, streams = client.get_run(finished.summary.run_id), finished.summary.streams
    trials, weights = rows_of(client, job, "trials"), rows_of(client, job, "fusion weights")
    assert [run.data.tags["boaw.chosen"] for run in trials] == ["true"] * 2 + ["false"] * 4
    merits = [run.data.metrics["merit"] for run in weights]
    assert (len(merits), merits) == (21, sorted(merits, reverse=True))
    (chosen,) = (run.data for run in weights if run.data.tags["boaw.chosen"] == "true")
    assert chosen.metrics["merit"] == pytest.approx(merits[0])
    assert {run.data.tags["boaw.stream"]: run.data.params for run in trials[:2]} == {
        name: {key: str(value) for key, value in s.params.items()} for name, s in streams.items()
    }
    assert chosen.params == {f"weight.{n}": str(s.weight) for n, s in streams.items()}


@pytest.mark.usefixtures("client")
def test_the_reports_link_opens_a_file_that_names_its_job(finished):
    link = urlsplit(report_link(finished.summary.run_id))
    assert link.scheme == "file"
    page = Path(url2pathname(link.path)).read_text(encoding="utf-8")
    assert re.search(r"<h1>tiny</h1>\n.* 20\d\d-\d\d-\d\d ", page)
    assert f"run {finished.summary.run_id}" in page


def test_a_description_begins_with_plain_scores_and_shows_warnings_as_text(finished):
    warnings = ["<b>Two</b> copies:\n  a.wav", *["Long. " * 2000] * 9]
    changes = {"test": None, "nested": 0.5, "cv": 0.75, "warnings": warnings}
    text = describe_scores(finished.summary.model_copy(update=changes))
    opening = text.partition("\n")[0]
    assert opening.startswith("Nested 50.0 · CV 75.0 · UAR (%)")
    assert "optimistic" in opening
    assert "warnings" in opening
    assert "&#60;b&#62;Two&#60;&#47;b&#62; copies\n" in text
    assert "all 10 warnings" in text
    assert "| boaw " in text


def test_the_registered_model_is_the_weighted_mean_of_the_seed_models(client, finished, manifest):
    request = pd.DataFrame({"audio": [(manifest.parent / "audio/s7_calm_0.wav").read_bytes()]})

    def posteriors(uri):
        return mlflow.pyfunc.load_model(uri).predict(request).filter(like="p_").to_numpy()

    members = {"boaw": [], "functionals": []}
    for run in children(client, finished, "member"):
        members[run.data.tags["boaw.stream"]].append(posteriors(f"runs:/{run.info.run_id}/model"))
        files = {file.path for file in client.list_artifacts(run.info.run_id)}
        assert ("codebook.txt" in files) == (run.data.tags["boaw.stream"] == "boaw")
    assert len(np.unique(members["boaw"], axis=0)) == 4
    expected = sum(
        s.weight * np.mean(members[n], axis=0) for n, s in finished.summary.streams.items()
    )
    np.testing.assert_allclose(posteriors("models:/tiny@champion"), expected, atol=1e-9)


def test_the_version_describes_itself(client, finished):
    version = client.get_model_version("tiny", "1")
    assert version.run_id == finished.summary.run_id
    scores = [f"{100 * score:.1f}" for score in (finished.summary.cv, finished.summary.test)]
    for fact in ("calm, excited, tired", version.tags["boaw.data_digest"], "| boaw ", *scores):
        assert fact in version.description
    assert version.description.startswith(f"Test {scores[1]} · CV {scores[0]}")
    assert "`audio`, an audio file" in version.description
