"""The ``boaw`` model flavor, which MLflow also loads and serves as a pyfunc."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import mlflow
from mlflow.models.model import MLMODEL_FILE_NAME, ModelInfo
from mlflow.pyfunc import PyFuncModel

import boaw_mlops
from boaw_mlops.base.provenance import library_versions
from boaw_mlops.base.workers import one_blas_thread
from boaw_mlops.errors import InputError
from boaw_mlops.model.model import Model
from boaw_mlops.model.storage import FORMAT_VERSION, read_model, write_model
from boaw_mlops.serving.pyfunc import Pyfunc, signature
from boaw_mlops.serving.requests import example_request
from boaw_mlops.tracking.loading import CODE, DATA
from boaw_mlops.tracking.loading import load_model as load_model  # Every flavor offers it.

FLAVOR_NAME = "boaw"
_ENVIRONMENT = {"code": CODE, "conda_env": "conda.yaml", "python_env": "python_env.yaml"}
_PREDICTION_NEEDS = (
    "av", "filelock", "lazy-loader", "numpy", "pandas", "platformdirs", "pydantic", "scipy",
    "threadpoolctl",
)  # fmt: skip


def save_model(
    model: Model,
    path: str | Path,
    *,
    standalone: bool = True,
    mlflow_model: mlflow.models.Model | None = None,
) -> None:
    """Write a model folder that holds no pickle.

    A `standalone` folder also holds this package's code, any pretrained weights, its
    requirements and an input example, so that it loads offline and without this package.
    """
    require_empty(folder := Path(path))
    description = mlflow_model or mlflow.models.Model()
    description.signature = signature(model)
    description.metadata = model.posterior_facts() | (description.metadata or {}) or None
    if standalone:
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            mlflow_model=description,
            input_example=example_request(model),
            pip_requirements=requirements(model, "mlflow"),
            uv_project_path=folder,  # Or it would take in the working directory's uv project.
        )
        description.model_size_bytes = None  # It has counted only its own files.
        _copy_code(folder / CODE)
    write_model(model.bundled() if standalone else model, folder / DATA)
    description.add_flavor(FLAVOR_NAME, data=DATA, format_version=FORMAT_VERSION)
    environment = _ENVIRONMENT if standalone else {}
    mlflow.pyfunc.add_to_model(description, loader_module=__name__, data=DATA, **environment)
    description.save(folder / MLMODEL_FILE_NAME)


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Save the model to a new folder.")


def log_model(model: Model, name: str = "model", **options: Any) -> ModelInfo:
    """Log a standalone model. `options` are those of `mlflow.models.Model.log`."""
    logged: ModelInfo = mlflow.models.Model.log(
        artifact_path=None, name=name, flavor=sys.modules[__name__], model=model, **options
    )
    return logged


def load_pyfunc(folder: Path) -> PyFuncModel:
    """Load a model folder through MLflow, and undo what that does to the import path."""
    search_path = list(sys.path)
    try:
        loaded: PyFuncModel = mlflow.pyfunc.load_model(str(folder))
    finally:
        sys.path[:] = search_path
    return loaded


def _load_pyfunc(path: str) -> Pyfunc:
    """MLflow calls this."""
    model = read_model(Path(path))
    served = "mlflow.pyfunc.scoring_server.app" in sys.modules  # As in `mlflow models serve`.
    # MLflow enforces the stored signature, which would drop the segments if it is an older one, and
    # refuse integer speakers. So it is replaced, except in a server, which needs it to read CSV.
    # MLflow hands a loader neither the signature nor that fact, hence these private means.
    reads_csv = served or os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT") == "true"
    if not reads_csv and (description := sys._getframe(1).f_locals.get("model_meta")):
        description.signature = signature(model, reads_csv=False)
    if served:  # For as long as the server lives. Idle BLAS threads would spin after each request.
        ExitStack().enter_context(one_blas_thread)
    return Pyfunc(model, limited=served).warmed_up()


def requirements(model: Model, *more: str) -> list[str]:
    """Pin what this model needs to predict, and `more`, to the versions that are installed."""
    parts = [*model.frontends.values(), *(member.pooler for _, member in model.members())]
    names = sorted({*_PREDICTION_NEEDS, *more, *(name for p in parts for name in p.requirements)})
    versions = library_versions(*names)
    return [f"{name}=={versions[name]}" if name in versions else name for name in names]


def _copy_code(folder: Path) -> None:
    shutil.copytree(
        Path(boaw_mlops.__file__).parent,
        folder / boaw_mlops.__name__,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,
    )
    for package in list(folder.rglob("__init__.py")):
        package.with_name("__pycache__").write_text(
            "This file stands in for a folder, so that loading the model writes nothing here.\n"
            "Numba then keeps its compiled code, which is pickled, in the user's cache folder.\n",
            encoding="utf-8",
        )
