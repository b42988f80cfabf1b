"""The settings of a job, and their presets."""
