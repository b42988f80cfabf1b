"""The formats of annotations, which are files that mark the segments of a recording.

Each has a reader, which `_FORMATS` lists under its suffixes. The longer readers have modules of
their own.
"""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from boaw_mlops.corpus.readers import elan, textgrids
from boaw_mlops.corpus.readers.columns import CHANNEL, channel_number
from boaw_mlops.corpus.readers.tables import Cells, Source, as_text, read_text
from boaw_mlops.corpus.text import read_numbers
from boaw_mlops.errors import InputError

_LABEL_TRACK = re.compile(rb"[\s\xef\xbb\xbf\xff\xfe]*[-+\d.,eE]+ *\t *[-+\d.,eE]+ *(?:[\t\r\n]|$)")
"""How Audacity's labels begin: with two times, after any byte order mark."""
_FREQUENCIES = "\\"
"""Begins the extra line of an Audacity label that was drawn in a spectrogram."""
_OTHER_RTTM_TYPES = (
    "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP CB A/P SU"
)
_CUE = re.compile(r"^.*\d[:.,]\d.*[-–—]+ ?>.*\d[:.,]\d.*\n.", re.MULTILINE)
"""A line that is meant as a cue's times, however it is mistyped, above a text."""
_VOICE = re.compile(r"<v(?:\.\S+)?\s+([^>]+)>")
_NAMED = re.compile(r"\[(?P<name>[^\]\n]+)\]:\s*|(?P<bare>[^\W\d][^:\n]{0,39}):\s+")


class AnnotationFormat(NamedTuple):
    segments: Callable[[Path, Source], Iterable[Cells]]
    """Gives each segment's `start`, `end` and other columns, and its `file` if that is stated."""
    has_labels: bool
    """If not, it only says who speaks when, and a folder's files of it need --segments."""


def annotation_format(path: Path) -> AnnotationFormat | None:
    suffix = path.suffix.lower()
    return None if suffix == ".txt" and not _is_label_track(path) else _FORMATS.get(suffix)


def _is_label_track(path: Path) -> bool:
    """Tell Audacity's labels from other text files, such as tables."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return bool(_LABEL_TRACK.match(file.read(512).replace(b"\0", b"")))
    return False


def _audacity_segments(path: Path, source: Source) -> Iterator[Cells]:
    """Read a label track: a start, an end and a label on each line, with tabs between."""
    points = 0
    for number, line in enumerate(read_text(path, source.settings).splitlines(), 1):
        match [as_text(cell) for cell in line.rstrip().split("\t")]:
            case [""]:
                pass
            case [first, *_] if first == _FREQUENCIES:
                pass
            case [start, end, *_] if start == end:
                points += 1
            case [start, end, *label] if start and end and len(label) < 2:
                yield {"start": start, "end": end, "label": "".join(label)}
            case _:
                raise InputError(
                    f"Line {number} of {path} is not a label from Audacity, which is a start, an "
                    "end and a text with tabs between. A table needs a header with its columns."
                )
    if points:
        source.warn(f"{points} labels in {path} mark a point and no region, and were left out.")


def _rttm_segments(path: Path, source: Source) -> Iterator[Cells]:
    """Read NIST's RTTM, in which diarisers write who speaks when."""
    turns = dict(_rttm_turns(path, source))
    seconds = read_numbers(time for turn in turns.values() for time in turn[2:4])
    channels = defaultdict(set)
    for file, channel, *_ in turns.values():
        channels[file].add(channel)
    for number, (file, channel, start, duration, speaker) in turns.items():
        if start not in seconds or duration not in seconds:
            raise _no_turn(number, path)
        # Diarisers write 1, or 0, even when their input was the mix.
        is_mix = channels[file] in ({""}, {"0"}, {"1"})
        side = channel_number(channel, first=0 if "0" in channels[file] else 1) or channel
        yield {
            "file": file,
            CHANNEL: None if is_mix else side,
            "start": seconds[start],
            "end": round(seconds[start] + seconds[duration], 9),
            "speaker": speaker,
        }


def _rttm_turns(path: Path, source: Source) -> Iterator[tuple[int, list[str]]]:
    """Give the file, channel, start, duration and speaker of each line that is a turn."""
    for number, line in enumerate(read_text(path, source.settings).splitlines(), 1):
        fields = ["" if field == "<NA>" else field for field in as_text(line).split()]
        if not fields or fields[0][:1] in (";", "#") or fields[0] in _OTHER_RTTM_TYPES.split():
            continue
        # A space within a name would shift the fields.
        shifted = len(fields) > 8 and fields[8] and not read_numbers(fields[8:9])
        if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10 or shifted:
            raise _no_turn(number, path)
        yield number, [*fields[1:5], fields[7]]


def _no_turn(number: int, path: Path) -> InputError:
    return InputError(
        f"Line {number} of {path} is not a turn in RTTM. Write `SPEAKER FILE 1 START DURATION <NA> "
        "<NA> NAME <NA> <NA>`, with times in seconds and no space within a name."
    )


def _subtitle_segments(path: Path, source: Source) -> Iterator[Cells]:
    """Read SubRip or WebVTT. A cue is a segment, with its `text` and perhaps a speaker."""
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    lines = [line.strip() for line in read_text(path, source.settings).strip().splitlines()]
    text, remedy = "\n".join(lines), "Save it again as SRT or WebVTT."
    try:
        kind = "vtt" if text.startswith("WEBVTT") else "srt"
        cues = webvtt.from_buffer(lines, kind).captions if text else []
    except (MalformedCaptionError, MalformedFileError) as error:
        raise InputError(f"{path} does not begin as subtitles do. {remedy}") from error
    cues = [cue for cue in cues if cue.lines]
    if (lost := len(_CUE.findall(text)) - len(cues)) > 0:  # The library skips these.
        raise InputError(f"{lost} cues of {path} have a malformed number or times. {remedy}")
    # In SubRip, webvtt-py 1.0 escapes the tags of voices, and leaves them in the text.
    texts = [_VOICE.sub("", html.unescape(cue.text)).replace("</v>", "").strip() for cue in cues]
    names = [_NAMED.match(text) for text in texts]
    # In a few cues, a colon is punctuation.
    is_dialogue = sum(map(bool, names)) > len(cues) / 2
    for cue, text, named in zip(cues, texts, names, strict=True):
        voices = {voice.strip() for voice in _VOICE.findall(html.unescape(cue.raw_text))}
        if not voices and named and (named["name"] or is_dialogue):
            voices, text = {named["name"] or named["bare"]}, text[named.end() :]
        yield {
            "start": cue.start_time.in_milliseconds() / 1000,
            "end": cue.end_time.in_milliseconds() / 1000,
            "text": " ".join(text.split()),
            **({"speaker": voices.pop()} if len(voices) == 1 else {}),
        }


SUBTITLES = AnnotationFormat(_subtitle_segments, has_labels=False)
_FORMATS = {
    ".textgrid": AnnotationFormat(textgrids.segments, has_labels=True),
    ".eaf": AnnotationFormat(elan.segments, has_labels=True),
    ".txt": AnnotationFormat(_audacity_segments, has_labels=True),
    ".rttm": AnnotationFormat(_rttm_segments, has_labels=False),
    ".srt": SUBTITLES,
    ".vtt": SUBTITLES,
}
