"""The pages of an Ogg file. FFmpeg drops a bad one without a word, and with it a second or so."""

import re
import zlib

from boaw_mlops.corpus.decoding.headers import CUT_SHORT, DAMAGED, Content
from boaw_mlops.errors import InputError

_PAGE = re.compile(rb"OggS\0(?P<flags>[\0-\7]).{16}(?P<checksum>.{4})(?P<segments>.)", re.DOTALL)
_BEGINS, _ENDS = 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def stream_starts(content: Content) -> list[int]:
    """Check every page, and find each run of pages that begin a stream."""
    starts, at, flags = [], 0, _ENDS
    while page := _PAGE.search(content, at):
        if page.start() > at and not flags & _ENDS:  # Tags may only lie between streams.
            raise InputError(DAMAGED)
        if page["flags"][0] & _BEGINS and not flags & _BEGINS:
            starts.append(page.start())
        body = page.end() + page["segments"][0]
        at, flags = body + sum(content[page.end() : body]), page["flags"][0]
        if at > len(content):
            raise InputError(CUT_SHORT)
        if _checksum(content[page.start() : at]) != page["checksum"]:
            raise InputError(DAMAGED)
    return starts


def _checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and none inverted."""
    mirrored = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED)
    return (zlib.crc32(mirrored, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(_MIRRORED)
