"""How to read a corpus. The command line has a flag for each field."""

from pathlib import Path

from pydantic import Field

from boaw_mlops.records import Record


class DataSettings(Record):
    """A column left as None is found under its usual names."""

    file_column: str | None = Field(None, description="The column that names the audio files.")
    label_column: str | None = Field(None, description="The column of labels.")
    speaker_column: str | None = Field(None, description="The column of speakers.")
    split_column: str | None = Field(
        None, description="The column that says train, dev or test; '' to use none."
    )
    audio_root: Path | None = Field(
        None, description="Where relative paths start, if not at the manifest's folder."
    )
    pattern: str | None = Field(
        None,
        description="For a folder: a path pattern such as '{label}/{speaker}_*.wav', "
        "or emodb, ravdess or crema-d.",
    )
    label_file: str | None = Field(
        None, description="For a Kaldi directory: the file of labels, such as utt2emo."
    )
    table: str | None = Field(
        None, description="The sheet of a workbook, or audformat table IDs joined by commas."
    )
    encoding: str | None = Field(
        None, description="The encoding of text that is not Unicode, such as cp1252."
    )
    skip_bad: bool = Field(
        False, description="Leave out and list audio that is missing or unusable."
    )
