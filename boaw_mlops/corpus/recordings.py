"""Segments of a recording, cut during one pass through the file."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np

from boaw_mlops.corpus.audio import (
    MAX_SECONDS,
    SAMPLE_RATE,
    Block,
    Format,
    Samples,
    decode_blocks,
    decode_with_format,
    require_at_most,
    require_minimum,
)
from boaw_mlops.corpus.decoding.containers import AudioSource
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import InputError

MAX_OVERSHOOT_SECONDS = 0.5
"""How far a segment may end past its recording, since annotations are often rounded."""
Cut = tuple[Samples, Format] | InputError


class PastTheEndError(InputError):
    """A segment lies beyond its recording."""


def by_recording(utterances: Sequence[Utterance]) -> list[list[Utterance]]:
    """Group utterances by file and channel, and put each group in the order of time."""
    groups: dict[tuple[Path, int | None], list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        groups[utterance.path, utterance.channel].append(utterance)
    return [sorted(group, key=_start) for group in groups.values()]


def read_recording(utterances: Sequence[Utterance]) -> Iterator[tuple[Utterance, Samples]]:
    """Give each utterance with its ``(n_samples,)`` waveform, in the order of `by_recording`.

    A file is decoded once, and memory holds little more than the longest utterance.
    """
    for group in by_recording(utterances):
        for utterance, outcome in zip(group, cut_recording(group), strict=True):
            if isinstance(outcome, InputError):
                raise InputError(f"{utterance.place}: {outcome}") from outcome
            yield utterance, outcome[0]


def cut_recording(group: Sequence[Utterance], content: bytes | None = None) -> Iterator[Cut]:
    """For one group of `by_recording`, give each waveform with the file's format, or a fault.

    `content` stands in for the file, whose path is then never opened.
    """
    with closing(
        AudioReader(group[0].path if content is None else content, group[0].channel)
    ) as reader:
        for utterance in group:
            try:
                yield reader.cut(_start(utterance), utterance.end)
            except InputError as error:
                yield error


def _start(utterance: Utterance) -> float:
    return utterance.start or 0.0


class AudioReader:
    """Decodes a recording from its start, and keeps only what later segments may still need.

    Times are those of the container, on which a gap is silence. Going back means decoding again.
    """

    def __init__(self, source: AudioSource, channel: int | None) -> None:
        self.source, self.channel = source, channel
        self._restart()

    def _restart(self) -> None:
        self._blocks = decode_blocks(self.source, self.channel, timestamps=True)
        self._held: list[Block] = []
        self._held_from = self._position = 0
        self._format = Format()
        self._fault: InputError | None = None

    def cut(self, start: float, end: float | None) -> tuple[Samples, Format]:
        if not start and end is None:
            return decode_with_format(self.source, channel=self.channel)
        require_at_most((end or 0) - start, MAX_SECONDS)
        first = round(start * SAMPLE_RATE)
        last = round((start + MAX_SECONDS + 1 if end is None else end) * SAMPLE_RATE)
        self._decode_range(first, last)
        self._require_within(start, end)
        last = min(last, self._position)
        require_at_most((last - first) / SAMPLE_RATE, MAX_SECONDS)
        require_minimum(samples := self._samples(first, last))
        return samples, self._format

    def packets(self, start: float, end: float | None, size: int) -> Iterator[Samples]:
        """Give a segment of any length in packets of `size` samples, and then what is left."""
        first = round(start * SAMPLE_RATE)
        stop = sys.maxsize if end is None else round(end * SAMPLE_RATE)
        for at in count(first, size):
            self._decode_range(at, last := min(at + size, stop))
            samples = self._samples(at, min(last, self._position))
            if len(samples) < size:
                break
            yield samples
        self._require_within(start, end)
        if at == first:
            require_minimum(samples)
        yield samples

    def close(self) -> None:
        self._blocks.close()

    def _require_within(self, start: float, end: float | None) -> None:
        length = self._position / SAMPLE_RATE
        if start > length or (end or 0) > length + MAX_OVERSHOOT_SECONDS:
            raise PastTheEndError(
                f"The recording ends at {length:.2f} s, before the segment does. "
                "Give `start` and `end` in seconds."
            )

    def _samples(self, first: int, last: int) -> Samples:
        samples = np.zeros(max(last - first, 0), np.float32)
        for at, block, _ in self._held:
            shared = block[max(first - at, 0) : max(last - at, 0)]
            samples[max(at - first, 0) :][: len(shared)] = shared
        return samples

    def _decode_range(self, first: int, last: int) -> None:
        """Decode up to the sample `last`, and keep the blocks from the sample `first` on."""
        if first < self._held_from:
            self.close()
            self._restart()
        self._held_from = first
        self._held = [block for block in self._held if block.at + len(block.samples) > first]
        while self._position < last:
            if self._fault:
                raise self._fault
            try:
                block = next(self._blocks)
            except StopIteration:
                return
            except InputError as error:
                self._fault = error
                raise
            self._position, self._format = block.at + len(block.samples), block.format
            if self._position > first:
                self._held.append(block)
