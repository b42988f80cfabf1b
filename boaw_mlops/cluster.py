"""Workers on a Dask cluster."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from boaw_mlops import __version__
from boaw_mlops.errors import BoawError, InputError, require_extra
from boaw_mlops.workers import Workers, use_one_blas_thread

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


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
            client.register_worker_callbacks(use_one_blas_thread)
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
