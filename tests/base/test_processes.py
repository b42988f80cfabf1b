import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus import measuring
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import BoawError
from boaw_mlops.frontends import Functionals, Mfcc, extraction
from boaw_mlops.waveform.degradations import Copy

UNGUARDED = """
import os, signal, time
from boaw_mlops.base.workers import local_workers
from boaw_mlops.cli import _stop

def work(seconds):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(seconds)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with local_workers(2) as workers:
        workers.apart(worth_starting=True).map(work, [100, 100], "Working")
except KeyboardInterrupt:
    _stop("Interrupted", 130)
"""


@pytest.mark.parametrize("module", [measuring, extraction])
def test_much_new_audio_goes_to_processes_with_the_same_result(
    manifest, tmp_path, monkeypatch, module
):
    def features(cache):
        with local_workers(2) as workers:
            clips = measure(list_audio(manifest, DataSettings())[:6], cache, workers)
            work = clips, [Mfcc(), Functionals()], cache, workers
            files = extraction.extract(*work, degradations=[Copy(number=1)] * len(clips))
            return workers.processes.started, clips, [file.open().values for file in files]

    _, *expected = little = features(Cache(tmp_path / "threads"))
    monkeypatch.setattr(module, "WORTH_PROCESSES", 0)
    cold, warm = (features(Cache(tmp_path / "processes")) for _ in range(2))
    assert [little[0], cold[0], warm[0]] == [False, True, False]
    np.testing.assert_equal(list(cold[1:]), expected)


def test_a_process_that_is_killed_ends_the_work_with_advice():
    with pytest.raises(BoawError, match="fewer --jobs"), local_workers(2) as workers:
        workers.apart(worth_starting=True).map(signal.raise_signal, [signal.SIGKILL], "Dying")


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_processes_end_with_a_script_that_has_no_main_guard(tmp_path, send, number):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], process_group=0, text=True, **pipes) as parent:
        children = {int(parent.stdout.readline()) for _ in range(2)}
        send(parent.pid, number)
        _, errors = parent.communicate(timeout=30)  # The pipes stay open while any child lives.
    assert len(children - {parent.pid}) == 2
    assert number == signal.SIGKILL or errors == "Interrupted\n"
