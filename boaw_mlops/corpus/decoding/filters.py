"""Frees FFmpeg's filters as soon as they have been used.

In PyAV, a resampler's graph and its filters refer to each other, and hold up to megabytes that
Python does not see. Left to the garbage collector, those of a large corpus grow to gigabytes.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import av
from av.filter import Graph

Owner = TypeVar("Owner", av.AudioResampler, av.AudioCodecContext)


@contextmanager
def freeing_filters(owner: Owner) -> Iterator[Owner]:
    """Free a resampler's or a codec's filters after the block, which makes it unusable."""
    try:
        yield owner
    finally:
        _unlink(owner)


def _unlink(owner: object) -> None:
    for part in gc.get_referents(owner):  # PyAV has no names for these.
        if isinstance(part, av.AudioResampler | Graph):
            _unlink(part)
        elif isinstance(owner, Graph) and isinstance(part, dict | list):
            part.clear()
