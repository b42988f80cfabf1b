"""Tuned, tracked and served Bag-of-Audio-Words ensembles for speech classification."""

__version__ = "0.1.0"
