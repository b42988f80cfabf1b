"""A pickle finds its classes by module and name, so those of release 0.1.0 must stay."""

from importlib import import_module

import pytest

IN_FITTED_ESTIMATORS = {
    "estimators": ["BoawTransformer", "BoawClassifier", "BoawRegressor"],
    "encoders.bag": ["Boaw"],
    "encoders.codebook": ["FrameScaler"],
    "learning.calibration": ["Calibration"],
    "learning.linear": ["Svm"],
    "learning.scaling": ["Scaler"],
    "learning.tasks": ["Classification", "Regression"],
    "model.ensemble": ["Member", "Ensemble", "Fusion"],
}


@pytest.mark.parametrize(("module", "names"), IN_FITTED_ESTIMATORS.items())
def test_a_pickled_estimator_finds_its_classes(module, names):
    assert set(names) <= set(vars(import_module(f"boaw_mlops.{module}")))
