"""SubRip and WebVTT. A cue is a segment, with its `text` and perhaps a speaker."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from boaw_mlops.corpus.readers.tables import Cells, Source, read_text
from boaw_mlops.errors import InputError

_CUE = re.compile(r"^.*\d[:.,]\d.*[-–—]+ ?>.*\d[:.,]\d.*\n.", re.MULTILINE)
"""A line that is meant as a cue's times, however it is mistyped, above a text."""
_VOICE = re.compile(r"<v(?:\.\S+)?\s+([^>]+)>")
_NAMED = re.compile(r"\[(?P<name>[^\]\n]+)\]:\s*|(?P<bare>[^\W\d][^:\n]{0,39}):\s+")


def segments(path: Path, source: Source) -> Iterator[Cells]:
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
