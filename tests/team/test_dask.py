import os
import pickle
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import boaw_mlops
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.dask import cluster_workers
from boaw_mlops.base.workers import Workers
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.model.ensemble import Member
from boaw_mlops.waveform.preparation import Preparation
from tests.support import (
    ROBUST,
    copy_package,
    edit,
    logged_table,
    rewrite,
    tiny,
    wait_until,
    working_in,
)
from tests.team.stack import LOOPBACK, Stack, filled_env_example, need_modules

pytestmark = pytest.mark.slow


def start_cluster(stack, n_workers):
    stack.start("dask-scheduler").wait_until_healthy()
    workers = [stack.start("dask-worker", own_port=8790) for _ in range(n_workers)]
    return f"tcp://{LOOPBACK}:{stack.port(8786)}", [each.wait_until_healthy() for each in workers]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    need_modules("distributed")
    from distributed import Client

    with closing(Stack(tmp_path_factory.mktemp("dask"), filled_env_example())) as stack:
        address, workers = start_cluster(stack, 2)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2)
            yield SimpleNamespace(stack=stack, address=address, workers=workers, client=client)


@pytest.fixture(scope="module")
def local(finished):
    with working_in(finished.folder):
        return result(finished.summary)


def result(summary):
    """Give all scores and choices, and every posterior."""
    tables = [logged_table(summary, f"{name}.csv") for name in ("predictions", "predictions_cv")]
    return summary.model_dump(exclude={"run_id"}), [table.to_dict() for table in tables]


def run(manifest, cluster):
    return boaw_mlops.run(manifest, tiny(ROBUST), name="tiny", scheduler=cluster.address)


def tasks_done(dask_worker):
    return dask_worker.state.executed_count


def only_to_register(work):
    """The caller may try the finished model out, but extracts and scores nothing before that."""

    def checked(*arguments):
        assert any(frame.name == "register_run" for frame in traceback.extract_stack())
        return work(*arguments)

    return checked


def test_two_workers_do_the_work_without_being_sent_frames_or_models(
    cluster, manifest, local, workspace, monkeypatch
):
    sent, submit = [], type(cluster.client).submit
    for owner, work in [(Preparation, "apply"), (Member, "predict")]:
        monkeypatch.setattr(owner, work, only_to_register(getattr(owner, work)))

    def record(client, task, **options):
        sent.append(pickle.dumps(task))
        return submit(client, task, **options)

    monkeypatch.setattr(type(cluster.client), "submit", record)
    assert result(run(manifest, cluster)) == local
    assert sum(count > 0 for count in cluster.client.run(tasks_done).values()) == 2
    frames = max(file.stat().st_size for file in Cache.default().root.glob("*/packed/*"))
    assert max(map(len, sent)) < frames / 10
    assert not any(Member.__module__.encode() in task for task in sent)


def test_xvectors_trained_by_workers_are_those_trained_here(cluster, manifest, tmp_path):
    need_modules("torch")
    stream = {"encoder": "xvector", "width": 16, "epochs": 2, "members": 2, "C": 0.1}
    settings = tiny({"streams.boaw": False, "streams.functionals": False, "streams.x": stream})
    results = []
    for folder, scheduler in (("here", None), ("there", cluster.address)):
        with working_in(tmp_path / folder):
            results.append(result(boaw_mlops.run(manifest, settings, scheduler=scheduler)))
    assert results[0] == results[1]


def test_a_workers_input_error_reaches_the_caller_as_it_is(cluster, tmp_path):
    def refuse(item):
        raise InputError(f"{item} cannot be used.")

    with (
        pytest.raises(InputError, match=r"^a\.wav cannot be used\.$"),
        cluster_workers(cluster.address, tmp_path, tmp_path) as workers,
    ):
        workers.map(refuse, ["a.wav"], "Refusing")


