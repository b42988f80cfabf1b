"""What FFmpeg overlooks in a file's header: that it is wrong, missing or big-endian."""

import math
import re
import struct
from collections.abc import Iterator, Mapping
from mmap import mmap
from typing import NamedTuple

import numpy as np

from boaw_mlops.errors import InputError

Content = bytes | mmap

CUT_SHORT = (
    "The file is cut short: its header promises more audio than it holds. Copy it again, or keep "
    "what is there with `ffmpeg -i FILE out.wav`."
)
DAMAGED = (
    "Part of the audio is damaged. Copy the file again, or fill the damage with silence: "
    "`ffmpeg -i FILE -af aresample=async=1 out.wav`."
)
UNSUPPORTED = (
    "The audio is in an unsupported codec. Convert it to WAV or FLAC; for SPHERE with shorten, "
    "use `sph2pipe -f wav -p FILE out.wav`, which keeps both channels."
)
_SLACK_BYTES = 256
"""Some writers count the header, or a padding byte, as audio."""


class Part(NamedTuple):
    """Bytes that FFmpeg can read as one file, and what it must be told about them."""

    start: int
    end: int
    format: str | None = None
    options: Mapping[str, str] = {}


class _Chunking(NamedTuple):
    first: int
    header: str
    audio: bytes
    """The name of the chunk that holds the audio."""
    alignment: int = 1
    size_includes_header: bool = False


