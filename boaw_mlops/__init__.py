"""Tuned, tracked and served Bag-of-Audio-Words ensembles for speech classification."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from boaw_mlops.config.settings import load_settings
    from boaw_mlops.errors import BoawError, InputError
    from boaw_mlops.tracking.flavor import log_model, save_model
    from boaw_mlops.tracking.loading import load_model
    from boaw_mlops.workflow.checking import check
    from boaw_mlops.workflow.codebooks import learn_codebooks
    from boaw_mlops.workflow.evaluation import evaluate
    from boaw_mlops.workflow.prediction import predict
    from boaw_mlops.workflow.promotion import promote
    from boaw_mlops.workflow.registration import register
    from boaw_mlops.workflow.running import run

__version__ = "0.1.0"
__all__ = [
    "BoawError",
    "InputError",
    "check",
    "evaluate",
    "learn_codebooks",
    "load_model",
    "load_settings",
    "log_model",
    "predict",
    "promote",
    "register",
    "run",
    "save_model",
]

# Users turn MLflow's telemetry on by setting this to "false". MLflow imports this package for
# everybody's evaluations, which must change nothing; `tracking.connection` then does it on use.
if "mlflow.models.evaluation.evaluator_registry" not in sys.modules:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

_HOMES = {
    "BoawError": "errors",
    "InputError": "errors",
    "check": "workflow.checking",
    "evaluate": "workflow.evaluation",
    "learn_codebooks": "workflow.codebooks",
    "load_model": "tracking.loading",
    "load_settings": "config.settings",
    "log_model": "tracking.flavor",
    "predict": "workflow.prediction",
    "promote": "workflow.promotion",
    "register": "workflow.registration",
    "run": "workflow.running",
    "save_model": "tracking.flavor",
}


def __getattr__(name: str) -> object:
    """Import on first use, which keeps `boaw --help` quick and Optuna out of served models."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
