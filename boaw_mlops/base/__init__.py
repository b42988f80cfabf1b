"""Plumbing that knows nothing of speech: records, the cache, locks and workers."""
