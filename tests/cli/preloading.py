"""What every `boaw` process would do before its work. `sabotage` forks them after this."""

import gc
from importlib import import_module

from sqlalchemy.orm import configure_mappers

from boaw_mlops.poolers.kernel.steps import compiled

for module in [
    "boaw_mlops.learning.svm",
    "boaw_mlops.workflow.prediction",
    "boaw_mlops.workflow.running",
    "matplotlib.backends.backend_agg",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "optuna.storages._rdb.models",
    "tests.cli.sabotage",
    "tests.support",
]:
    import_module(module)
configure_mappers()
compiled()
gc.freeze()
