"""Test splits and folds that keep speakers apart."""
