"""Requests for a model, and the server that answers them."""
