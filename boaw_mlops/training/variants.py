"""The variants of utterances (originals, degraded copies, conditions) and their frames."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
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
from boaw_mlops.frontends import Voiceprint
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.frontends.frames import FrameFile, Frames, Pieces
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import Decision
from boaw_mlops.model.model import VOICEPRINT
from boaw_mlops.training.lengths import learn_lengths
from boaw_mlops.training.problem import ORIGINAL, Rows
from boaw_mlops.waveform.cuts import Lengths
from boaw_mlops.waveform.degradations import CONDITIONS, Condition, Copy, Degradation, Sound

CONDITION_VARIANTS = {name: -number for number, name in enumerate(CONDITIONS, start=1)}
_CLIP_SECONDS = 2
"""The limit on the number of clips under each condition also allows only so much for each."""
_FEWEST_SAMPLED = 12


@dataclass(frozen=True)
class Variants:
    """A list of variants, each made from an utterance of `source`."""

    source: Corpus
    parts: Mapping[int, tuple[Array, Degradation | None]]
    """By the number in `Rows.variants`: which utterances have that variant, and how it is made."""

    @classmethod
    def of(cls, source: Corpus, copies: Sequence[Copy] = (), minutes: float = 0) -> Self:
        """Make about so many `minutes` of copies, of different utterances if there are enough.

        A corpus is in the order of its audio's digests, so any run of it is a random sample. No
        label has a say, so jobs for other labels find the same copies in the cache.
        """
        every = np.arange(len(source))
        parts: dict[int, tuple[Array, Degradation | None]] = {ORIGINAL: (every, None)}
        wanted = len(copies) * sum(utterance.seconds for utterance in source.utterances) / 60
        share = minutes / wanted if 0 < minutes < wanted else 1
        count = min(max(round(share * len(every)), _FEWEST_SAMPLED), len(every))
        for turn, copy in enumerate(copies):
            parts[copy.number] = np.sort(np.roll(every, -turn * count)[:count]), copy
        return cls(source, parts)

    def with_conditions(self, sample: Array) -> Self:
        added = {
            variant: (sample, None if name == "clean" else Condition(name=name))
            for name, variant in CONDITION_VARIANTS.items()
        }
        return type(self)(self.source, {**self.parts, **added})

    def rows(self, pieces: Pieces, decision: Decision) -> Rows:
        """Describe the pieces of all variants. No unit has pieces of two variants."""
        owners, corpus = pieces.owners, self.corpus
        voices = [utterance.voice for utterance in corpus.utterances]
        units = decision.units([f"{n} {v}" for n, v in zip(self.numbers, voices, strict=True)])
        return Rows(
            speakers=[voices[owner] for owner in owners],
            origins=self._origins[owners],
            units=units.owners[owners],
            groups=corpus.take(owners).groups,
            variants=self.numbers[owners],
            shares=Units.of_pieces(pieces).shares,
        )

    @property
    def has_sampled_copies(self) -> bool:
        sizes = [len(rows) for number, (rows, _) in self.parts.items() if number > ORIGINAL]
        return any(size < len(self.source) for size in sizes)

    @property
    def numbers(self) -> Array:
        """The number of each variant in the list."""
        return np.repeat(list(self.parts), [len(rows) for rows, _ in self.parts.values()])

    @property
    def corpus(self) -> Corpus:
        """The utterance of each variant in the list."""
        return self.source.take(self._origins)

    @property
    def degradations(self) -> list[Degradation | None]:
        return [degradation for rows, degradation in self.parts.values() for _ in rows]

    @property
    def _origins(self) -> Array:
        return np.concatenate([rows for rows, _ in self.parts.values()])


def copies_for(settings: Settings, cache: Cache, workers: Workers) -> list[Copy]:
    """Check the user's sounds, and give the copies that a job with these settings trains on."""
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


def condition_sample(corpus: Corpus, rows: Array, settings: Settings) -> Array:
    """Pick from these labelled rows, in turn from each class, up to a number and a duration.

    A corpus is in the order of its audio's digests, so the first of a class are a random sample.
    """
    by_class, classifies = defaultdict(list), settings.task == "classification"
    for row in sorted(rows):
        by_class[corpus.utterances[row].label if classifies else ""].append(row)
    in_turn = [row for row in chain(*zip_longest(*by_class.values())) if row is not None]
    seconds = np.cumsum([corpus.utterances[row].seconds for row in in_turn])
    count = max(
        _FEWEST_SAMPLED, int(np.searchsorted(seconds, _CLIP_SECONDS * settings.robustness_clips))
    )
    return np.sort(np.array(in_turn[: min(count, settings.robustness_clips)], dtype=int))


@dataclass(frozen=True)
class Features:
    variants: Variants
    lengths: Lengths
    """How the variants were cut into pieces."""
    pieces: Pieces
    files: Mapping[str, FrameFile]
    """The frames of each piece, by the name of the stream."""

    def frames(self) -> dict[str, Frames]:
        return {name: file.open() for name, file in self.files.items()}


@dataclass(frozen=True)
class Extractor:
    settings: Settings
    cache: Cache
    workers: Workers

    def cut_like(self, examples: Corpus, variants: Variants) -> Features:
        """Extract from pieces that are as long as these utterances."""
        lengths = learn_lengths(examples, self.settings, self.cache, self.workers)
        return self.extract(variants, lengths)

    def extract(
        self, variants: Variants, lengths: Lengths, streams: Container[str] | None = None
    ) -> Features:
        """Extract for these `streams`, or by default for all."""
        settings = self.settings
        frontends: dict[str, BaseFrontEnd] = {n: s.frontend for n, s in settings.streams.items()}
        if settings.speaker_scaling:
            frontends[VOICEPRINT] = Voiceprint()
        frontends = {name: f for name, f in frontends.items() if streams is None or name in streams}
        if not (corpus := variants.corpus):
            return Features(variants, lengths, Pieces(*np.empty((4, 0), int)), {})
        work = corpus.utterances, list(frontends.values()), self.cache, self.workers
        files, pieces = extract(*work, settings.audio, variants.degradations, lengths)
        return Features(variants, lengths, pieces, dict(zip(frontends, files, strict=True)))
