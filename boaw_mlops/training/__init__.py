"""From training rows to a model and its results. Only this package imports Optuna."""
