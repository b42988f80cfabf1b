"""Tuned, tracked and served Bag-of-Audio-Words ensembles for speech classification."""

import os
import sys

import lazy_loader

__version__ = "0.1.0"

# Users turn MLflow's telemetry on by setting this to "false". MLflow imports this package for
# everybody's evaluations, which must change nothing; `tracking.connection` then does it on use.
if "mlflow.models.evaluation.evaluator_registry" not in sys.modules:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

# The public names, in __init__.pyi, are imported on first use. That keeps `boaw --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
