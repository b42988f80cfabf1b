"""Which files mark the segments of a recording, and in whose format."""

import re
from contextlib import suppress
from pathlib import Path

_BY_SUFFIX = {
    ".textgrid": "Praat",
    ".eaf": "ELAN",
    ".rttm": "RTTM",
    ".srt": "subtitles",
    ".vtt": "subtitles",
}
OF_LABELS = "Praat", "ELAN", "Audacity"
"""The other kinds say who speaks when."""
_LABEL_TRACK = re.compile(rb"[\s\xef\xbb\xbf\xff\xfe]*[-+\d.,eE]+ *\t *[-+\d.,eE]+ *(?:[\t\r\n]|$)")
"""A line that begins with two times, after any byte order mark."""


def annotation_kind(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".txt" and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return "Audacity" if _LABEL_TRACK.match(file.read(512).replace(b"\0", b"")) else None
    return _BY_SUFFIX.get(suffix)
