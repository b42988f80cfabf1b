"""`boaw` processes that meet a mishap just before the n-th call of a function.

They are forked from one that has done the imports, which would otherwise take most of their time.
"""

import itertools
import multiprocessing
import os
import pkgutil
import resource
import signal
import sys
import threading

from boaw_mlops.cli import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.cli.preloading"])


def send_signal(number):
    signal.pthread_kill(threading.main_thread().ident, number)
    threading.Event().wait()  # A task that never ends must not hold up the exit.


def fill_disk():
    sys.dont_write_bytecode = True  # Some Pythons would keep a cut-off file.
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def meet(barrier, over):
    """Let the first processes that get here go on at the same moment. Later ones just pass."""
    if not over.is_set():
        barrier.wait()
        over.set()


def sabotage(mishap, target, fatal_call):
    owner_name, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(owner_name)
    original, calls = getattr(owner, name), itertools.count(1)

    def replacement(*args, **kwargs):
        if next(calls) == fatal_call:
            mishap()
        return original(*args, **kwargs)

    setattr(owner, name, replacement)


class Boaw:
    """The command, started with this process's working directory and environment."""

    def __init__(self, arguments, *plot):
        self._readers, writers = zip(*(FORKS.Pipe(duplex=False) for _ in range(2)), strict=True)
        job = (arguments, plot, dict(os.environ), *writers)
        self._process = FORKS.Process(target=_boaw, args=job, daemon=True)
        self._process.start()
        for writer in writers:
            writer.close()

    def wait(self):
        """Give the exit status, stdout and stderr."""
        self._process.join(200)
        status = self._process.exitcode
        self._process.kill()
        return status, *map(_read, self._readers)


def _read(pipe):
    with pipe, open(pipe.fileno(), encoding="utf-8", closefd=False) as stream:
        return stream.read()


def _boaw(arguments, plot, environment, stdout, stderr):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(stderr.fileno(), sys.stderr.fileno())
    sys.stdout, sys.argv = os.fdopen(stdout.fileno(), "w"), ["boaw", *arguments]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit "ignore".
    if plot:
        sabotage(*plot)
    main()
