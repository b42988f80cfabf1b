"""Ways to degrade an utterance: random copies to train on, fixed conditions to score under."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path

import numpy as np
from pydantic import Field

from boaw_mlops.base.records import Array, Record, digest
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode_blocks
from boaw_mlops.waveform import effects, noises
from boaw_mlops.waveform.noises import Rng
from boaw_mlops.waveform.preparation import Preparation

SOUND_SECONDS = 120
"""How much of each of the user's sounds is used."""


class Degradation(Record):
    @cached_property
    def key(self) -> str:
        return digest(type(self).__name__, self)

    def apply(self, samples: Array, audio: str) -> Array:
        """`audio` is the samples' digest. It is the seed, so the order of rows changes nothing."""
        rng = np.random.default_rng(int(digest(self.key, audio), 16))
        return self.degrade(samples, rng).astype(np.float32, copy=False)

    @abstractmethod
    def degrade(self, samples: Array, rng: Rng) -> Array: ...


class Sound(Record):
    """A recording of noise, or of a room's impulse response."""

    digest: str
    path: Path = Field(exclude=True)

    def samples(self) -> Array:
        return _beginning(self)


@lru_cache(maxsize=32)
def _beginning(sound: Sound) -> Array:
    with closing(decode_blocks(sound.path, None, timestamps=False)) as blocks:
        early = takewhile(lambda block: block.at < SOUND_SECONDS * SAMPLE_RATE, blocks)
        return np.concatenate([block.samples for block in early])


class Copy(Degradation):
    """One or more of a room, noise, a phone line and a codec, as sound would meet them."""

    number: int
    seed: int = 0
    preparation: Preparation = Preparation()
    """The pauses and the level vary only if they are not meant to count."""
    noise: tuple[Sound, ...] = ()
    rooms: tuple[Sound, ...] = ()
    """The user's own sounds take the place of generated ones half of the time."""

    def degrade(self, samples: Array, rng: Rng) -> Array:
        while not (chosen := rng.random(4) < [0.45, 0.65, 0.3, 0.25]).any():
            pass
        room, noise, phone, codec = chosen
        if self.preparation.trim and rng.random() < 0.3:
            samples = np.pad(samples, rng.integers(SAMPLE_RATE // 2, size=2))
        if room:
            samples = effects.reverberated(samples, self._room(rng))
        if rng.random() < 0.5:  # Another microphone.
            filtered = noises.coloured(samples, rng.uniform(-1.5, 1.5), 2, rng)
            samples = effects.as_loud(filtered, samples)
        if noise:
            samples = effects.mixed(samples, self._noise(len(samples), rng), rng.uniform(3, 25))
        if (own := rng.spawn(1)[0]).random() < 0.3:  # The ear hardly minds it, so it can be strong.
            samples = effects.mixed(samples, noises.drone(len(samples), own), own.uniform(-8, 12))
        if phone:
            low, high = rng.choice(range(150, 401, 25)), rng.choice(range(3200, 3801, 50))
            samples = effects.phoned(samples, low, high)
        if codec:
            name, bit_rate = rng.choice(list(effects.CODECS)), rng.choice([16, 24, 32])
            samples = effects.compressed(samples, name, 1000 * int(bit_rate))
        return effects.recorded(samples, rng.uniform(-20, 3) if self.preparation.level else 0)

    def _room(self, rng: Rng) -> Array:
        if not self.rooms or rng.random() < 0.5:
            return noises.room(rng)
        response = self.rooms[rng.integers(len(self.rooms))].samples()
        return response[np.abs(response).argmax() :][: 2 * SAMPLE_RATE]

    def _noise(self, length: int, rng: Rng) -> Array:
        if not self.noise or rng.random() < 0.5:
            return noises.noise(length, rng)
        sound = self.noise[rng.integers(len(self.noise))].samples()
        return np.resize(np.roll(sound, rng.integers(len(sound))), length)


class Excerpt(Copy):
    """Up to a second from around the loudest moment, and half of the time degraded."""

    number: int = 0

    def degrade(self, samples: Array, rng: Rng) -> Array:
        length = int(rng.uniform(0.3, 1) * SAMPLE_RATE)
        early = int(np.abs(samples).argmax() - rng.integers(length))
        start = max(0, min(early, len(samples) - length))
        excerpt = samples[start : start + length]
        return super().degrade(excerpt, rng) if rng.random() < 0.5 else excerpt


def other_sound(rng: Rng) -> Array:
    """Give 0.4 to 4 seconds of something that is no voice."""
    length = int(0.4 * 10 ** rng.random() * SAMPLE_RATE)
    sound = (noises.calls if rng.random() < 0.2 else noises.noise)(length, rng)
    if rng.random() < 0.3:
        sound = effects.mixed(sound, noises.noise(length, rng), rng.uniform(0, 30))
    if rng.random() < 0.5:
        sound = effects.reverberated(sound, noises.room(rng))
    return effects.recorded(sound / np.abs(sound).max(), rng.uniform(-25, -3))


def _with_pauses(samples: Array, rng: Rng) -> Array:
    before, after = rng.normal(0, samples.std() / 30, (2, SAMPLE_RATE))
    return np.concatenate([before, samples, after])


_CONDITIONS: dict[str, tuple[str, Callable[[Array, Rng], Array]]] = {
    "quiet": ("20 dB quieter", lambda x, _: effects.recorded(x, -20)),
    "pauses": ("a second of faint hiss at each end", _with_pauses),
    "phone": ("a phone line", lambda x, _: effects.phoned(x)),
    "noise": (
        "noise, 10 dB below the speech",
        lambda x, rng: effects.mixed(x, noises.noise(len(x), rng), 10),
    ),
    "room": ("a room's echo", lambda x, rng: effects.reverberated(x, noises.room(rng))),
    "long": ("three times in a row", lambda x, _: np.tile(x, 3)),
}
CONDITIONS = {"clean": "as recorded"} | {name: text for name, (text, _) in _CONDITIONS.items()}
"""What each means, by name."""


class Condition(Degradation):
    name: str

    def degrade(self, samples: Array, rng: Rng) -> Array:
        return _CONDITIONS[self.name][1](samples, rng)
