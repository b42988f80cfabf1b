"""The searches for hyperparameters and fusion weights. Only this package imports Optuna."""
