"""The evaluator that `mlflow.models.evaluate` finds."""
