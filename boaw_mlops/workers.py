"""Parallel work behind one `Executor`: this machine's threads, or a Dask cluster."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from boaw_mlops import __version__
from boaw_mlops.errors import BoawError, InputError, require_extra

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Runs tasks and shows their progress. For a cluster, tasks must be small and picklable."""

    executor: Executor

    def map(
        self, task: Callable[[Item], Result], items: Sequence[Item], description: str
    ) -> list[Result]:
        """Apply a task to every item, and give the results in the items' order."""
        futures = [self.executor.submit(task, item) for item in items]
        try:
            pause = 0.5 if sys.stderr.isatty() else 10  # A log file keeps every update.
            progress = tqdm(futures, description, leave=False, delay=pause, mininterval=pause)
            return [future.result() for future in progress]
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()


def _use_one_blas_thread() -> None:
    """Leave the cores to the tasks, and make sums independent of how many cores there are."""
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded before it can be limited.

    threadpool_limits(1)


@contextmanager
def local_workers(jobs: int | None = None) -> Iterator[Workers]:
    """Use `jobs` threads, by default one per core. The heavy loops all release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    executor = ThreadPoolExecutor(jobs or cores)
    with threadpool_limits():  # Restores the caller's limits on the way out.
        _use_one_blas_thread()
        try:
            yield Workers(executor)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def cluster_workers(scheduler: str, data: Path, cache: Path) -> Iterator[Workers]:
    """Use a Dask cluster whose workers see the corpus and the cache under the same paths."""
    require_extra("dask", "distributed")
    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from error
    with client:
        try:
            _check_cluster(client, data, cache)
            client.register_worker_callbacks(_use_one_blas_thread)
            yield Workers(_ClusterExecutor(client))
        except KilledWorker as error:
            raise BoawError(
                "Several Dask workers died on the same task, which usually means that it ran out "
                "of memory. Give them more, or fewer threads. The same command resumes from here."
            ) from error
        except CancelledError as error:
            raise BoawError(
                f"Lost the Dask scheduler at {scheduler!r}. The same command resumes from here."
            ) from error


@dataclass(frozen=True)
class _ClusterExecutor(Executor):
    """Hands out Dask's own futures, which outlive a worker.

    Those of `Client.get_executor` can hang if a worker dies while its result is being fetched.
    """

    client: "Client"

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Bound here, because Dask would search the arguments for task graphs.
        return self.client.submit(partial(fn, *args, **kwargs), pure=False)


def _check_cluster(client: "Client", data: Path, cache: Path) -> None:
    """Refuse workers that would fill the cache with other code's results, or fill another one."""
    if not client.nthreads():
        log.info("Waiting for a Dask worker")
        client.submit(os.getpid, pure=False).result()  # An adaptive cluster grows only for tasks.
    python = client.get_versions()  # Dask itself only warns, and a mismatch crashes its workers.
    ours = python["client"]["packages"]["python"].split(".")[:2]
    for worker, found in python["workers"].items():
        if found["packages"]["python"].split(".")[:2] != ours:
            raise InputError(f"The Dask worker {worker} needs Python {'.'.join(ours)}, as here.")
    # A lambda travels as code, so it also runs on a worker that lacks this package.
    versions = client.run(
        lambda: find_spec("boaw_mlops") and import_module("boaw_mlops").__version__
    )
    for worker, version in versions.items():
        if version != __version__:
            raise InputError(
                f"The Dask worker {worker} has {f'version {version}' if version else 'no copy'} "
                f"of boaw-mlops. Install version {__version__} there."
            )
    cache.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=cache) as marker:
        _require_shared(client, Path(marker.name), f"the cache {cache} (BOAW_CACHE_DIR)")
    if data.exists():  # Otherwise the audit has a better message.
        _require_shared(client, data.absolute(), f"the corpus {data.absolute()}")


def _require_shared(client: "Client", path: Path, what: str) -> None:
    for worker, seen in client.run(os.path.exists, path).items():
        if not seen:
            raise InputError(
                f"The Dask worker {worker} does not see {what}. Keep it in a folder that is "
                "mounted under the same path here and on every worker."
            )
