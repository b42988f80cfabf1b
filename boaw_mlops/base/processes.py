"""Processes on this machine, for calls that would keep each other waiting for Python's lock.

The usual pools would import the user's script, or modules from the working folder, and print
tracebacks after Ctrl-C. These processes only answer on a pipe, and end when it closes.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from subprocess import PIPE, Popen
from typing import Any

from boaw_mlops.errors import BoawError

_MOST = 8
"""Each needs about 200 MB, and a container may see far more cores than it has memory for."""
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
"""Unlike `one_blas_thread`, these keep a new process from even starting threads that would spin."""
_PIPE_CLOSED = EOFError, OSError, pickle.UnpicklingError
"""On Windows, writing to a closed pipe is a plain `OSError`."""
_READY = b"boaw-mlops: answers follow\n"


class Processes(ThreadPoolExecutor):
    """Each thread hands its calls to a process of its own, which it starts for the first one."""

    def __init__(self, size: int) -> None:
        super().__init__(min(size, _MOST))
        self._children: dict[int, Popen[bytes]] = {}

    @property
    def started(self) -> bool:
        return bool(self._children)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call_in_child, partial(fn, *args, **kwargs))

    def __exit__(self, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        for child in list(self._children.values()):
            child.kill()
        self.shutdown()
        for child in self._children.values():
            child.communicate()

    def _call_in_child(self, call: Callable[[], Any]) -> Any:
        thread, request = threading.get_ident(), pickle.dumps(call)
        if is_new := thread not in self._children:
            self._children[thread] = _start()
        child = self._children[thread]
        assert child.stdin
        assert child.stdout
        try:
            if is_new:  # Python may print as it starts, before the process can prevent that.
                for line in child.stdout:
                    if line.endswith(_READY):
                        break
            child.stdin.write(request)
            child.stdin.flush()
            result, error = pickle.load(child.stdout)
        except _PIPE_CLOSED:
            raise BoawError(
                "A worker process has died, which usually means that memory ran out. Free some, "
                "or use fewer --jobs. The same command resumes from here."
            ) from None
        if error:
            raise error
        return result


def _start() -> Popen[bytes]:
    """It imports from where this process does. In its own session or group, it gets no Ctrl-C."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    return Popen(
        command,
        stdin=PIPE,
        stdout=PIPE,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # For Windows.
    )


def _outcome(call: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return call(), None
    except Exception as error:
        error.add_note(traceback.format_exc())
        return None, error


def _serve() -> None:
    with suppress(*_PIPE_CLOSED), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # What a library prints must not get among the answers.
        answers.write(_READY)
        while True:
            answers.flush()
            pickle.dump(_outcome(pickle.load(sys.stdin.buffer)), answers)


if __name__ == "__main__":
    _serve()
