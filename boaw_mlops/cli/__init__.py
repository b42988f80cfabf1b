"""The `boaw` command. Commands import what they need when they run, so that help is instant."""

import logging
import os
import signal
import sys
from typing import NoReturn

import typer

from boaw_mlops import __version__
from boaw_mlops.cli import models, training
from boaw_mlops.errors import BoawError, InputError

app = typer.Typer(
    help=f"boaw-mlops {__version__}: tuned, tracked and served ensembles for speech.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(training.app)
app.add_typer(models.app)

_RESUME = "The same command resumes from here."


def main() -> None:
    log = logging.getLogger("boaw_mlops")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except InputError as error:
        _stop(f"Error: {error}", 2)
    except (BoawError, OSError) as error:
        _stop(f"Error: {error}", 1)
    except SystemExit as exit:
        if exit.code == 130:
            _stop(f"Interrupted. {_RESUME}", 130)
        raise


def _stop(message: str, status: int) -> NoReturn:
    """Exit without waiting for tasks that are still running. All their writes are atomic."""
    print(message, file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(status)
