"""Which way in a path is: a manifest, a Kaldi directory, an audformat database or plain audio."""

from collections.abc import Collection
from pathlib import Path

from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.readers.audformat import read_audformat
from boaw_mlops.corpus.readers.folders import AUDIO_SUFFIXES, read_folder
from boaw_mlops.corpus.readers.kaldi import kaldi_directories, passed_over, read_kaldi
from boaw_mlops.corpus.readers.manifest import Manifest, is_unicode, read_manifest
from boaw_mlops.corpus.readers.tables import READERS, Table, read_table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError


def read_source(
    source: Path, settings: DataSettings, findings: Findings, needed: Collection[str] = ()
) -> Manifest:
    """List a source's utterances. `needed` says which of label and speaker it must give."""
    table, root = _read(source.expanduser(), settings, findings, needed)
    if not table.rows:
        findings.problem("It has no rows.")
        findings.conclude(source)
    return read_manifest(table, root.expanduser().absolute(), settings, findings, needed)


def _read(
    source: Path, settings: DataSettings, findings: Findings, needed: Collection[str]
) -> tuple[Table, Path]:
    """Give the table, and the folder at which its relative paths start."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a manifest or a folder of audio files.")
    if not is_unicode(source.absolute()):
        raise InputError(f"The path {str(source.absolute())!r} is not valid UTF-8. Rename it.")
    if not source.is_dir():
        return _read_file(source, settings, findings, needed)
    if settings.pattern is None:
        for name in ("manifest.csv", "db.yaml"):
            if (source / name).is_file():
                return _read_file(source / name, settings, findings, needed)
        others = passed_over(source)
        if kaldi_directories(source):
            if others:
                findings.warnings.append(others)
            return read_kaldi(source, settings, findings, needed), settings.audio_root or source
        if needed and others:
            raise InputError(f"{source} holds no corpus.\n{others}")
        if needed:
            raise InputError(
                f"{source} holds no manifest.csv, wav.scp or db.yaml. Give the manifest itself, or "
                "say where the paths hold label and speaker, as in --pattern "
                "'{label}/{speaker}_*.wav'. The patterns emodb, ravdess and crema-d are ready-made."
            )
    return read_folder(source, settings.pattern, findings), Path()


def _read_file(
    path: Path, settings: DataSettings, findings: Findings, needed: Collection[str]
) -> tuple[Table, Path]:
    root, suffix = settings.audio_root or path.parent, path.suffix.lower()
    if path.name == "wav.scp":
        return read_kaldi(path.parent, settings, findings, needed), root
    if suffix == ".scp":
        raise InputError(f"Kaldi's list of recordings must be named wav.scp. Rename {path}.")
    if suffix == ".yaml":
        return read_audformat(path, settings), root
    if suffix in READERS or (needed and suffix not in AUDIO_SUFFIXES):
        return read_table(path, settings), root
    if needed:
        raise InputError(f"{path} is one audio file. Give a manifest or a folder.")
    return Table(["file"], [(0, [str(path)])]), Path()
