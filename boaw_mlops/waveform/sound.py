"""Which frames of a recording hold sound, and which only background.

Sound is what rises above the background in some band. A detector of speech would drop coughs and
snores, so pitch only speaks for a frame, never against it. Lengths are in frames, and levels in
decibels.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.waveform.envelope import INAUDIBLE, NOTHING, QUIET_ROOM, sliding, stretches

FRAME_RATE = 50
FRAME = SAMPLE_RATE // FRAME_RATE
OVERLAP = FRAME // 2
"""A frame is analysed with so many samples on each side."""

_WINDOW = (np.hanning(2 * FRAME + 1)[:-1] / np.sqrt(0.75) / FRAME).astype(np.float32)
_BIN = 25
"""The width of a bin of the spectrum, in hertz."""
_BANDS = np.array([100, 200, 300, 425, 550, 700, 875, 1100, 1400, 1800, 2300, 3000, 4000, 5500])
_SMOOTHING, _LASTING = 5, 10
_RISE, _SURE_RISE, _CLEAR_RISE = 5.5, 8.5, 10
"""Above the background in some band: all of a sound, some of it, and what is faint but audible."""
_CONTRAST = 12
"""A background is this far below the loudest sound so far, in some band."""
_FAINT, _HELD = 20, 15
"""How far below the loudest sound nearby a frame without pitch may be, and a held voice."""
_CLICK_LENGTH, _CLICK_GAP = 5, 8
"""A shorter sound, with such a gap on both sides, is a click."""
_VOICED = 0.55
_STEADY_HERTZ, _TONE_SHARE, _LOWEST_TONE = 0.25, 0.98, 300


class Spectrum(NamedTuple):
    """Each field has a row for each frame."""

    bands: Array
    """(n_frames, n_bands) power."""
    voicing: Array
    """The prominence of the cepstral peak."""
    hertz: Array
    """The frequency of the lowest strong peak."""
    pure: Array
    """Whether two peaks hold nearly all the power, as in a beep, a dial tone or a key's tone."""

    @classmethod
    def of(cls, samples: Array) -> Self:
        """Analyse whole frames, with `OVERLAP` around them. No frame depends on another."""
        transform = scipy.fft.rfft(sliding(samples, 2 * FRAME, FRAME) * _WINDOW)
        power = transform.real**2 + transform.imag**2 + 1e-16
        bands = np.add.reduceat(power, _BANDS // _BIN, axis=1)
        return cls(bands, _voicing(power), *_peaks(power[:, : _BANDS[-1] // _BIN], bands))

    def take(self, frames: slice) -> Self:
        return type(self)(*(field[frames] for field in self))


def _voicing(power: Array) -> Array:
    """Find evenly spaced harmonics below 1,600 Hz, of a pitch between 70 and 500 Hz."""
    low = power[:, :65]
    logs = np.log(low + 1e-6 * low.max(axis=1, keepdims=True))
    ripple = logs - scipy.ndimage.uniform_filter1d(logs, 17)
    ripple[:, :4] = 0
    return np.asarray(2 * scipy.fft.irfft(ripple, 256)[:, 13:92].max(axis=1))


def _peaks(power: Array, bands: Array) -> tuple[Array, Array]:
    """Give `Spectrum.hertz` and `Spectrum.pure`."""
    rows, lobe, in_peaks = np.arange(len(power))[:, None], np.arange(-2, 4), 0
    power, hertz = np.pad(power, [(0, 0), (0, 4)]), []
    power[:, : _BANDS[0] // _BIN - 1] = 0
    for _ in range(2):
        bins = (power >= power.max(axis=1, keepdims=True) / 4).argmax(axis=1)[:, None] + lobe
        peak = power[rows, bins]
        hertz.append(_BIN * (peak * bins).sum(axis=1) / peak.sum(axis=1))
        in_peaks, power[rows, bins] = in_peaks + peak.sum(axis=1), 0
    return hertz[0], (in_peaks > _TONE_SHARE * bands.sum(axis=1)) & (hertz[0] > _LOWEST_TONE)


class Marks(NamedTuple):
    """What was found in some frames."""

    sound: Array
    voiced: Array
    tone: Array
    """Frames of a beep, which are neither sound nor a pause."""
    power: Array
    """The power beyond that of the background."""
    rise: Array
    """The decibels above the background, in the band where they are most."""
    loudest: Array
    """The highest lasting level of each band so far."""

    def audible(self, start: int, end: int) -> Array:
        """Mark the sound among these frames, and also what is faint but clearly there."""
        levels, rise = _decibels(self.power[start:end]), self.rise[start:end]
        faint = (levels > levels.max() - INAUDIBLE) & (rise > _CLEAR_RISE)
        return np.asarray(self.sound[start:end] | faint)


def mark(spectrum: Spectrum, loudest: Array | float) -> Marks:
    """Find the sound against the background of these same frames."""
    tone, voiced = _tone_and_voice(spectrum)
    levels = _decibels(_smooth(spectrum.bands))
    background, highest = _extremes(levels if tone.all() else levels[~tone])
    if tone.any() and np.median((levels - background)[tone, levels[tone].argmax(axis=1)]) < _RISE:
        # A tone that lies under everything else is background, and no beep.
        tone, (background, highest) = np.zeros_like(tone), _extremes(levels)
    loudest, rises = np.maximum(loudest, highest), levels - background
    bands = np.where(tone[:, None], 0, spectrum.bands)

    # A held sound is its own background. Where nothing else stands out, any sound may be one.
    total = _decibels(bands.sum(axis=1))
    held = voiced & (total > _lasting(total) - _HELD)
    held |= (loudest - background).max() < _CONTRAST and _lasting(total) > QUIET_ROOM
    beyond = (bands - 2 * 10 ** (background / 10)).clip(0) * (rises > _RISE)
    power = np.where(held[:, None], bands, beyond).sum(axis=1)

    level, rise = _decibels(power), rises.max(axis=1)
    sound = (power > 0) & (voiced | (level > _lasting(level) - _FAINT))
    sure = sound & (level > NOTHING) & (held | (rise > _SURE_RISE))
    for start, end in stretches(sound, _CLICK_GAP).tolist():
        if np.count_nonzero(sure[start:end]) < _CLICK_LENGTH:
            sound[start:end] = False
    return Marks(sound, voiced, tone, power, rise, loudest)


def mark_clip(samples: Array) -> Marks:
    padded = np.pad(samples, (OVERLAP, OVERLAP + -len(samples) % FRAME))
    return mark(Spectrum.of(padded), -np.inf)


def _tone_and_voice(spectrum: Spectrum) -> tuple[Array, Array]:
    """Hum and beeps keep their frequency more exactly than any voice."""
    steady = np.abs(np.diff(spectrum.hertz, prepend=0)) < _STEADY_HERTZ
    middles = _smooth(steady & spectrum.pure) > 0.9
    tone = scipy.ndimage.maximum_filter1d(middles, 2 * _SMOOTHING + 1)
    return tone, (_smooth(spectrum.voicing) > _VOICED) & (_smooth(steady, 3 * _SMOOTHING) < 0.5)


def _extremes(levels: Array) -> tuple[Array, Array]:
    """Give each band's background, and its highest lasting level."""
    ranked = np.sort(levels, axis=0)
    # The quietest quarter of noise is noise, but that of unbroken speech is speech.
    return np.minimum(ranked[len(ranked) // 4], ranked[:_SMOOTHING][-1] + 3), ranked[-_LASTING:][0]


def _lasting(levels: Array) -> Array:
    """Give the highest level that more than a click reaches."""
    return np.asarray(np.sort(levels)[-_LASTING:][0])


def _smooth(values: Array, length: int = _SMOOTHING) -> Array:
    return np.asarray(scipy.ndimage.uniform_filter1d(values, length, axis=0, output=float))


def _decibels(power: Array) -> Array:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-12)))
