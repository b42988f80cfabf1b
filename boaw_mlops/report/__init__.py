"""The HTML report of a job, with its tables and figures as files."""
