"""Real `boaw run` processes that are stopped, run again, and compared with an undisturbed one."""

import json
import os
import signal
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

import optuna
import pytest
from mlflow import MlflowClient

import boaw_mlops
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import digest
from boaw_mlops.tracking.connection import connect
from tests.cli.sabotage import FORKS, Boaw, fill_disk, meet, send_signal
from tests.support import BIN, BOAW_ONLY, TINY, free_port, server, working_in

pytestmark = pytest.mark.slow

JOB = TINY | BOAW_ONLY | {"search.sampler": "tpe", "search.trials": 3}
NAME = "job"

EXTRACTION = "boaw_mlops.frontends.Mfcc.extract_from"
FIT = "boaw_mlops.training.problem.Problem.fit"
FINAL_FIT = "boaw_mlops.training.members.MemberTrainer.refit"
RUN_LOG = "boaw_mlops.tracking.runs.Run.log"
RUN_END = "mlflow.MlflowClient.set_terminated"
STORE_TRIAL = "optuna.Study.add_trial"


def command(manifest, changes=()):
    settings = [f"--set={key}={json.dumps(value)}" for key, value in (JOB | dict(changes)).items()]
    return ["run", str(manifest), "--name", NAME, "--preset", "quick", "--json", *settings]


def result_of(process):
    status, output, messages = process.wait()
    assert status == 0, messages
    return json.loads(output)


def failure_of(process, expected_status):
    status, _, messages = process.wait()
    assert status == expected_status, messages
    assert "Traceback" not in messages, messages
    return messages


def all_runs(client):
    return client.search_runs([client.get_experiment_by_name(NAME).experiment_id])


def files_of(client, run_id, folder=None):
    for file in client.list_artifacts(run_id, folder):
        yield from files_of(client, run_id, file.path) if file.is_dir else [file.path]


def trials():
    url = "sqlite:///optuna.db"
    return {
        name: [
            (t.state.name, t.params, t.value)
            for t in optuna.load_study(study_name=name, storage=url).trials
        ]
        for name in optuna.get_all_study_names(url)
    }


def outcome(result):
    """All that a job left in the working directory's stores, without IDs and times."""
    with connect() as client:
        runs = all_runs(client)
        history = client.get_metric_history
        state = {
            "runs": sorted(
                (
                    run.info.run_name,
                    run.info.status,
                    sorted(run.data.params.items()),
                    sorted(
                        {(m.key, m.step, m.value) for k in run.data.metrics for m in history(id, k)}
                    ),
                    sorted(files_of(client, id)),
                    len(run.inputs.dataset_inputs),
                    len(client.get_run(id).outputs.model_outputs),
                )
                for run in runs
                for id in [run.info.run_id]
            ),
            "logged": [m.status for m in client.search_logged_models([runs[0].info.experiment_id])],
            "versions": [(int(v.version), v.status) for v in client.search_model_versions()],
            "aliases": {k: int(v) for k, v in client.get_registered_model(NAME).aliases.items()},
        }
    model = digest(boaw_mlops.load_model(result["model_uri"]))
    return state | {"result": result | {"run_id": None}, "model": model, "trials": trials()}


def finished_work():
    """Each cache entry's file number. Whatever is computed again is written to a new file."""
    entries = Cache.default().root.glob("boaw-entries/*/*")
    return {str(path): path.stat().st_ino for path in entries if path.suffix != ".partial"}


def sections(work):
    return Counter(Path(path).parent.name for path in work)


def statuses():
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    return {(run.data.tags["boaw.kind"], run.info.status) for run in all_runs(client)}


@pytest.fixture(scope="module")
def undisturbed(manifest, tmp_path_factory):
    with working_in(tmp_path_factory.mktemp("undisturbed")):
        state = outcome(json.loads(subprocess.check_output([BIN / "boaw", *command(manifest)])))
        assert {status for _, status in statuses()} == {"FINISHED"}
        return state, sections(finished_work())


