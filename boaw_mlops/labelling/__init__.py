"""From unlabelled recordings to a manifest: finding clips, choosing among them, and the page."""

# The command's help shows these without importing the rest.
DEFAULT_OUTPUT = "labels.csv"
USUAL_PORT = 5002
