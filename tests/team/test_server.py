"""Whole jobs against MLflow over HTTP, with PostgreSQL behind it and behind Optuna."""

import subprocess
from itertools import product

import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException

from tests.support import encoded
from tests.team.stack import ALONE, LOOPBACK, bare_environment
from tests.team.users import SEARCH

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("team")]


def dump(stack, database, user="postgres", password="POSTGRES_PASSWORD"):
    command = ["pg_dump", "-h", LOOPBACK, "-p", str(stack.port(5432)), "-U", user, database]
    environment = bare_environment(stack.folder) | {"PGPASSWORD": stack.variables[password]}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def champion(stack, jobs):
    container = stack.start("champion").wait_until_healthy()
    yield stack.url(5001)
    container.kill()


def test_the_champion_is_served_and_answers_as_it_was_tested(champion, jobs, manifest, tmp_path):
    job = jobs[0]
    logged = job.user.client.download_artifacts(job.parent.info.run_id, "predictions.csv", tmp_path)
    tested = pd.read_csv(logged)
    rows = [{"audio": encoded(manifest.parent / file)} for file in tested["file"]]
    response = requests.post(f"{champion}/invocations", json={"dataframe_records": rows})
    served = pd.DataFrame(response.json()["predictions"])
    assert list(served) == ["label", "p_calm", "p_excited", "p_tired", "status"]
    pd.testing.assert_frame_equal(served, tested[list(served)], atol=1e-5)


def test_all_state_is_on_the_server(stack, jobs):
    mlflow, optuna = (dump(stack, database).stdout for database in ("mlflow", "optuna"))
    for job in jobs:
        info, study = job.parent.info, job.parent.data.tags["boaw.study.global.boaw"]
        assert info.run_id in mlflow
        assert study in optuna
        assert info.artifact_uri.startswith("mlflow-artifacts:")
        assert list(stack.folder.glob(f"artifacts/*/{info.run_id}/artifacts/report.html"))
        assert {path.name for path in job.user.folder.glob("[!.]*")} == {"cache"}


def test_no_password_is_in_a_log_a_database_or_an_artifact(stack, jobs, champion):
    passwords = [value for value in stack.variables.values() if value.startswith("pw")]
    passwords += [job.user.password for job in jobs]
    files = [path for path in stack.folder.glob("artifacts/**/*") if path.is_file()]
    places = {
        "the services' logs": stack.logs(),
        **{f"the output for {job.name}": job.output for job in jobs},
        **{name: dump(stack, name).stdout for name in ("mlflow", "optuna")},
        **{path: path.read_text(errors="replace") for path in files},
    }
    assert len(passwords) == 8
    assert files
    assert [place for place, text in places.items() if any(p in text for p in passwords)] == []


def test_two_users_at_once_each_get_their_own_run_tree(jobs):
    spans = [job.parent.info for job in jobs]
    assert max(span.start_time for span in spans) < min(span.end_time for span in spans)
    for job in jobs:
        (parent,), trials, members = map(job.runs, ("ensemble", "trial", "member"))
        assert parent.info.run_id == job.parent.info.run_id
        assert sorted((int(t.data.params["N"]), float(t.data.params["C"])) for t in trials) == list(
            product(job.sizes, SEARCH["streams.boaw.C"])
        )
        assert len(members) == SEARCH["streams.boaw.members"]
        parents = {run.data.tags["mlflow.parentRunId"] for run in [*trials, *members]}
        assert parents == {parent.info.run_id}
        owners = {(run.info.status, run.data.tags["mlflow.user"]) for run in job.runs()}
        assert owners == {("FINISHED", job.user.name)}
        version = job.user.client.get_model_version_by_alias(job.name, "champion")
        assert version.run_id == parent.info.run_id


def test_people_read_each_others_work_and_change_it_only_once_allowed(stack, jobs):
    owner, other = (job.user for job in jobs)
    run = jobs[0].parent.info
    api = f"{stack.url(5000)}/api"
    assert requests.get(f"{api}/2.0/mlflow/runs/get?run_id={run.run_id}").status_code == 401
    assert other.client.get_run(run.run_id).info == run
    with pytest.raises(MlflowException, match="Permission denied"):
        other.client.set_tag(run.run_id, "checked", "yes")
    grant = {"resource_type": "experiment", "resource_id": run.experiment_id, "permission": "EDIT"}
    requests.post(
        f"{api}/3.0/mlflow/users/permissions/grant",
        json={"username": other.name, **grant},
        auth=(owner.name, owner.password),
    ).raise_for_status()
    other.client.set_tag(run.run_id, "checked", "yes")


def test_optunas_password_opens_nothing_else(stack, users):
    assert dump(stack, "optuna", "optuna", "OPTUNA_DB_PASSWORD").returncode == 0
    refused = dump(stack, "mlflow", "optuna", "OPTUNA_DB_PASSWORD")
    assert "permission denied for database" in refused.stderr


def search_experiments(stack, auth, **headers):
    url = f"{stack.url(5000)}/ajax-api/2.0/mlflow/experiments/search"
    return requests.post(url, json={"max_results": 9}, auth=auth, headers=headers).status_code


def test_the_opened_server_answers_under_the_teams_host_name(stack, users):
    auth, host = (users[0].name, users[0].password), stack.variables["TEAM_HOST"]
    assert search_experiments(stack, auth, Host=host, Origin=f"https://{host}") == 200
    assert search_experiments(stack, auth, Host="unlisted.example") == 403


def test_the_unopened_server_answers_other_services_without_an_account(stack, users):
    alone = stack.start("mlflow", ALONE, own_port=5000).wait_until_healthy()
    url = alone.health_check[-1].replace("/health", "/api/2.0/mlflow/experiments/get")
    response = requests.get(url, {"experiment_id": 0}, headers={"Host": "mlflow:5000"})
    alone.kill()
    assert response.json()["experiment"]["name"] == "Default"
