"""A folder of audio files, with labels and speakers in their paths."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from boaw_mlops.corpus.findings import Fault, Findings
from boaw_mlops.corpus.readers.tables import Table
from boaw_mlops.errors import InputError

_SUFFIXES = (
    "3gp aac aif aifc aiff amr ape au avi caf flac m4a mka mkv mov mp3 mp4 oga ogg opus sph w64 "
    "wav wave webm wma wv"
)
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


@dataclass(frozen=True)
class _Naming:
    """An expression for the end of a path, and the words for its label codes."""

    expression: str
    labels: Mapping[str, str] = field(default_factory=dict)


_READY_MADE = {
    "emodb": _Naming(
        r"(?P<speaker>\d\d)(?P<text>[ab]\d\d)(?P<label>[WLEAFTN])[a-z]\.\w+",
        {
            "W": "anger",
            "L": "boredom",
            "E": "disgust",
            "A": "fear",
            "F": "happiness",
            "T": "sadness",
            "N": "neutral",
        },
    ),
    "ravdess": _Naming(
        r"0[13]-(?P<vocal_channel>0[12])-(?P<label>0[1-8])-(?P<intensity>0[12])-"
        r"(?P<statement>0[12])-0[12]-(?P<speaker>\d\d)\.\w+",
        {
            "01": "neutral",
            "02": "calm",
            "03": "happy",
            "04": "sad",
            "05": "angry",
            "06": "fearful",
            "07": "disgust",
            "08": "surprised",
        },
    ),
    "crema-d": _Naming(
        r"(?P<speaker>\d{4})_(?P<sentence>[A-Z]{3})_(?P<label>ANG|DIS|FEA|HAP|NEU|SAD)_"
        r"(?P<level>[A-Z]+)\.\w+",
        {
            "ANG": "anger",
            "DIS": "disgust",
            "FEA": "fear",
            "HAP": "happiness",
            "NEU": "neutral",
            "SAD": "sadness",
        },
    ),
}


def read_folder(folder: Path, pattern: str | None, findings: Findings) -> Table:
    """List the audio files below a folder, with a column for each field of the pattern."""
    # Unlike Path.glob, this follows links and passes over hidden files such as macOS's `._a.wav`.
    found = map(Path, glob.glob("**/*.*", root_dir=folder, recursive=True))  # noqa: PTH207
    files = sorted(f for f in found if f.suffix.lower() in AUDIO_SUFFIXES)
    files = [file for file in files if not (folder / file).is_dir()]
    if not files:
        raise InputError(f"{folder} holds no audio files and no manifest.csv.")
    if pattern is None:
        return Table(["file"], [(0, [str(folder / file)]) for file in files])
    naming = _READY_MADE.get(pattern.lower()) or _Naming(_translate(pattern))
    expression = re.compile(f"(?:[^/]*/)*?{naming.expression}", re.IGNORECASE)
    unmatched = Fault(
        f"Files that do not fit the pattern {pattern!r}",
        "Change --pattern.",
        skippable=True,
    )
    rows = []
    for file in files:
        if match := expression.fullmatch(file.as_posix()):
            fields = match.groupdict()
            if naming.labels:
                fields["label"] = naming.labels[fields["label"].upper()]
            rows.append((0, [str(folder / file), *map(str.strip, fields.values())]))
        else:
            findings.fault(unmatched, 0, file.as_posix())
    return Table(["file", *expression.groupindex], rows)


def _translate(pattern: str) -> str:
    """Turn a path pattern into a regular expression whose fields take as little as they can."""
    wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
    parts, names = [], set()
    text = pattern.replace("\\", "/").removeprefix("./")
    for token in re.findall(r"\{[A-Za-z]\w*\}|\*\*/|.", text, re.ASCII):
        if name := token.startswith("{") and token[1:-1]:
            parts.append(f"(?P={name})" if name in names else f"(?P<{name}>[^/]+?)")
            names.add(name)
        else:
            parts.append(wildcards.get(token) or re.escape(token))
    if not names:
        raise InputError(
            f"The pattern {pattern!r} has no fields. Write one such as "
            f"'{{label}}/{{speaker}}_*.wav', or use {', '.join(_READY_MADE)}."
        )
    # A pattern may leave out the suffix, which must not become part of a label.
    return "".join(parts) + r"(?:\.\w+)?"
