"""Runs, the model flavor and the registry. Only this package imports MLflow."""
