"""The `boaw` command. Commands import what they need when they run, so that help is instant."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

import typer

from boaw_mlops import __version__
from boaw_mlops.cli import labelling, models, training
from boaw_mlops.errors import BoawError, InputError, StoreError

app = typer.Typer(
    help=f"boaw-mlops {__version__}: tuned, tracked and served ensembles for speech.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(labelling.app)
app.add_typer(training.app)
app.add_typer(models.app)

_RESUME = "The same command resumes from here."
_DEFAULT_ENVIRONMENT = {
    # MLflow's 7 would wait four minutes for a lost server, and as long again for each open run.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    # All work is done under `one_blas_thread`. This only spares starting threads that would spin.
    "OPENBLAS_NUM_THREADS": "1",
}


def main_of_export() -> None:
    """The command that an exported model installs. The others would lack their libraries."""
    app.registered_groups.clear()
    for command in models.predict, models.serve, models.enrol, models.evaluate:
        app.command()(command)
    app.info.help = f"boaw-mlops {__version__}, as much of it as an exported model needs."
    main()


def main() -> None:
    gc.set_threshold(100_000)  # Or the collector walks the libraries' objects again and again.
    atexit.register(gc.freeze)  # Collecting the libraries' objects at exit takes a second.
    _set_up_output()
    for name, value in _DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except InputError as error:
        _stop(f"Error: {error}", 2)
    except StoreError as error:
        _stop(f"Error: {error}\nCheck the server, or the free space on the disk. {_RESUME}", 1)
    except BoawError as error:
        _stop(f"Error: {error}", 1)
    except OSError as error:
        advice = f"Check permissions, and the free space on the disk. {_RESUME}"
        _stop(f"Error: {error}{'' if error.filename else _place(error)}\n{advice}", 1)
    except MemoryError:
        _stop(f"Error: Out of memory. Free some, or use fewer --jobs. {_RESUME}", 1)
    except SystemExit as exit:
        if exit.code == 130:
            _stop(f"Interrupted. {_RESUME}", 130)
        raise


def _place(error: OSError) -> str:
    """A failed write names no file, but the code that it stopped still holds the file object."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        for value in frame.f_locals.values():
            if isinstance(value, io.IOBase) and set(str(getattr(value, "mode", ""))) & set("wax+"):
                name = getattr(value, "name", None)
                if isinstance(name, str | os.PathLike):
                    return f", while writing {name}"
    return ". boaw writes to its output, the project's folder, BOAW_CACHE_DIR and TMPDIR."


def _set_up_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Labels must survive any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    log = logging.getLogger("boaw_mlops")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # MLflow logs the traceback of each database error, and then raises it.
    logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)


def _stop(message: str, status: int) -> NoReturn:
    """Exit without waiting for work that is still running. All its writes are atomic."""
    with suppress(OSError):  # The output may be going to the disk that is full.
        print(message, file=sys.stderr, flush=True)
        sys.stdout.flush()
    os._exit(status)
