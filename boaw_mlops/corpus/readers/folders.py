"""One audio file, or a folder of them with labels and speakers in their paths."""

import glob
import re
from pathlib import Path

from boaw_mlops.corpus.findings import Fault
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.errors import InputError

_SUFFIXES = (
    "3gp aac aif aifc aiff amr ape au avi caf flac m4a mka mkv mov mp3 mp4 oga ogg opus sph w64 "
    "wav wave webm wma wv"
)
_AUDIO = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


_READY_MADE = {
    "emodb": (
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
    "ravdess": (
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
    "crema-d": (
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
"""An expression for the end of a path, and the words for its label codes."""


def recognises(source: Source) -> bool:
    """Where no label is needed, any other file may be audio."""
    return source.path.is_dir() or source.suffix in _AUDIO or not source.needed


def read(source: Source) -> Table:
    """List the audio files below a folder, with a column for each field of the pattern."""
    folder, pattern = source.path, source.settings.pattern
    if not folder.is_dir():
        if source.needed:
            raise InputError(f"{source.path} is one audio file. Give a manifest or a folder.")
        return Table(["file"], [(0, [str(source.path)])], root=Path())
    if source.needed and pattern is None:
        raise InputError(
            f"{folder} holds no manifest.csv, wav.scp or db.yaml. Give the manifest itself, or "
            "say where the paths hold label and speaker, as in --pattern "
            "'{label}/{speaker}_*.wav'. The patterns emodb, ravdess and crema-d are ready-made."
        )
    # Unlike Path.glob, this follows links and passes over hidden files such as macOS's `._a.wav`.
    found = map(Path, glob.glob("**/*.*", root_dir=folder, recursive=True))  # noqa: PTH207
    files = sorted(f for f in found if f.suffix.lower() in _AUDIO and not (folder / f).is_dir())
    if not files:
        raise InputError(f"{folder} holds no audio files and no manifest.csv.")
    if pattern is None:
        return Table(["file"], [(0, [str(folder / file)]) for file in files], root=Path())
    ending, words = _READY_MADE.get(pattern.lower()) or (_translate(pattern), {})
    expression = re.compile(f"(?:[^/]*/)*?{ending}", re.IGNORECASE)
    unmatched = Fault(
        f"Files that do not fit the pattern {pattern!r}", "Change --pattern.", skippable=True
    )
    rows = []
    for file in files:
        if match := expression.fullmatch(file.as_posix()):
            fields = match.groupdict()
            if words:
                fields["label"] = words[fields["label"].upper()]
            rows.append((0, [str(folder / file), *map(str.strip, fields.values())]))
        else:
            source.findings.fault(unmatched, 0, file.as_posix())
    return Table(["file", *expression.groupindex], rows, root=Path())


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
