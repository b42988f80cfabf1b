"""The table of all jobs, as far as it can be checked without a browser."""

import json
from urllib.parse import parse_qs

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.jobs import runs_link
from tests.tracking.projects import FACTS

pytestmark = pytest.mark.usefixtures("project")


def query_of(link):
    return {key: value for key, (value,) in parse_qs(link.partition("?")[2]).items()}


def test_a_job_of_the_first_release_gains_its_cells_and_keeps_all_else():
    with connect() as client:
        before = client.get_run(FACTS["champion"]["run_id"])
        key = query_of(runs_link(""))["viewStateShareKey"]
        after = client.get_run(before.info.run_id)
        assert f"mlflow.sharedViewState.{key}" in client.get_experiment("1").tags
    params = before.data.params
    cells = {key: f"boaw {params[f'chosen.boaw.{key}']}" for key in "NC"} | {"weights": "boaw 1"}
    assert after.data.tags == before.data.tags | cells
    assert (after.info, after.data.params) == (before.info, params)


def test_the_link_covers_the_experiments_that_have_jobs_and_touches_no_other():
    with connect() as client:
        others = [client.create_experiment(f"other {number}") for number in range(10)]
        client.create_run(others[0])
        client.create_run(others[-1], tags={"boaw.kind": "ensemble"})  # It has only just begun.
        assert json.loads(query_of(runs_link(""))["experiments"]) == ["1", others[-1]]
        assert not client.get_experiment(others[0]).tags


def test_without_the_right_to_write_the_link_still_finds_the_jobs(monkeypatch):
    def refuse(*_, **__):
        raise MlflowException("Permission denied")

    for method in ("log_batch", "set_experiment_tag"):
        monkeypatch.setattr(MlflowClient, method, refuse)
    query = query_of(runs_link(""))
    assert "viewStateShareKey" not in query
    with connect() as client:
        found = {run.info.run_id for run in client.search_runs(["1"], query["searchFilter"])}
        assert found == {version.run_id for version in client.search_model_versions()}
