"""How to read a corpus. The command line has a flag for each field, and its help explains it."""

from pathlib import Path

from boaw_mlops.base.records import Record


class DataSettings(Record):
    """A column left as None is found under its usual names."""

    file_column: str | None = None
    label_column: str | None = None
    speaker_column: str | None = None
    split_column: str | None = None
    start_column: str | None = None
    end_column: str | None = None
    channel_column: str = ""
    """Never found by its name: a column called `channel` often means something else."""
    audio_root: Path | None = None
    pattern: str | None = None
    label_file: str | None = None
    table: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip_bad: bool = False
