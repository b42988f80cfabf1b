"""The timeline of a pipe, each row as soon as its piece has ended."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from io import BufferedIOBase
from itertools import tee
from threading import current_thread, main_thread
from typing import cast

import numpy as np
import pandas as pd

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE, to_blocks
from boaw_mlops.corpus.decoding.pipes import read_pipe
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.model.drift import Observer
from boaw_mlops.model.model import Model
from boaw_mlops.model.timeline import Listener, TimedPiece, answer_now

_SILENCE = np.zeros(SAMPLE_RATE, np.float32)


def answer_live(
    model: Model, listed: Sequence[Utterance], offset: Array | None, observe: Observer
) -> Iterator[tuple[pd.DataFrame, list[Utterance]]]:
    """As `answer_along`, for the standard input. `listed` has a row for each channel to hear."""
    model.answer_waveforms([_SILENCE])  # Loads the networks before the first piece waits for them.
    listeners = [Listener(model, "the stream", row) for row in range(len(listed))]
    heard, fault = 0, None
    try:
        with suppress(KeyboardInterrupt):  # The usual way to end a recording.
            for packets in _packets([row.channel for row in listed]):
                with _holding_back_ctrl_c():  # Also while the caller writes the rows.
                    heard += len(packets[0])
                    pieces: list[TimedPiece] = []
                    for listener, packet in zip(listeners, packets, strict=True):
                        pieces += listener.feed(packet)
                    if pieces:
                        yield answer_now(model, pieces, offset, observe), []
    except InputError as error:
        if not heard:
            raise
        fault = error
    last = [piece for listener in listeners for piece in listener.finish()]
    read = [replace(row, start=0.0, end=heard / SAMPLE_RATE) for row in listed]
    yield answer_now(model, last, offset, observe), read
    if fault:
        raise fault


@contextmanager
def _holding_back_ctrl_c() -> Iterator[None]:
    """Raise a first `KeyboardInterrupt` only when the block ends, and a second one at once."""
    usual, pressed = signal.default_int_handler, []

    def hold(*_: object) -> None:
        pressed.append(signal.signal(signal.SIGINT, usual))

    with ExitStack() as stack:
        if current_thread() is main_thread() and signal.getsignal(signal.SIGINT) is usual:
            signal.signal(signal.SIGINT, hold)
            stack.callback(signal.signal, signal.SIGINT, usual)
        yield
    if pressed:
        raise KeyboardInterrupt


def _packets(channels: Sequence[int | None]) -> Iterator[list[Array]]:
    """Give the same stretch of each channel. A gap in the stream's timestamps is silence."""
    position = 0
    with closing(read_pipe(cast(BufferedIOBase, sys.stdin.buffer))) as frames:
        for blocks in zip(*map(to_blocks, tee(frames, len(channels)), channels), strict=True):
            for at in range(position, blocks[0].at, len(_SILENCE)):
                yield [_SILENCE[: blocks[0].at - at]] * len(channels)
            yield [block.samples for block in blocks]
            position = blocks[0].at + len(blocks[0].samples)
