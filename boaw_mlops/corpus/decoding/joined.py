"""Files that were joined end to end, as `cat` and stream recorders do."""

import re
import zlib
from collections.abc import Iterator
from itertools import pairwise

from boaw_mlops.corpus.decoding.headers import CUT_SHORT, DAMAGED, Content, Part
from boaw_mlops.errors import InputError

WAV_HEADER = re.compile(rb"(?:RIFF|RF64)(....)WAVE", re.DOTALL)
_SIGNATURES = {
    "aiff": rb"FORM....AIF[FC]",
    "amr": rb"#!AMR(?:-WB)?\n",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "au": rb"\.snd\0\0.{6}\0\0\0",
    "caf": rb"caff\0\x01\0\0desc",
    "flac": rb"fLaC[\0\x80]\0\0\x22",
    "matroska": rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01",
    "mov": rb"\0\0\0.ftyp[ -~]{4}",
    "nistsphere": rb"NIST_1A\n",
    "nsp": rb"FORMDS16",
    "w64": rb"riff\x2e\x91\xcf\x11",
}
"""How a file of each format begins. Each is too long to occur in audio by chance."""
_BEGINNING = re.compile(
    b"|".join([*_SIGNATURES.values(), rb"(?:RIF[FX]|RF64)....(?:WAVE|AVI )", rb"OggS\0\x02"])
    + rb"|wvpk.{4}[\x02-\x10]\x04.{6}\0{4}|MAC [\x80-\xff]\x0f\0\0",
    re.DOTALL,
)
"""Matches the start of a file in any format that has a header."""
_FRAME = {
    "mp3": re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef].{3}", re.DOTALL),
    "aac": re.compile(rb"\xff[\xf1\xf9].{4}", re.DOTALL),
}
"""How a frame begins, for the codecs whose files need no header."""
_LEAST_FRAMES = 6
"""So many frames in a row do not occur by chance."""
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
_OGG_PAGE = re.compile(
    rb"OggS\0(?P<flags>[\0-\7]).{16}(?P<checksum>.{4})(?P<segments>.)", re.DOTALL
)
_BEGINS, _ENDS = 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def split(content: Content, container: str, codec: str) -> list[Part]:
    """Give the files that this one consists of, or none if its format is not joined so."""
    if container == "mp3" and codec.startswith("mp3"):
        return _mp3_parts(content)
    if container == "ogg":
        starts = _ogg_starts(content)
    elif container == "wav":
        starts = list(_wav_starts(content))
    elif container in _SIGNATURES:
        starts = [each.start() for each in re.finditer(_SIGNATURES[container], content, re.DOTALL)]
    else:
        return []
    return [Part(start, end, container) for start, end in pairwise([0, *starts[1:], len(content)])]


def has_header(start: bytes) -> bool:
    """Tell whether these are the first bytes of a file in a format that is read."""
    return bool(_BEGINNING.match(start))


def require_no_other(content: Content, start: int, end: int, codec: str) -> None:
    """Refuse audio in what FFmpeg left unread. It would have read more frames of this codec."""
    header = _BEGINNING.search(content, start, end)
    found = [header.start()] if header and (codec, header[0][:4]) != ("wavpack", b"wvpk") else []
    for kind in (kind for kind in _FRAME if not codec.startswith(kind)):
        at = start
        while frame := _FRAME[kind].search(content, at, min([end, *found])):
            if _frames_follow(content, frame.start(), kind):
                found.append(frame.start())
            at = frame.start() + 1
    if at := min(found, default=0):
        raise InputError(
            "Files of different formats are joined in this one. Part them with "
            f"`head -c {at} FILE > first; tail -c +{at + 1} FILE > second`."
        )


def _frames_follow(content: Content, at: int, kind: str) -> bool:
    for _ in range(_LEAST_FRAMES):
        if not (frame := _FRAME[kind].match(content, at)):
            return False
        size = _frame_bytes(frame[0]) if kind == "mp3" else int.from_bytes(frame[0][3:]) >> 5 & 8191
        at += max(size, 7)
    return True


def _wav_starts(content: Content) -> Iterator[int]:
    """Find each header that comes after the file before it, so that no samples are searched."""
    at = 0
    while header := WAV_HEADER.search(content, at):
        yield (at := header.start())
        size = content[at + 20 : at + 28] if header[0].startswith(b"RF64") else header[1]
        at = min(at + 8 + int.from_bytes(size, "little"), len(content))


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
    halvings = {3: 0, 2: 1, 0: 2}[header[1] >> 3 & 3]  # MPEG 2 halves the rate, 2.5 twice.
    rate = (44_100, 48_000, 32_000)[(header[2] >> 2 & 3) % 3] >> halvings  # 3 is only in junk.
    samples, kbits = (576, _MPEG2_KBITS) if halvings else (1152, _MPEG1_KBITS)
    return samples * kbits[header[2] >> 4] * 125 // rate + (header[2] >> 1 & 1)


def _ogg_starts(content: Content) -> list[int]:
    """Find where each Ogg stream begins. Refuse a bad page, which FFmpeg would silently drop."""
    starts, at, flags = [], 0, _ENDS
    while page := _OGG_PAGE.search(content, at):
        if page.start() > at and not flags & _ENDS:  # Tags may only lie between streams.
            raise InputError(DAMAGED)
        if page["flags"][0] & _BEGINS and not flags & _BEGINS:
            starts.append(page.start())
        body = page.end() + page["segments"][0]
        at, flags = body + sum(content[page.end() : body]), page["flags"][0]
        if at > len(content):
            raise InputError(CUT_SHORT)
        if _ogg_checksum(content[page.start() : at]) != page["checksum"]:
            raise InputError(DAMAGED)
    return starts


def _ogg_checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and none inverted."""
    mirrored = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED)
    return (zlib.crc32(mirrored, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(_MIRRORED)
