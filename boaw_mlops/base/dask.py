"""Workers on a Dask cluster."""

import gc
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.provenance import LIBRARIES, library_versions, source_digest
from boaw_mlops.base.workers import Result, Workers, one_blas_thread
from boaw_mlops.errors import BoawError, InputError, require_extra

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

_LEAST_SIZE = 128
"""An adaptive cluster grows only for the work that it is given."""


@contextmanager
def cluster_workers(scheduler: str, data: Path, cache: Path) -> Iterator[Workers]:
    """Use a Dask cluster whose workers see the corpus and the cache under the same paths."""
    require_extra("dask", "distributed")
    from distributed import Client, KilledWorker

    # Dask deadlocks if a client that failed to connect is collected while the next one starts.
    gc.collect()
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from error
    except Exception as error:
        raise InputError(
            f"The Dask scheduler at {scheduler!r} does not understand this machine ({error!r}). "
            f"Install dask {library_versions('dask')['dask']} there too, and restart the cluster."
        ) from error
    with client:
        try:
            _check_cluster(client, data, Cache(cache))
            size = max(sum(client.nthreads().values()), _LEAST_SIZE)
            yield Workers(_ClusterExecutor(client), size, remote=True)
        except KilledWorker as error:
            raise BoawError(
                "Several Dask workers died on the same step, which usually means that it ran out "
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
        # Bound here, because Dask would search the arguments for graphs of its own.
        call = partial(_with_one_blas_thread, partial(fn, *args, **kwargs))
        return self.client.submit(call, pure=False)


def _with_one_blas_thread(call: Callable[[], Result]) -> Result:
    with one_blas_thread:
        return call()


def _check_cluster(client: "Client", data: Path, cache: Cache) -> None:
    """Refuse workers that would fill the cache with other code's results, or fill another one."""
    _require_same_dask(client)  # A scheduler that differs would fail on the very first call.
    if not client.nthreads():
        log.info("Waiting for a Dask worker")
        client.submit(os.getpid, pure=False).result()  # An adaptive cluster grows only for work.
        _require_same_dask(client)
    _require_same_code(client)
    try:
        cache.entries.mkdir(parents=True, exist_ok=True)
        marker = NamedTemporaryFile(dir=cache.entries)  # noqa: SIM115
    except OSError as error:
        raise InputError(
            f"Dask workers get their frames through the cache, but {cache.root} cannot be "
            f"written ({error.strerror}). Set BOAW_CACHE_DIR to a shared folder that can."
        ) from error
    with marker:
        _require_shared(client, Path(marker.name), f"the cache {cache.root} (BOAW_CACHE_DIR)")
    if data.exists():  # Otherwise the audit has a better message.
        _require_shared(client, data.absolute(), f"the corpus {data.absolute()}")


def _require_same_dask(client: "Client") -> None:
    """Dask itself only warns, and a mismatch crashes its scheduler or its workers."""

    def needs(process: dict[str, Any]) -> list[str]:
        found = process["packages"]
        python = ".".join(found["python"].split(".")[:2])
        return [f"Python {python}", *(f"{name} {found[name]}" for name in ("dask", "distributed"))]

    cluster = client.get_versions()
    workers = {f"worker {address}": found for address, found in cluster["workers"].items()}
    for role, process in {"scheduler": cluster["scheduler"], **workers}.items():
        for theirs, ours in zip(needs(process), needs(cluster["client"]), strict=True):
            if theirs != ours:
                raise InputError(
                    f"The Dask {role} has {theirs}, but this machine has {ours}. Install the same "
                    "version on both, and restart the cluster."
                )


def _require_same_code(client: "Client") -> None:
    libraries = (*LIBRARIES, "onnxruntime", "opensmile", "transformers")

    def describe() -> tuple[str | None, dict[str, str]]:
        """Travels as code, so it also runs on a worker that lacks this package."""
        try:
            theirs = import_module("boaw_mlops.base.provenance")
            return theirs.source_digest(), theirs.library_versions(*libraries)
        except (ImportError, AttributeError):
            return None, {}

    for worker, (source, installed) in client.run(describe).items():
        if source != source_digest():
            raise InputError(
                f"The Dask worker {worker} lacks boaw-mlops, or runs other code of it. Install "
                f"the same code there as in {Path(__file__).parents[1]}, and restart the worker."
            )
        for name, version in library_versions(*libraries).items():
            if installed.get(name, version) != version:
                raise InputError(
                    f"The Dask worker {worker} has {name} {installed[name]}, whose numbers may "
                    f"differ. Install {name}=={version} there, and restart the worker."
                )


def _require_shared(client: "Client", path: Path, what: str) -> None:
    for worker, seen in client.run(os.path.exists, path).items():
        if not seen:
            raise InputError(
                f"The Dask worker {worker} does not see {what}. Keep it in a folder that is "
                "mounted under the same path here and on every worker, and open to its user."
            )
