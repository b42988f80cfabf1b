"""Test splits and folds that keep speakers apart, and what a score on them is worth."""
