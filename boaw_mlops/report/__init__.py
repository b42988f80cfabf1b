"""The HTML report of a run, with its tables and figures as files."""
