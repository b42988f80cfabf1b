"""The `boaw` command, with a mishap just before the n-th call of a function.

    python sabotage.py MISHAP MODULE:OWNER.FUNCTION N run ...

MISHAP is a signal's name, `full-disk`, `lose=PID` (kills that server), or `meet=FOLDER` (waits for
a second process to get as far).
"""

import itertools
import os
import pkgutil
import resource
import signal
import sys
import threading
import time
from pathlib import Path

from boaw_mlops.cli import main


def happen(mishap):
    kind, _, value = mishap.partition("=")
    if kind == "full-disk":
        sys.dont_write_bytecode = True  # Some Pythons would keep a cut-off file.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    elif kind == "lose":
        os.killpg(int(value), signal.SIGKILL)
    elif kind == "meet":
        Path(value, str(os.getpid())).touch()
        while len(list(Path(value).iterdir())) < 2:
            time.sleep(0.01)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.Signals[kind])
        threading.Event().wait()  # A task that never ends must not hold up the exit.


def sabotage(mishap, target, fatal_call):
    owner_name, _, name = target.rpartition("." if "." in target.partition(":")[2] else ":")
    owner = pkgutil.resolve_name(owner_name)
    original, calls = getattr(owner, name), itertools.count(1)

    def replacement(*args, **kwargs):
        if next(calls) == int(fatal_call):
            happen(mishap)
        return original(*args, **kwargs)

    setattr(owner, name, replacement)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit "ignore".
    sabotage(*sys.argv[1:4])
    del sys.argv[1:4]
    main()
