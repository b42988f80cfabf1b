"""One audio file, or a folder of them."""

from pathlib import Path

from boaw_mlops.corpus.kinds import OF_LABELS, annotation_kind
from boaw_mlops.corpus.names import is_audio
from boaw_mlops.corpus.readers.files import files_below, is_recording
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.errors import InputError


def recognises(source: Source) -> bool:
    """Where no label is needed, any other file may be audio."""
    return source.path.is_dir() or is_audio(source.path) or not source.needed


def read(source: Source) -> Table:
    path, settings = source.path, source.settings
    if source.needed and settings.pattern is None and not settings.labels:
        raise InputError(
            f"{path} holds no manifest.csv, wav.scp or db.yaml, and no labels from Praat, ELAN or "
            "Audacity. Give the manifest itself, a table with --labels, or say where the paths "
            "hold label and speaker, as in --pattern '{label}/{speaker}_*.wav'. The patterns "
            "emodb, ravdess and crema-d are ready-made. --segments names other files of segments."
            if path.is_dir()
            else f"{path} is one audio file. Give a manifest or a folder."
        )
    files = [path]
    if path.is_dir():
        found = [path / file for file in files_below(path)]
        files = list(filter(is_recording, found))
        if turns := [file for file in found if annotation_kind(file) not in (None, *OF_LABELS)]:
            source.warn(
                f"Each recording in {path} is taken whole. To use the turns in files such as "
                f"{turns[0].name}, pass --segments '*{turns[0].suffix}'."
            )
    if not files:
        raise InputError(f"{path} holds no audio files and no manifest.csv.")
    return Table(["file"], [(0, [str(file)]) for file in files], root=Path())
