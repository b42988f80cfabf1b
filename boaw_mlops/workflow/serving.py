"""A model behind the server, replaced whenever its URI comes to mean another."""

import gc
import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

from boaw_mlops.base.ports import LOOPBACK, check_port, url
from boaw_mlops.base.records import digest
from boaw_mlops.base.workers import cores, one_blas_thread
from boaw_mlops.serving import DEFAULT_PORT, DEFAULT_QUEUE, DEFAULT_REFRESH_SECONDS
from boaw_mlops.serving.access import checked_origins, required_token
from boaw_mlops.serving.connections import HttpServer
from boaw_mlops.serving.served import Served
from boaw_mlops.serving.server import Server
from boaw_mlops.tracking.loading import is_folder, load_model

if TYPE_CHECKING:
    from boaw_mlops.tracking.connection import VersionId

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 60
_STREAMS_PER_THREAD = 10


def serve(
    model_uri: str | Path,
    port: int = DEFAULT_PORT,
    host: str = LOOPBACK,
    *,
    allow_anonymous: bool = False,
    allow_origin: str | Sequence[str] = (),
    jobs: int | None = None,
    queue: int = DEFAULT_QUEUE,
    streams: int | None = None,
    timeout: float | None = None,
    refresh: float = DEFAULT_REFRESH_SECONDS,
) -> None:
    """Answer requests until the process is interrupted. The options are those of `boaw serve`."""
    token = required_token(host, allow_anonymous=allow_anonymous)
    origins = checked_origins(allow_origin)
    check_port(port, host)
    uri = str(model_uri)
    with one_blas_thread, ExitStack() as stack:
        version = _current_version(uri)
        threads = jobs or cores()
        streams = _STREAMS_PER_THREAD * threads if streams is None else streams
        limits = {"threads": threads, "queue": queue, "streams": streams}
        server = Server(_load(uri, version), **limits, timeout=timeout)
        if refresh and version:
            stack.callback((stopped := Event()).set)
            following = uri, version, server, refresh, stopped
            Thread(target=_follow, args=following, daemon=True).start()
        gc.freeze()  # Garbage is collected after each request, which must not walk the libraries.
        stack.callback(gc.unfreeze)
        log.info("Serving %s at %s/", server.served, url(host, port))
        with suppress(KeyboardInterrupt):
            HttpServer(server.app(token, origins), host, port, websockets=True).run()


def _current_version(uri: str) -> "VersionId | None":
    if is_folder(uri):
        return None
    from boaw_mlops.tracking.connection import current_version  # A folder needs no MLflow.

    return current_version(uri)


def _load(uri: str, version: "VersionId | None") -> Served:
    """Load by number, since an alias may move at any time. Other models go by their content."""
    if version:
        return Served(load_model(version.uri), version.name, version.number)
    model = load_model(uri)
    return Served(model, Path(uri).absolute().name, digest(model)[:12])


def _follow(uri: str, served: "VersionId", server: Server, seconds: float, stopped: Event) -> None:
    """The old version answers until the new one is ready, and for as long as that fails."""
    pause = seconds
    while not stopped.wait(pause):
        try:
            if (version := _current_version(uri)) and version != served:
                server.served, served = _load(uri, version), version
                log.info("Serving %s", server.served)
            pause = seconds
        except Exception as error:
            log.warning("Still serving %s. %s", server.served, error)
            pause = max(seconds, min(2 * pause, _LONGEST_PAUSE))
