"""The variants of a corpus that a run hears: originals, degraded copies, and test conditions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Self

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.loading import list_audio, measure
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.frontends.frames import Pieces
from boaw_mlops.learning.units import Units
from boaw_mlops.model.screening import Screened
from boaw_mlops.training.problem import ORIGINAL, Rows
from boaw_mlops.waveform.degradations import CONDITIONS, Condition, Copy, Degradation, Sound

CONDITION_VARIANTS = {name: -number for number, name in enumerate(CONDITIONS, start=1)}
_SAMPLE_SECONDS = 240
_FEWEST_SAMPLED = 12


@dataclass(frozen=True)
class Variants:
    """Rows that are each made from an utterance of `source`."""

    source: Corpus
    parts: Mapping[int, tuple[Array, Degradation | None]]
    """For each variant, as `Rows` numbers them: its utterances, and what is done to them."""

    @classmethod
    def of(cls, source: Corpus, copies: Sequence[Copy] = ()) -> Self:
        every = np.arange(len(source))
        return cls(source, {ORIGINAL: (every, None)} | {c.number: (every, c) for c in copies})

    def with_conditions(self, sample: Array) -> Self:
        added = {
            variant: (sample, None if name == "clean" else Condition(name=name))
            for name, variant in CONDITION_VARIANTS.items()
        }
        return type(self)(self.source, {**self.parts, **added})

    def rows(self, pieces: Pieces, *, per_speaker: bool) -> Rows:
        """With `per_speaker`, each variant of a speaker's utterances is one unit."""
        owners = pieces.owners
        heard, numbers = self.corpus.take(owners), self.numbers[owners]
        speakers = [utterance.voice for utterance in heard.utterances]
        units = (
            Units.of(list(zip(numbers, speakers, strict=True))).owners if per_speaker else owners
        )
        shares = Screened.of(pieces).utterances.shares
        return Rows(speakers, self._origins[owners], units, heard.groups, numbers, shares)

    @property
    def numbers(self) -> Array:
        """Of each row's variant."""
        return np.repeat(list(self.parts), [len(rows) for rows, _ in self.parts.values()])

    @property
    def corpus(self) -> Corpus:
        """Has each row's utterance."""
        return self.source.take(self._origins)

    @property
    def degradations(self) -> list[Degradation | None]:
        return [degradation for rows, degradation in self.parts.values() for _ in rows]

    @property
    def _origins(self) -> Array:
        return np.concatenate([rows for rows, _ in self.parts.values()])


def copies_for(settings: Settings, cache: Cache, workers: Workers) -> list[Copy]:
    """Check the user's sounds, and give the copies that a run with these settings trains on."""
    wanted = settings.augmentation
    if not settings.hears_audio:
        return []
    noise, rooms = (
        _sounds(folder, settings.data.skip_bad, cache, workers)
        for folder in (wanted.noise, wanted.rooms)
    )
    return [
        Copy(number=n, seed=wanted.seed, preparation=settings.audio, noise=noise, rooms=rooms)
        for n in range(1, wanted.copies + 1)
    ]


def _sounds(
    folder: Path | None, skip_bad: bool, cache: Cache, workers: Workers
) -> tuple[Sound, ...]:
    if folder is None:
        return ()
    if not folder.expanduser().is_dir():
        raise InputError(f"Augmentation takes a folder of audio files, but {folder} is none.")
    found = measure(list_audio(folder, DataSettings()), cache, workers, skip_bad=skip_bad)
    if silent := [u.file for u in found if u.silent]:
        raise InputError(f"{folder} has silent files, such as {silent[0]}. Remove them.")
    paths = {u.digest: u.path for u in found}
    return tuple(Sound(digest=digest, path=paths[digest]) for digest in sorted(paths))


def bounded_sample(corpus: Corpus, rows: Sequence[int] | Array, most: int, task: str) -> Array:
    """Pick from these labelled rows, in turn from each class, up to a number and a duration.

    A corpus is in the order of its audio's digests, so the first of a class are a random sample.
    """
    by_class = defaultdict(list)
    for row in sorted(rows):
        by_class[corpus.utterances[row].label if task == "classification" else ""].append(row)
    in_turn = [row for row in chain(*zip_longest(*by_class.values())) if row is not None]
    seconds = np.cumsum([corpus.utterances[row].seconds for row in in_turn])
    count = max(_FEWEST_SAMPLED, int(np.searchsorted(seconds, _SAMPLE_SECONDS)))
    return np.sort(np.array(in_turn[: min(count, most)], dtype=int))
