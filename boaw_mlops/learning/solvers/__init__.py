"""Two solvers for the dual problem of the SVMs."""