_CHUNKINGS = {
    rb"RIFF....WAVE": _Chunking(12, "<4sI", b"data", 2),
    rb"RF64....WAVE": _Chunking(12, "<4sI", b"data", 2),
    rb"RIFX....WAVE": _Chunking(12, ">4sI", b"data", 2),
    rb"RIFF....AVI ": _Chunking(0, "<4sI", b"RIFF", 2),
    rb"FORM....AIF": _Chunking(12, ">4sI", b"SSND", 2),
    rb"riff": _Chunking(40, "<4s12xQ", b"data", 8, size_includes_header=True),
    rb"caff": _Chunking(8, ">4sQ", b"data"),
    rb"FORMDS16": _Chunking(0, "<8sI", b"FORMDS16"),
}
_PADDING = re.compile(rb"(?:.?(.)\1{15,}+)?\0*+", re.DOTALL)
_TAG_OR_PICTURE = re.compile(
    rb".??(?:ID3|id3 |LIST|TAG|APETAGEX|\xff\xd8\xff[\xdb-\xef]|\x89PNG)", re.DOTALL
)
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_LEAST_UNDERSTATED, _MOST_EXAMINED = 4096, 2**18
_ASF = b"\x30\x26\xb2\x75\x8e\x66\xcf\x11"
_ASF_PACKET_SIZE = re.compile(rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{84}(.{4})", re.DOTALL)
_FRAMING_BYTES = 256
_CONTINUATION = re.compile(
    rb"\x1f\x43\xb6\x75|\xa3?(?:[\x40-\x7f].|[\x80-\xfe])\x81..\x80"  # A WebM cluster or block.
    rb"|....(?:moof|styp)|OggS\0[\0\1\4\5]",
    re.DOTALL,
)
_MATROSKA_SEGMENT = re.compile(rb"\x1a\x45\xdf\xa3.{,64}?\x18\x53\x80\x67\x01(.{7})", re.DOTALL)


def require_complete(content: Content) -> None:
    """Refuse a file with less audio than its header announces."""
    for start, size in _announced(content):
        if start + size > len(content) + _SLACK_BYTES and not _is_placeholder(size):
            raise InputError(CUT_SHORT)


def unannounced_samples(content: Content) -> int | None:
    """Give where samples begin that the header does not count, if there are any."""
    header = next((c.header for m, c in _CHUNKINGS.items() if re.match(m, content[:12], re.S)), "")
    for name, start, size in _chunks(content):
        if name in (b"data", b"SSND") and size and _has_samples_from(content, start + size, header):
            return start + size
    return None


def framing_bytes(content: Content) -> int:
    """Give the most bytes that may lie between two packets. ASF pads to a size that it states."""
    size = content[:8] == _ASF and _ASF_PACKET_SIZE.search(content)
    return int.from_bytes(size[1], "little") if size else _FRAMING_BYTES


def is_continuation(content: Content) -> bool:
    """Tell whether it continues a stream, as a browser's recorder delivers one."""
    return bool(_CONTINUATION.match(content[:16]))


def whole_part(content: Content) -> Part:
    """Give all of the file, or the bare samples of big-endian WAV, which FFmpeg would misread."""
    if content[:4] != b"RIFX":
        return Part(0, len(content))
    chunks = {name: (start, size) for name, start, size in _chunks(content)}
    (at, _), (start, size) = chunks[b"fmt "], chunks[b"data"]
    code, channels, rate, _, frame_bytes = struct.unpack_from(">HHIIH", content, at)
    if code == 0xFFFE:  # The code is then in a GUID, where writers disagree on its half.
        code = max(struct.unpack_from(">HH", content, at + 24))
    bits = 8 * frame_bytes // max(channels, 1)
    formats = {1: "u8" if bits == 8 else f"s{bits}be", 3: f"f{bits}be", 6: "alaw", 7: "mulaw"}
    if code not in formats:
        raise InputError(UNSUPPORTED)
    options = {"sample_rate": str(rate), "ch_layout": f"{channels}C"}
    options["format_whitelist"] = formats[code]
    end = min(start + (size or len(content)), len(content))
    return Part(start, end, formats[code], options)


def _has_samples_from(content: Content, at: int, header: str) -> bool:
    """Tell samples from what else follows them: padding, chunks, tags, text and packed data."""
    padding = _PADDING.match(content, min(at, len(content)))
    at = padding.end() if padding else at
    if (left := len(content) - at) < _LEAST_UNDERSTATED or _TAG_OR_PICTURE.match(content, at):
        return False
    for start in at, at + 1:
        name, size = struct.unpack_from(header, content, start)
        if _CHUNK_NAME.fullmatch(name) and size <= left:
            return False
    rest = content[at : at + _MOST_EXAMINED]
    text = rest.replace(b"\0", b"").decode(errors="replace")
    controls, undecoded = len(re.findall("[\1-\10\16-\37]", text)), text.count("\ufffd")
    is_text = controls < 0.02 * len(text) and undecoded < 0.3 * len(text)
    counts = np.bincount(np.frombuffer(rest, np.uint8), minlength=256)
    # In random bytes, as in any Poisson process, the counts' variance equals their mean.
    return not is_text and bool(counts.var() > 1.5 * counts.mean())


def _is_placeholder(size: int) -> bool:
    """A program that streams cannot know the size. It writes about 2 or 4 GB, or far more."""
    return size > 2**40 or (size > 2**29 and abs(math.remainder(math.log2(size), 1)) < 0.02)


def _announced(content: Content) -> Iterator[tuple[int, int]]:
    """Give where the audio starts and how many bytes it should have, for formats that say so."""
    if content[:4] == b".snd":
        yield struct.unpack_from(">4xII", content)
    elif content[:4] == b"RF64":
        yield 8, struct.unpack_from("<20xQ", content)[0]
    elif content[:8] == _ASF:  # The data follow the header, and each begins with its size.
        (start,) = struct.unpack_from("<16xQ", content)
        yield start, int.from_bytes(content[start + 16 : start + 24], "little")
    elif content[4:8] == b"ftyp":
        yield from _mp4_boxes(content)
    elif segment := _MATROSKA_SEGMENT.match(content[:128]):
        yield segment.end(), int.from_bytes(segment[1])
    else:
        yield from (chunk[1:] for chunk in _chunks(content))


def _chunks(content: Content) -> Iterator[tuple[bytes, int, int]]:
    """Give each chunk's name, start and size, provided that they lead to the audio."""
    for magic, chunking in _CHUNKINGS.items():
        if re.match(magic, content[:12], re.DOTALL):
            at, header = chunking.first, struct.calcsize(chunking.header)
            chunks: list[tuple[bytes, int, int]] = []
            while at + header <= len(content) and len(chunks) < 100:
                name, size = struct.unpack_from(chunking.header, content, at)
                if name == b"data" and content[:4] == b"RF64":
                    (size,) = struct.unpack_from("<28xQ", content)
                size = max(size - header * chunking.size_includes_header, 0)
                chunks.append((name, at + header, size))
                if name == chunking.audio:
                    yield from chunks
                    return
                at += header + size + -size % chunking.alignment


def _mp4_boxes(content: Content) -> Iterator[tuple[int, int]]:
    at = 0
    while at + 16 <= len(content):
        size, name, long_size = struct.unpack_from(">I4sQ", content, at)
        size = long_size if size == 1 else size
        if name in (b"mdat", b"moov"):
            yield at, size
        if size < 8:  # A size of 0 means the rest of the file.
            return
        at += size
