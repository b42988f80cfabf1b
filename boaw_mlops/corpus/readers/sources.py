"""From a file, a folder or a DataFrame to a table, through the reader that fits it."""

from dataclasses import replace
from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.corpus.findings import Findings, listed
from boaw_mlops.corpus.readers import annotations, audformat, delimited, kaldi
from boaw_mlops.corpus.readers.annotation_formats import annotation_format
from boaw_mlops.corpus.readers.files import is_recording, is_unicode
from boaw_mlops.corpus.readers.table_formats import READERS, read_dataframe, read_file
from boaw_mlops.corpus.readers.tables import Source, Table, files_below
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.text import is_audio, split_called, split_in
from boaw_mlops.errors import InputError

_FOLDER_FORMATS = delimited, audformat, kaldi
"""Modules that read a folder which holds a list of its audio. Each has `recognises` and `read`."""
_IEMOCAP_RATINGS = "Session*/dialog/EmoEvaluation"


def read_source(source: Source) -> Table:
    if source.frame is not None:
        return read_dataframe(source)
    path = source.path
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest or a folder of audio files.")
    if not is_unicode(path.absolute()):
        raise InputError(f"The path {str(path.absolute())!r} is not valid UTF-8. Rename it.")
    for reader in _FOLDER_FORMATS:
        if reader.recognises(source):
            table: Table = reader.read(source)
            return table
    _refuse_iemocap(source)
    if annotations.recognises(source):
        return annotations.read(source)
    # Where no label is needed, a file of any unknown kind may be audio.
    if source.suffix not in READERS and (path.is_dir() or is_audio(path) or not source.needed):
        return _list_recordings(source)
    return read_file(source)


def read_table(path: Path, settings: DataSettings) -> Table:
    """Read a table of labels or of features."""
    own = settings.model_copy(update={"segments": None, "labels": None})
    source = Source(path, own, Findings(), Cache.default())
    _refuse_iemocap(source)
    return annotations.read(source) if annotation_format(path) else read_file(source)


def split_tables(source: Source) -> list[Source]:
    """Give the tables of a folder that has one for each split and no other index, or the source.

    They are named after their split, or lie in a folder that is.
    """
    if source.frame is not None or not source.needed or source.settings.labels:
        return [source]
    if any(reader.recognises(source) for reader in _FOLDER_FORMATS):
        return [source]
    found = {path: split_in(path.stem) for path in source.holds("[!.]*")}
    for name in ("manifest.*", "metadata.*"):
        found |= {path: split_called(path.parent.name) for path in source.holds(f"*/{name}")}
    tables = [replace(source, path=path, split=split) for path, split in found.items() if split]
    tables = [t for t in tables if t.suffix in READERS and not annotation_format(t.path)]
    splits = {table.split for table in tables}
    if len({table.suffix for table in tables}) > 1 or "train" not in splits:
        return [source]
    read = {table.path for table in tables}
    if unread := [p.name for p in source.holds(f"[!.]*{tables[0].suffix}") if p not in read]:
        source.warn(f"In {source}, {listed(unread)} is not named after a split, and was not read.")
    if splits == {"train"}:
        return [replace(table, split=source.split) for table in tables]
    return tables


def _list_recordings(source: Source) -> Table:
    """Give a row for one audio file, or for each recording below a folder."""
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
        if turns := [f for f in found if (kind := annotation_format(f)) and not kind.has_labels]:
            source.warn(
                f"Each recording in {path} is taken whole. To use the turns in files such as "
                f"{turns[0].name}, pass --segments '*{turns[0].suffix}'."
            )
    if not files:
        raise InputError(f"{path} holds no audio files and no manifest.csv.")
    return Table(["file"], [(0, [str(file)]) for file in files], root=Path())


def _refuse_iemocap(source: Source) -> None:
    """IEMOCAP's files of ratings are not read, but one command makes a table of them."""
    path, settings = source.path.absolute(), source.settings
    has_labels = settings.labels or "{label" in (settings.pattern or "")
    if (
        path.match(f"{_IEMOCAP_RATINGS}/*.txt")
        or path.match(_IEMOCAP_RATINGS)
        or (source.needed and not has_labels and any(path.glob(_IEMOCAP_RATINGS)))
    ):
        raise InputError(
            f"{source} holds IEMOCAP's ratings, which are not a table. In the folder that has "
            "Session1, list the utterances on which the raters agree, and check that list:\n"
            r"""  awk 'BEGIN {print "file,label"} /^\[/ && $5 != "xxx" {print $4 "," $5}' """
            f"{_IEMOCAP_RATINGS}/*.txt > labels.csv\n"
            "  boaw check labels.csv --pattern 'Ses{n:digits}*_{sex:letters}???' "
            "--speaker-column '{n}{sex}'"
        )
