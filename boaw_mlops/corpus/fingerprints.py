"""Recognising an utterance after a lossy codec, resampling, a delay or a change of volume.

The spectrum of a whole utterance has a fine ripple that no other shares, even of the same sentence.
Delay and padding change only the phase, so duplicates need no alignment. A fingerprint is 256 signs
of that ripple. It holds no phase, timing or spectral envelope, so no speech can be rebuilt from it.

Runs and models store fingerprints, so `examine` must give the same bits in every release.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE, Samples

_BITS = 256
_DUPLICATE_BITS = 64
"""Duplicates differ in up to so many bits. Other utterances differ in 128, give or take 8."""
_ONSET, _SHORTEST = 0.05, SAMPLE_RATE // 10
_RICH_CELLS = 150

_LOW, _HIGH = 200, 200 + 8 * _BITS
"""In Hz. Telephones and codecs keep this band best."""
_SIGNS = np.unpackbits(np.frombuffer(hashlib.shake_128().digest(_BITS), np.uint8)) * 2.0 - 1
_FADE = np.sin(np.linspace(0, np.pi / 2, SAMPLE_RATE // 50, dtype=np.float32)) ** 2

_TABLES, _FEWEST_KEY_BITS = 128, 16

_STEP_HZ = 250
_CLIFF_STEPS, _CLIFF_DB, _EMPTY_DB = 3, 25, 50


def examine(samples: Samples) -> tuple[str, int]:
    """Give an utterance's fingerprint, as 64 hexadecimal digits, and its bandwidth in Hz.

    A click has no fingerprint. Nor has a steady sound, such as a tone or hum: its own two halves
    look like duplicates, as any other recording of it would.
    """
    # The fades must meet the sound itself, and not the padding that only a duplicate has.
    sizes = np.abs(samples)
    loud = sizes >= _ONSET * sizes.max()
    sound = samples[loud.argmax() : len(loud) - loud[::-1].argmax()]
    if len(sound) < _SHORTEST:
        return "", _bandwidth(_spectrum(samples))
    spectrum = _spectrum(sound)
    bits, cells = _ripple_signs(spectrum)
    # Speech fills too much of the spectrum to be steady, which saves two more transforms.
    if cells * min(1, len(sound) / SAMPLE_RATE) < _RICH_CELLS:
        first, second = (_ripple_signs(_spectrum(half))[0] for half in np.array_split(sound, 2))
        if np.sum(first != second) <= _DUPLICATE_BITS:
            return "", _bandwidth(spectrum)
    return np.packbits(bits).tobytes().hex(), _bandwidth(spectrum)


def _spectrum(samples: Samples) -> Array:
    """Give the magnitude of the whole utterance's Fourier transform at each hertz, ``(8000,)``.

    Summing the seconds first gives exactly these values, with one small FFT for any length.
    """
    seconds = np.zeros(len(samples) - len(samples) % -SAMPLE_RATE, np.float32)
    seconds[: len(samples)] = samples
    # An abrupt start or end would spread over all frequencies.
    seconds[: len(_FADE)] *= _FADE
    seconds[len(samples) - len(_FADE) : len(samples)] *= _FADE[::-1]
    folded = seconds.reshape(-1, SAMPLE_RATE).sum(axis=0)
    return np.asarray(np.abs(np.fft.rfft(folded.astype(float))[:-1]))


def _ripple_signs(spectrum: Array) -> tuple[Array, float]:
    """Give the bits, and over how many hertz in effect the flattened spectrum is spread."""
    sums = np.cumsum(spectrum[: 2 * _HIGH])
    fine, coarse = (
        (sums[_LOW + n : _HIGH + n] - sums[_LOW - n - 1 : _HIGH - n - 1]) / (2 * n + 1)
        for n in (4, 128)
    )
    # The floor keeps the valleys, which codecs fill with noise, from counting as much as the peaks.
    level = coarse + 0.1 * coarse.max() + 1e-20
    ripple, power = (spectrum[_LOW:_HIGH] - fine) / level, np.square(spectrum[_LOW:_HIGH] / level)
    bits = (ripple * _SIGNS).reshape(-1, _BITS).sum(axis=0) > 0
    return bits, float(power.sum() ** 2 / (np.square(power).sum() + 1e-20))


def _bandwidth(spectrum: Array) -> int:
    """Give the frequency above which a filter has emptied the spectrum, else 8000."""
    power = np.square(spectrum).reshape(-1, _STEP_HZ).mean(axis=1)
    above: list[float] = np.maximum.accumulate(10 * np.log10(power[::-1] + 1e-20))[::-1].tolist()
    # Voices can end abruptly below 3 kHz, and every resampler empties the last step.
    for step in range(3000 // _STEP_HZ, len(above) - 1):
        if above[step] < min(above[step - _CLIFF_STEPS] - _CLIFF_DB, above[0] - _EMPTY_DB):
            return step * _STEP_HZ
    return SAMPLE_RATE // 2


def matches(these: Sequence[str], those: Sequence[str]) -> set[tuple[int, int]]:
    """Give the positions of the pairs of fingerprints that are duplicates.

    Only pairs that agree in all the bits of some key are compared: locality-sensitive hashing.
    """
    (rows, ours), (columns, theirs) = _words(these), _words(those)
    rng = np.random.RandomState(0)  # Unlike a Generator, it draws the same in every release.
    # Keys grow with the corpus, so that a clip meets less than one other in a table by chance.
    key_bits = max(_FEWEST_KEY_BITS, len(theirs).bit_length())
    found: set[tuple[int, int]] = set()
    for table in range(_TABLES):
        word = table % ours.shape[1]
        mask = np.uint64(sum(1 << bit for bit in rng.permutation(64)[:key_bits].tolist()))
        i, j = _equal(ours[:, word] & mask, theirs[:, word] & mask)
        near = np.bitwise_count(ours[i] ^ theirs[j]).sum(axis=1) <= _DUPLICATE_BITS
        found.update(zip(rows[i[near]].tolist(), columns[j[near]].tolist(), strict=True))
    return found


def _words(fingerprints: Sequence[str]) -> tuple[Array, Array]:
    """Give the positions of those that are not empty, and their bits as ``(n, 4)`` integers."""
    words = np.frombuffer(bytes.fromhex("".join(fingerprints)), "<u8").reshape(-1, _BITS // 64)
    return np.flatnonzero(list(map(bool, fingerprints))), words


def _equal(these: Array, those: Array) -> tuple[Array, Array]:
    """Give the positions of all equal pairs.

    >>> np.transpose(_equal(np.array([7, 5]), np.array([5, 6, 5]))).tolist()
    [[1, 0], [1, 2]]
    """
    order = np.argsort(those)
    first, last = (np.searchsorted(those[order], these, side) for side in ("left", "right"))
    i = np.repeat(np.arange(len(these)), last - first)
    return i, order[first[i] + np.arange(len(i)) - np.searchsorted(i, i)]
