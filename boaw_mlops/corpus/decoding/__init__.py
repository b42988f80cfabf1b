"""Containers and their headers, for `corpus.audio`."""