def test_a_kill_in_each_stage_loses_nothing_and_repeats_nothing(manifest, workspace, undisturbed):
    expected, whole = undisturbed
    work = {}

    def kill(target, call):
        mishap = partial(send_signal, signal.SIGKILL)
        failure_of(Boaw(command(manifest), mishap, target, call), -signal.SIGKILL)
        assert work.items() <= finished_work().items()
        work.update(finished_work())
        return sections(work)

    kill("alembic.runtime.migration.HeadMaintainer.update_to_step", 20)  # Creating mlflow.db.
    kill("sqlalchemy.sql.ddl.SchemaGenerator.visit_index", 1)  # Creating optuna.db.
    assert 0 < kill(EXTRACTION, 20)["frames"] < whole["frames"]
    assert 0 < kill(FIT, 7)["scores"] < whole["scores"]
    kill(RUN_END, 2)
    assert ("trial", "RUNNING") in statuses()
    kill(STORE_TRIAL, 2)  # MLflow has this trial, and Optuna has not.
    for path in [path for path in work if Path(path).parent.name == "members"]:
        Path(path).unlink()  # The work runs ahead of the storing of trials, by any distance.
        del work[path]
    assert 0 < kill(FINAL_FIT, 4)["members"] < whole["members"]
    kill("mlflow.MlflowClient.log_outputs", 1)
    (report,) = workspace.rglob("report.html")
    written = report.stat().st_mtime_ns
    kill("mlflow.MlflowClient.create_model_version", 1)
    kill("mlflow.MlflowClient.set_registered_model_alias", 1)

    assert outcome(result_of(Boaw(command(manifest)))) == expected
    assert finished_work() == work
    assert sections(work) == whole
    assert report.stat().st_mtime_ns == written


def test_signals_and_a_full_disk_get_a_message_and_then_resume(manifest, workspace, undisturbed):
    def run_out_of_space(target, call):
        message = failure_of(Boaw(command(manifest), fill_disk, target, call), 1)
        assert "disk" in message
        assert "same command" in message

    run_out_of_space("boaw_mlops.workflow.running.connect", 1)
    run_out_of_space("boaw_mlops.workflow.running.open_storage", 1)
    run_out_of_space(EXTRACTION, 20)
    for number in (signal.SIGINT, signal.SIGTERM):
        interrupted = Boaw(command(manifest), partial(send_signal, number), FIT, 3)
        assert "same command" in failure_of(interrupted, 130)
        assert statuses() == {("ensemble", "KILLED")}
    run_out_of_space(RUN_LOG, 3)
    run_out_of_space(STORE_TRIAL, 1)
    run_out_of_space("boaw_mlops.registry.publishing.files_of", 1)
    assert outcome(result_of(Boaw(command(manifest)))) == undisturbed[0]


def test_a_tracking_server_that_goes_away(manifest, workspace, undisturbed, monkeypatch):
    port = free_port()
    serve = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    serve += ["--backend-store-uri", "sqlite:///server.db"]
    options = {"env": {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}, "start_new_session": True}

    def tracking_server():
        return server(serve, port, workspace / "server.log", health="/health", **options)

    with tracking_server() as process, monkeypatch.context() as impatient:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
        impatient.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        mishap = partial(os.killpg, process.pid, signal.SIGKILL)
        message = failure_of(Boaw(command(manifest), mishap, RUN_END, 2), 1)
    assert f"http://127.0.0.1:{port}" in message
    assert "same command" in message
    assert "secret" not in message
    with tracking_server():
        assert outcome(result_of(Boaw(command(manifest)))) == undisturbed[0]


def test_runs_at_once_in_a_fresh_folder(manifest, workspace, undisturbed):
    """Two are the same job. The third shares its name, cache and study, and registers with it."""
    meeting = partial(meet, FORKS.Barrier(2), FORKS.Event())
    together = (meeting, "boaw_mlops.registry.publishing.register_run", 1)
    jobs = [{}, {}, {"streams.boaw.members": 3}]
    processes = [Boaw(command(manifest, changes), *together) for changes in jobs]
    first, twin, other = map(result_of, processes)

    expected, state = undisturbed[0], outcome(first)
    assert first == twin
    assert {first["model_uri"], other["model_uri"]} == {"models:/job/1", "models:/job/2"}
    assert state["aliases"] == {"champion": 1, "challenger": 2}
    assert (state["model"], state["trials"]) == (expected["model"], expected["trials"])
    assert len(state["runs"]) == 2 * len(expected["runs"]) - 1
    assert {status for _, status in statuses()} == {"FINISHED"}
