"""A Kaldi data directory, or a folder that holds one for each split."""

import re
from pathlib import Path

from boaw_mlops.corpus.findings import Fault, itemise
from boaw_mlops.corpus.readers.columns import channel_number
from boaw_mlops.corpus.readers.tables import Source, Table, read_text
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.text import split_called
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


def recognises(source: Source) -> bool:
    within = [scp for scp in source.holds("*/wav.scp") if source.needed or _is_split(scp.parent)]
    return source.suffix == ".scp" or any(source.holds("wav.scp")) or any(within)


def read(source: Source) -> Table:
    records = []
    for directory, split in _directories(source).items():
        speakers = _read_entries(directory / "utt2spk", source, "speaker" in source.needed)
        genders = _read_entries(directory / "spk2gender", source, required=False)
        required = "label" in source.needed and (split_called(split) or source.split) != "test"
        label_file = _label_file(directory, source.settings, required)
        labels = _read_entries(directory / label_file, source) if label_file else {}
        for number, record in _utterances(directory, source):
            name = record["utterance"]
            if speakers:
                record["speaker"] = _value(speakers, name)
            speaker = record.get("speaker", "")
            if genders:
                record["gender"] = _value(genders, speaker)
            if label_file:
                record["label"] = _value(labels, speaker if label_file[:4] == "spk2" else name)
            if split:
                record["split"] = split
            records.append((number, record))
    return Table.of_records(records, channel="channel")


def _is_split(directory: Path) -> bool:
    return split_called(directory.name) is not None


def _directories(source: Source) -> dict[Path, str]:
    """Give the folder if it has a wav.scp, or else those of its splits, each with its name."""
    path = source.path
    if not path.is_dir():
        if path.name != "wav.scp":
            raise InputError(f"Kaldi's list of recordings must be named wav.scp. Rename {path}.")
        return {path.parent: ""}
    within = [scp.parent for scp in source.holds("*/wav.scp")]
    # Recipes derive `train_sp` and `train_10k` from `train`.
    derived = tuple(f"{directory.name}_" for directory in within)
    splits = {
        directory: directory.name
        for directory in within
        if _is_split(directory) and not directory.name.startswith(derived)
    }
    chosen = {path: ""} if source.holds("wav.scp") else splits
    if others := sorted(repr(directory.name) for directory in within if directory not in chosen):
        note = (
            f"{itemise('Kaldi directories that were not read', others)}\nTo use one as a split, "
            "begin its name with train, dev or test, but not with another directory's name. The "
            "folder around it must have no wav.scp of its own."
        )
        if not chosen:
            raise InputError(f"{path} holds no corpus.\n{note}")
        source.warn(note)
    return chosen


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


def _utterances(directory: Path, source: Source) -> list[tuple[int, dict[str, str]]]:
    scp, segments = directory / "wav.scp", directory / "segments"
    recordings = _read_entries(scp, source)
    files = {}
    for name, (number, file) in recordings.items():
        if command := _SPH2PIPE.fullmatch(file):
            files[name] = {"file": command["file"], "channel": command["channel"] or ""}
        elif re.search(r"^\||\|$|^-$|\.ark:\d+$", file):
            source.findings.fault(_COMMAND, number, f"line {number} of {scp}: {file!r}")
        else:
            files[name] = {"file": file, "channel": ""}
    if not segments.is_file():
        return [(recordings[name][0], {**f, "utterance": name}) for name, f in files.items()]
    records = []
    for name, (number, rest) in _read_entries(segments, source).items():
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
                detail = f"line {number} of {segments}: {rest!r}"
                source.findings.fault(_BAD_SEGMENT, number, detail)
    return records


def _read_entries(path: Path, source: Source, required: bool = True) -> _Entries:
    entries: _Entries = {}
    text = read_text(path, source.settings) if required or path.is_file() else ""
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.split(maxsplit=1):
            if fields[0] in entries:
                source.findings.fault(_REPEATED, number, f"line {number} of {path}: {fields[0]!r}")
            entries[fields[0]] = number, "".join(fields[1:]).strip()
    return entries


def _value(entries: _Entries, name: str) -> str:
    return entries[name][1] if name in entries else ""
