"""Short-time analysis that the built-in front ends share: 25 ms windows, every 10 ms."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # It imports its FFT on first use.

from boaw_mlops.base.interruption import interruptible
from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.waveform.envelope import sliding

WINDOW = 400
HOP = 160
FFT_SIZE = 512
BANDS = 26
BLOCK = 1024
"""Frames analysed at a time, which bounds the memory that a long recording needs."""
_KEPT_BLOCKS = 4
FLOOR = 1e-8
"""About the power that 16-bit rounding puts in a bin. It keeps digital silence near quiet sound."""


class Block(NamedTuple):
    """Up to `BLOCK` frames of a waveform. Each field has a row for each."""

    windows: Array
    power: Array
    bands: Array
    """The power in `BANDS` mel bands."""
    log_bands: Array
    log_energy: Array


States = Sequence[Array]
"""The input of an encoder's first block, and then each block's output, as (n_frames, width)."""


class Analysis:
    """A waveform whose spectra and states are worked out once, however many front ends ask."""

    def __init__(self, samples: Array) -> None:
        self.samples = samples
        self._first: list[Block] = []
        self.states: dict[object, States] = {}
        """Those of a short waveform, by the encoder that gave them."""

    def blocks(self) -> Iterator[Block]:
        for index, windows in enumerate(window_blocks(self.samples)):
            if index == len(self._first) < _KEPT_BLOCKS:
                self._first.append(_analyse(windows))
            yield self._first[index] if index < _KEPT_BLOCKS else _analyse(windows)


def _analyse(windows: Array) -> Block:
    power = magnitudes(windows) ** 2
    bands = power @ mel_filters(BANDS)
    return Block(windows, power, bands, log_power(bands), log_energy(windows))


@cache
def hann(length: int) -> Array:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def window_blocks(samples: Array, length: int = WINDOW, hop: int = HOP) -> Iterator[Array]:
    """Yield views of (at most `BLOCK`, length) samples. A last partial window is dropped."""
    if len(samples) < length:
        samples = np.pad(samples, (0, length - len(samples)))
    windows = sliding(samples, length, hop)
    for start in interruptible(range(0, len(windows), BLOCK)):
        yield windows[start : start + BLOCK]


def magnitudes(windows: Array, size: int = FFT_SIZE) -> Array:
    """Map (n_frames, length) samples to the (n_frames, size // 2 + 1) Hann-windowed spectrum."""
    length = windows.shape[1]
    padded = np.zeros((len(windows), size), np.float32)
    np.multiply(windows, hann(length), out=padded[:, :length])
    return np.asarray(np.abs(scipy.fft.rfft(padded)))


@cache
def mel_filters(
    bands: int, *, size: int = FFT_SIZE, lowest: float = 20, slaney: bool = False
) -> Array:
    """Give librosa's float32 (size // 2 + 1, bands) triangular filters, from `lowest` hertz up.

    They are on HTK's mel scale and peak at 1, or with `slaney` on his scale and of equal area.
    """
    edges = (_slaney_edges if slaney else _htk_edges)(np.array([lowest, SAMPLE_RATE / 2]), bands)
    ramps, widths = edges - np.fft.rfftfreq(size, 1 / SAMPLE_RATE)[:, None], np.diff(edges)
    slopes = np.minimum(-ramps[:, :-2] / widths[:-1], ramps[:, 2:] / widths[1:])
    filters: Array = np.maximum(0, slopes).astype(np.float32)
    if slaney:
        filters *= 2 / (edges[2:] - edges[:-2])
    return filters


def _htk_edges(limits: Array, bands: int) -> Array:
    low, high = 2595 * np.log10(1 + limits / 700)
    return np.asarray(700 * (10 ** (np.linspace(low, high, bands + 2) / 2595) - 1))


def _slaney_edges(limits: Array, bands: int) -> Array:
    """Slaney's scale is linear up to 1 kHz, and logarithmic above."""
    linear, step = 200 / 3, np.log(6.4) / 27
    knee = 1000 / linear
    low, high = (hz / linear if hz < 1000 else knee + np.log(hz / 1000) / step for hz in limits)
    mels = np.linspace(low, high, bands + 2)
    return np.where(mels < knee, linear * mels, 1000 * np.exp(step * (mels - knee)))


def log_power(power: Array) -> Array:
    return np.asarray(np.log(power + FLOOR))


def log_energy(windows: Array) -> Array:
    return log_power(np.einsum("ij,ij->i", windows, windows))


def cepstra(log_bands: Array, count: int) -> Array:
    """Give coefficients 1 to `count` of each frame. Coefficient 0 is only the level."""
    return np.asarray(scipy.fft.dct(log_bands, norm="ortho")[:, 1 : count + 1])


def deltas(frames: Array) -> Array:
    """Give the slope over five frames, with the first and last frames repeated at the edges.

    >>> deltas(np.arange(6.0)[:, None]).ravel().tolist()
    [0.5, 0.8, 1.0, 1.0, 0.8, 0.5]
    """
    first, last = frames[:1], frames[-1:]
    padded = np.concatenate([first, first, frames, last, last])
    return np.asarray((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10)
