"""The MLflow store, its runs, and the model flavor."""
