"""A Kaldi data directory, or a folder that holds one for each split."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from boaw_mlops.corpus.findings import Fault, Findings, itemise
from boaw_mlops.corpus.readers.columns import SPLITS, channel_number
from boaw_mlops.corpus.readers.tables import Table, read_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError

_LABEL_FILES = ("utt2label", "utt2class", "utt2emo", "utt2emotion", "utt2lang")

_COMMAND = Fault(
    "Commands or archives in wav.scp",
    "A command or pipe is never run. Give the path of an audio file; any rate or format will do. "
    "For one channel of it, add a fifth field to `segments`: 0 or 1.",
)
_REPEATED = Fault("IDs that occur twice", "Keep one line for each ID.")
_BAD_SEGMENT = Fault(
    "Unusable segments",
    "Write `utterance recording start end`, with a recording from wav.scp, and perhaps a channel, "
    "counted from 0.",
)
_SPH2PIPE = re.compile(
    r"(?:\S*/)?sph2pipe(?:\s+(?:-f\s*\w+|-p|-c\s*(?P<channel>[12])))*"
    r"""\s+(?P<quote>["']?)(?P<file>[^-|;&$`"'][^|;&$`"']*?)(?P=quote)\s*\|"""
)
"""The usual way to name a SPHERE file, or one side of a call. It needs no program to be run."""

_Entries = dict[str, tuple[int, str]]
"""The line number and the rest of the line, by ID."""


def kaldi_directories(folder: Path) -> list[Path]:
    """Give the folder if it has a wav.scp, or else those of its splits that have one."""
    if (folder / "wav.scp").is_file():
        return [folder]
    found = sorted(scp.parent for scp in folder.glob("*/wav.scp"))
    return [directory for directory in found if directory.name.casefold() in SPLITS]


def passed_over(folder: Path) -> str | None:
    """Name the Kaldi directories in the folder that are no part of its corpus, if any."""
    others = {scp.parent for scp in folder.glob("*/wav.scp")} - set(kaldi_directories(folder))
    if not others:
        return None
    names = sorted(repr(directory.name) for directory in others)
    return (
        f"{itemise('Kaldi directories that were not read', names)}\nTo use one as a split, "
        "name it train, dev or test, in a folder that has no wav.scp of its own."
    )


def read_kaldi(
    folder: Path, settings: DataSettings, findings: Findings, needed: Collection[str]
) -> Table:
    records = []
    for directory in kaldi_directories(folder):
        is_test = directory != folder and SPLITS[directory.name.casefold()] == "test"
        read_speakers = _read_entries if "speaker" in needed else _read_if_there
        speakers = read_speakers(directory / "utt2spk", settings, findings)
        genders = _read_if_there(directory / "spk2gender", settings, findings)
        label_file = _label_file(directory, settings, "label" in needed and not is_test)
        labels = _read_entries(directory / label_file, settings, findings) if label_file else {}
        for number, record in _utterances(directory, settings, findings):
            name = record["utterance"]
            if speakers:
                record["speaker"] = _value(speakers, name)
            speaker = record.get("speaker", "")
            if genders:
                record["gender"] = _value(genders, speaker)
            if label_file:
                record["label"] = _value(labels, speaker if label_file[:4] == "spk2" else name)
            if directory != folder:
                record["split"] = directory.name
            records.append((number, record))
    table = Table.of_records(records)
    return replace(table, channel_column="channel") if records else table


def _label_file(directory: Path, settings: DataSettings, required: bool) -> str | None:
    names = [settings.label_file] if settings.label_file else _LABEL_FILES
    found = [name for name in names if (directory / name).is_file()]
    if len(found) == 1:
        return found[0]
    if required:
        raise InputError(
            f"{directory} needs exactly one label file, and has {len(found)} of "
            f"{', '.join(names)}. Name yours with --label-file."
        )
    return None


def _utterances(
    directory: Path, settings: DataSettings, findings: Findings
) -> list[tuple[int, dict[str, str]]]:
    recordings = _read_entries(directory / "wav.scp", settings, findings)
    files = {}
    for name, (number, file) in recordings.items():
        if command := _SPH2PIPE.fullmatch(file):
            files[name] = {"file": command["file"], "channel": command["channel"] or ""}
        elif re.search(r"^\||\|$|^-$|\.ark:\d+$", file):
            findings.fault(_COMMAND, number, f"line {number} of {directory / 'wav.scp'}: {file!r}")
        else:
            files[name] = {"file": file, "channel": ""}
    if not (directory / "segments").is_file():
        return [(recordings[name][0], {**f, "utterance": name}) for name, f in files.items()]
    records = []
    for name, (number, rest) in _read_entries(directory / "segments", settings, findings).items():
        match rest.split():
            case [recording, *_] if recording in recordings and recording not in files:
                pass  # Its command has been reported.
            case [recording, start, end, *fifth] if recording in files and (
                not fifth or (side := channel_number(" ".join(fifth), first=0))
            ):
                end = "" if re.fullmatch(r"-1(\.0*)?", end) else end
                record = {**files[recording], "start": start, "end": end, "utterance": name}
                if fifth and not record["channel"]:  # After `sph2pipe -c`, only one is left.
                    record["channel"] = str(side)
                records.append((number, record))
            case _:
                detail = f"line {number} of {directory / 'segments'}: {rest!r}"
                findings.fault(_BAD_SEGMENT, number, detail)
    return records


def _read_entries(path: Path, settings: DataSettings, findings: Findings) -> _Entries:
    entries: _Entries = {}
    for number, line in enumerate(read_text(path, settings).splitlines(), 1):
        if fields := line.split(maxsplit=1):
            if fields[0] in entries:
                findings.fault(_REPEATED, number, f"line {number} of {path}: {fields[0]!r}")
            entries[fields[0]] = number, "".join(fields[1:]).strip()
    return entries


def _read_if_there(path: Path, settings: DataSettings, findings: Findings) -> _Entries:
    return _read_entries(path, settings, findings) if path.is_file() else {}


def _value(entries: _Entries, name: str) -> str:
    return entries[name][1] if name in entries else ""
