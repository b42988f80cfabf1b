"""Requests for a model, and the server that answers them."""

# The command's help shows these without importing the server.
DEFAULT_PORT = 5001
DEFAULT_QUEUE = 16
DEFAULT_REFRESH_SECONDS = 5.0
