"""Files that were joined end to end, as `cat` and stream recorders do."""

import re
from collections.abc import Iterator
from itertools import pairwise

from boaw_mlops.corpus.decoding.headers import CUT_SHORT, Content, Part
from boaw_mlops.errors import InputError

_WAV = re.compile(rb"RIFF(....)WAVE", re.DOTALL)
_OGG_PAGE = re.compile(rb"OggS\0([\0-\7])")
_MP3_ITEM = re.compile(
    rb"(?P<frame>\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef].)"
    rb"|ID3[\2-\4]\0.(?P<id3>[\0-\x7f]{4})|APETAGEX.{4}(?P<ape>.{4}).{7}[\xa0\xe0]|TAG",
    re.DOTALL,
)
_XING = re.compile(
    rb"(?:Xing|Info)\0\0\0[\1\3\5\7\x09\x0b\x0d\x0f](.{4})|VBRI.{10}(.{4})", re.DOTALL
)
_MPEG1_KBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)


def split(content: Content, container: str, codec: str) -> list[Part]:
    """Give the files that this one consists of, or none if its format is not joined so."""
    if container == "mp3" and codec.startswith("mp3"):
        return _mp3_parts(content)
    if container in ("ogg", "wav"):
        starts = _ogg_starts(content) if container == "ogg" else _wav_starts(content)
        return [Part(start, end, container) for start, end in pairwise([0, *starts, len(content)])]
    return []


def _wav_starts(content: Content) -> Iterator[int]:
    """Find each header that comes where the file before it ends."""
    at = 0
    while size := _WAV.match(content[at : at + 12]):
        if at:
            yield at
        at += 8 + int.from_bytes(size[1], "little")


def _ogg_starts(content: Content) -> list[int]:
    """Find each later run of pages that begin a stream."""
    pages = ((page.start(), page[1][0] & 2) for page in _OGG_PAGE.finditer(content))
    return [at for (_, began), (at, begins) in pairwise(pages) if begins and not began]


def _mp3_parts(content: Content) -> list[Part]:
    """Split at tags and Xing headers, and refuse a file with fewer frames than those promise."""
    parts: list[Part] = []
    frames = promised = 0
    after_tag = True
    for start, end, is_frame in _mp3_items(content):
        if is_frame:
            xing = _XING.search(content, start, start + 56)
            if after_tag or (xing and frames > promised):
                parts.append(Part(start, end, "mp3"))
            else:
                parts[-1] = parts[-1]._replace(end=end)
            if xing:
                promised = max(promised, frames + int.from_bytes(xing[1] or xing[2]))
            frames += 1
        after_tag = not is_frame
    if frames < promised - 1:  # Encoders differ on which frames count.
        raise InputError(CUT_SHORT)
    return parts


def _mp3_items(content: Content) -> Iterator[tuple[int, int, bool]]:
    """Give the start and end of each frame and tag, and whether it is a frame."""
    at = 0
    while item := _MP3_ITEM.search(content, at):
        if item["frame"]:
            size = _frame_bytes(item["frame"])
        elif item["id3"]:
            size = 10 + sum(byte << 7 * i for i, byte in enumerate(reversed(item["id3"])))
        else:
            size = 32 + int.from_bytes(item["ape"], "little") if item["ape"] else 128
        start, end = item.start(), item.start() + size
        if item["frame"] and start > at and not _MP3_ITEM.match(content, end):
            at = start + 1  # Junk that happens to look like a frame.
        else:
            at = end
            yield start, min(end, len(content)), bool(item["frame"])


def _frame_bytes(header: bytes) -> int:
    """The length of a frame of MPEG audio, layer III."""
    halvings = {3: 0, 2: 1, 0: 2}[header[1] >> 3 & 3]  # Of the rate: MPEG 1, 2 and 2.5.
    rate = (44_100, 48_000, 32_000)[(header[2] >> 2 & 3) % 3] >> halvings  # 3 is only in junk.
    samples, kbits = (576, _MPEG2_KBITS) if halvings else (1152, _MPEG1_KBITS)
    return samples * kbits[header[2] >> 4] * 125 // rate + (header[2] >> 1 & 1)