def test_bad_audio_found_by_workers_is_listed_as_it_is_locally(cluster, manifest, workspace):
    (workspace / "text.wav").write_text("not audio")

    def spoil(rows):
        return [*rows, rows[0] | {"file": "text.wav"}, rows[0] | {"file": "absent.wav"}]

    spoilt = rewrite(manifest, workspace / "spoilt.csv", spoil)
    with pytest.raises(InputError, match=r"text\.wav") as locally:
        boaw_mlops.check(spoilt)
    with pytest.raises(InputError, match=r"absent\.wav") as remotely:
        run(spoilt, cluster)
    assert str(remotely.value) == str(locally.value)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("boaw_mlops/learning/svm.py", "# Edited.\n", "runs other code"),
        ("numba-0.1.dist-info/METADATA", "Name: numba\nVersion: 0.1\n", "Install numba==0.1"),
        ("dask-0.1.dist-info/METADATA", "Name: dask\nVersion: 0.1\n", "machine has dask 0.1"),
    ],
)
def test_workers_with_other_code_of_the_same_version_are_refused(
    cluster, tmp_path, file, text, message
):
    edit(copy_package(tmp_path) / file, text)
    script = (
        "import pathlib, sys; from boaw_mlops.base.dask import cluster_workers as connect;"
        "connect(sys.argv[1], pathlib.Path.cwd(), pathlib.Path.cwd()).__enter__()"
    )
    command = [sys.executable, "-c", script, cluster.address]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert message in errors


def test_a_scheduler_too_old_to_tell_its_version_is_named(cluster, tmp_path, monkeypatch):
    async def greet_in_a_newer_way(client, **_):
        await client.scheduler.identity(unknown_argument=1)

    monkeypatch.setattr(type(cluster.client), "_update_scheduler_info", greet_in_a_newer_way)
    with (
        pytest.raises(InputError, match=r"Install dask \d+"),
        cluster_workers(cluster.address, tmp_path, tmp_path),
    ):
        pass


def test_a_cluster_names_a_cache_that_cannot_be_written(cluster, tmp_path):
    with (
        pytest.raises(InputError, match="/dev/null/cache cannot be written"),
        cluster_workers(cluster.address, tmp_path, Path("/dev/null/cache")),
    ):
        pass


@pytest.mark.parametrize("unshared", ["corpus", "cache"])
def test_a_folder_that_workers_do_not_see_is_named(cluster, workspace, unshared):
    # Each process has its own /proc/self, as each machine has its own disk.
    own = Path("/proc/self/cwd/own")
    own.mkdir()
    folders = {"corpus": workspace, "cache": workspace, unshared: own}
    with (
        pytest.raises(InputError, match=f"does not see the {unshared} {own}"),
        cluster_workers(cluster.address, *folders.values()),
    ):
        pass


def test_a_worker_killed_midway_changes_nothing(cluster, manifest, local, workspace, monkeypatch):
    victim, map_tasks = cluster.workers.pop(), Workers.map
    pids = cluster.client.run(os.getpid)
    (address,) = (address for address, pid in pids.items() if pid == victim.process.pid)

    def kill_with_tasks_in_hand():
        try:
            wait_until(lambda: cluster.client.processing()[address])
        finally:
            victim.kill()

    def disturb(workers, task, items, label, *count):
        if not label.startswith("cross-validating") or victim.process.poll() is not None:
            return map_tasks(workers, task, items, label, *count)
        victim.process.suspend()  # So that it cannot finish its tasks before it dies.
        with ThreadPoolExecutor(1) as thread:
            killing = thread.submit(kill_with_tasks_in_hand)
            results = map_tasks(workers, task, items, label, *count)
            killing.result()
        return results

    monkeypatch.setattr(Workers, "map", disturb)
    assert result(run(manifest, cluster)) == local
    assert victim.process.returncode == -signal.SIGKILL


def test_a_lost_scheduler_ends_the_job_with_a_message(cluster, tmp_path):
    with closing(Stack(tmp_path, filled_env_example())) as stack:
        address, _ = start_cluster(stack, 1)
        scheduler = stack.containers[0].process.pid
        with (
            pytest.raises(BoawError, match="Lost the Dask scheduler"),
            cluster_workers(address, tmp_path, tmp_path) as workers,
        ):
            workers.map(partial(os.kill, scheduler), [signal.SIGKILL], "Stopping")
