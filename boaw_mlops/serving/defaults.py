"""The server's defaults. The command's help shows them without importing the server."""

PORT = 5001
QUEUE = 16
REFRESH_SECONDS = 5.0
