"""The clips that a list of recordings gives: short ones whole, and long ones in stretches."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np

from boaw_mlops.base.records import Array, digest
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.recordings import AudioReader
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.labelling.embedding import SENTENCES
from boaw_mlops.labelling.learner import RANDOM_SHARE
from boaw_mlops.waveform.pieces import PACKET, find_pieces
from boaw_mlops.waveform.sound import mark_clip

LONG_SECONDS = 20
_VOICED_FRAMES, _VOICED_SHARE = 5, 0.1


Span: TypeAlias = tuple[Path, int | None, float, float | None]
"""An `Utterance.span`."""


def lies_mostly_in(clip: Utterance, other: Utterance) -> bool:
    """Compare the times of two rows of one recording."""
    start, end = clip.start or 0, clip.end or np.inf
    shared = min(end, other.end or np.inf) - max(start, other.start or 0)
    return clip.span == other.span or shared > (end - start) / 2


def read_clips(
    audio: AudioReader, row: Utterance, *, cut: bool
) -> Iterator[tuple[Utterance, Array]]:
    """Give the row with its samples or, if it is long and may be `cut`, its stretches of sound."""
    if not cut:
        yield row, audio.cut(row.start or 0, row.end)[0]
        return
    packets = audio.packets(row.start or 0, row.end, LONG_SECONDS * SAMPLE_RATE + 1)
    if len(samples := next(packets)) <= LONG_SECONDS * SAMPLE_RATE:
        yield row, samples
        return
    first = round((row.start or 0) * SAMPLE_RATE)
    for piece in find_pieces(chain([samples], packets), SENTENCES):
        if piece.sound >= SENTENCES.shortest * SAMPLE_RATE:
            start, end = (first + piece.start) / SAMPLE_RATE, (first + piece.end) / SAMPLE_RATE
            yield replace(row, start=start, end=end), piece.samples


def is_voiced(samples: Array) -> bool:
    """Tell quickly whether a clip has pitch. A whisper has none, and a bark has."""
    marks = mark_clip(samples[:PACKET])
    voiced = np.count_nonzero(marks.voiced & marks.sound)
    return bool(voiced >= max(_VOICED_FRAMES, _VOICED_SHARE * np.count_nonzero(marks.sound)))


def lot_of(row: Utterance, seed: int) -> tuple[float, bool]:
    """Give a clip's entries in `Candidates.lots` and `reserved`, the same in every sitting."""
    text = digest(seed, row.file, row.start or 0.0, row.channel)
    lot, other = (int(part, 16) / 16 ** len(part) for part in (text[:12], text[12:24]))
    return lot, other < RANDOM_SHARE or row.split != "train"
