import errno
import io
import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from boaw_mlops.base import processes
from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import cores, local_workers
from boaw_mlops.corpus import measuring
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import BoawError
from boaw_mlops.frontends import Functionals, Mfcc, extraction
from boaw_mlops.waveform.degradations import Copy

UNGUARDED = """
import signal
from boaw_mlops.base.workers import local_workers

signal.signal(signal.SIGINT, signal.default_int_handler)
work = "import os, time; os.write(1, b'%d\\\\n' % os.getpid()); time.sleep(SECONDS)"
try:
    with local_workers(2) as workers:
        workers.in_processes(worth_starting=True).map(exec, 20 * [work], "Working")
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("module", [measuring, extraction])
def test_much_new_audio_goes_to_processes_with_the_same_result(
    manifest, tmp_path, monkeypatch, module
):
    def features(cache):
        with local_workers(2) as workers:
            clips = measure(list_audio(manifest, DataSettings())[:6], cache, workers)
            work = clips, [Mfcc(), Functionals()], cache, workers
            files, _ = extraction.extract(*work, degradations=[Copy(number=1)] * len(clips))
            return workers.processes.started, clips, [file.open().values for file in files]

    _, *expected = little = features(Cache(tmp_path / "threads"))
    monkeypatch.setattr(module, "WORTH_PROCESSES", 0)
    cold, warm = (features(Cache(tmp_path / "processes")) for _ in range(2))
    assert [little[0], cold[0], warm[0]] == [False, True, False]
    np.testing.assert_equal(list(cold[1:]), expected)


def test_a_tasks_error_arrives_as_it_is_and_a_death_with_advice():
    with local_workers(2) as workers:
        apart = workers.in_processes(worth_starting=True)
        with pytest.raises(ValueError, match="'seven'"):
            apart.map(int, ["seven"], "Failing")
        with pytest.raises(BoawError, match="fewer --jobs"):
            apart.map(signal.raise_signal, [signal.SIGKILL], "Dying")


@pytest.mark.parametrize(("number", "seconds"), [(signal.SIGINT, 100), (signal.SIGKILL, 0.5)])
def test_processes_run_none_of_the_users_files_and_end_quietly(tmp_path, number, seconds):
    (script := tmp_path / "script.py").write_text(UNGUARDED.replace("SECONDS", str(seconds)))
    (folder := tmp_path / "work").mkdir()
    (folder / "pickle.py").write_text("raise SystemExit")
    options = {"cwd": folder, "stderr": subprocess.PIPE, "process_group": 0, "text": True}
    with subprocess.Popen([sys.executable, script], **options) as parent:
        children = {int(parent.stderr.readline()) for _ in range(2)}
        os.killpg(parent.pid, number)
        _, rest = parent.communicate(timeout=30)  # The pipe stays open while any child lives.
    assert parent.pid not in children
    assert all(map(str.isdigit, rest.split()))


@pytest.mark.parametrize(
    "greeting", ["Loaded the site's settings", "c" * 2**17], ids=["short", "long"]
)
def test_what_python_prints_as_it_starts_is_no_answer(tmp_path, monkeypatch, greeting):
    (tmp_path / "sitecustomize.py").write_text(f"print({greeting!r}, end='', flush=True)")
    monkeypatch.syspath_prepend(tmp_path)
    with processes.Processes(1) as pool:
        assert pool.submit(len, bytes(2**17)).result(60) == 2**17


def test_a_process_on_windows_gets_a_group_and_its_death_gets_advice(monkeypatch):
    class Closed(io.BytesIO):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    def start(*_, creationflags=0, **__):
        flags.append(creationflags)
        return Mock(stdin=Closed(), stdout=io.BytesIO())

    flags = []
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 512, raising=False)
    monkeypatch.setattr(processes, "Popen", start)
    with processes.Processes(1) as pool, pytest.raises(BoawError, match="has died"):
        pool.submit(int).result()
    assert flags == [512]


def test_cores_keep_to_a_containers_quota(tmp_path, monkeypatch):
    def redirected(function):
        own = {"/sys/fs/cgroup/cpu.max": tmp_path / "cpu.max"}
        return lambda path, *rest, **options: function(own.get(path, path), *rest, **options)

    (tmp_path / "cpu.max").write_text("300000 100000\n")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os.path, "exists", redirected(os.path.exists))
    monkeypatch.setattr("builtins.open", redirected(open))
    assert cores() == 3
