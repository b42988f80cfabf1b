"""Tuned, tracked and served Bag-of-Audio-Words ensembles for speech classification."""

import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from boaw_mlops.config.settings import load_settings as load_settings
    from boaw_mlops.errors import BoawError as BoawError
    from boaw_mlops.errors import InputError as InputError
    from boaw_mlops.tracking.flavor import log_model as log_model
    from boaw_mlops.tracking.flavor import save_model as save_model
    from boaw_mlops.tracking.loading import load_model as load_model
    from boaw_mlops.workflow.checking import check as check
    from boaw_mlops.workflow.codebooks import learn_codebooks as learn_codebooks
    from boaw_mlops.workflow.evaluation import evaluate as evaluate
    from boaw_mlops.workflow.prediction import predict as predict
    from boaw_mlops.workflow.promotion import promote as promote
    from boaw_mlops.workflow.registration import register as register
    from boaw_mlops.workflow.running import run as run

__version__ = "0.1.0"

# Users turn MLflow's telemetry on by setting this to "false". MLflow imports this package for
# everybody's evaluations, which must change nothing; `tracking.connection` then does it on use.
if "mlflow.models.evaluation.evaluator_registry" not in sys.modules:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

# Type checkers follow the imports above. We only read them, to learn where each name lives.
_IMPORTS = re.findall(r"from (\S+) import \w+ as (\w+)", Path(__file__).read_text("utf-8"))
_HOMES = {name: module for module, name in _IMPORTS}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    """Import on first use, which keeps `boaw --help` quick and Optuna out of served models."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
