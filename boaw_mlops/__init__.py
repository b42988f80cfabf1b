"""Tuned, tracked and served Bag-of-Audio-Words ensembles for speech classification."""

import os
import sys
from types import FunctionType

import lazy_loader

__version__ = "0.3.0"

# Users turn MLflow's telemetry on by setting this to "false". MLflow imports this package for
# everybody's evaluations, which must change nothing; `tracking.connection` then does it on use.
if "mlflow.models.evaluation.evaluator_registry" not in sys.modules:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

# The public names, in __init__.pyi, are imported on first use. That keeps `boaw --help` quick.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = _load(name)
    if isinstance(value, FunctionType):
        from boaw_mlops.base.arguments import type_checked

        value = type_checked(value)
        value.__module__ = __name__  # Where pickle will find it.
    globals()[name] = value
    return value
