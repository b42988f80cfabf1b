"""All clips and their vectors, which threads find and compute while the labelling goes on."""

import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.measuring import samples_digest
from boaw_mlops.corpus.recordings import AudioReader, by_recording, read_recording
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.frontends.frames import MatrixStore, as_bytes
from boaw_mlops.labelling.clips import Span, is_voiced, lies_mostly_in, lot_of, read_clips
from boaw_mlops.labelling.embedding import Embedder
from boaw_mlops.labelling.learner import SAMPLE_SIZE, Reduction
from boaw_mlops.labelling.voices import FEWEST_VOICES, VoiceGate, other_sounds
from boaw_mlops.waveform.envelope import Envelope

log = logging.getLogger(__name__)

_ENOUGH_FOUND = 1000
"""Among so many clips, a sample has several recordings and speakers."""
_ENCODING = "encoding"
_BATCH = 4
"""Clips for each thread, after which the most urgent ones are chosen anew."""
_FACTS = np.dtype(
    [("lot", float)]
    + [(name, bool) for name in ("reserved", "urgent", "voice", "tried", "has_vector")]
)
"""`voice` goes by pitch until the clip's vector can tell. `tried` is set once that was computed,
or has failed."""


@dataclass(frozen=True)
class Progress:
    found: int
    encoded: int
    passed_over: int
    """Clips that are silent, or no voice."""
    unusable: int
    finding: bool
    encoding: bool


class Collection:
    """Clips are only ever added, so the number of a clip stays valid."""

    def __init__(
        self, settings: Settings, cache: Cache, workers: Workers, segments: MatrixStore
    ) -> None:
        self.clips: list[Utterance] = []
        self.numbers: dict[Span, int] = {}
        self.failure: Exception | None = None
        """What has ended a thread. The clips and vectors that there are can still be used."""
        self._settings, self._cache, self._workers = settings, cache, workers
        self._segments = segments
        """The audio of segments, since reaching one in a compressed file can take seconds."""
        self._facts, self._vectors = np.zeros(0, _FACTS), np.zeros((0, 0), np.float32)
        self._digests: set[str] = set()
        self._n_silent = self._n_unusable = 0
        self._running, self._stopped = frozenset[str](), False
        self._changed = threading.Condition()

    @classmethod
    @contextmanager
    def of(
        cls, rows: Sequence[Utterance], settings: Settings, cache: Cache, workers: Workers
    ) -> Iterator[Self]:
        """Work on these rows in the background until the block ends."""
        with MatrixStore.within(cache.root) as segments:
            self = cls(settings, cache, workers, segments)
            # Labels of a dev or test split are neither learnt from nor disputed, unless drawn here.
            learnt = [row for row in rows if row.label and (row.split == "train" or row.picked)]
            threads: dict[str, Callable[[], None]] = {
                "unlabelled": partial(self._find, [row for row in rows if not row.label], rows),
                "labelled": partial(self._find, learnt, []),
                _ENCODING: self._encode,
            }
            self._running = frozenset(threads)
            for name_and_work in threads.items():
                threading.Thread(target=self._run, args=name_and_work, daemon=True).start()
            try:
                yield self
            finally:
                with self._changed:
                    self._stopped = True
                    self._changed.notify_all()

    def snapshot(self) -> tuple[Array, Array]:
        """Give each clip's `_FACTS` as they are now, and the vectors of those that have one."""
        with self._changed:
            return self._facts[: len(self.clips)].copy(), self._vectors[: len(self.clips)]

    def progress(self) -> Progress:
        facts, _ = self.snapshot()
        decided = facts["tried"] | (_ENCODING not in self._running)
        return Progress(
            found=len(facts),
            encoded=int(facts["tried"].sum()),
            passed_over=self._n_silent + int(np.count_nonzero(decided & ~facts["voice"])),
            unusable=self._n_unusable,
            finding=self._finding,
            encoding=_ENCODING in self._running,
        )

    def samples(self, clip: Utterance) -> Array:
        with self._changed:
            if _is_segment(clip) and (number := self.numbers.get(clip.span)) is not None:
                return np.asarray(self._segments.get(str(number))[0][0])
        return next(read_recording([clip]))[1]

    def hurry(self, clip: Utterance) -> None:
        """Let a clip that has got a label be encoded next."""
        with self._changed:
            if (number := self.numbers.get(clip.span)) is not None:
                self._facts["urgent"][number] = True

    def wait(self, seconds: float) -> bool:
        """Wait up to so long for all work to end, and tell whether it has."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._running, seconds)

    @property
    def _finding(self) -> bool:
        return bool(self._running - {_ENCODING})

    def _run(self, name: str, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if not self._stopped:
                self.failure = error
                log.error("%s", error, exc_info=not isinstance(error, BoawError | OSError))
        with self._changed:
            self._running -= {name}
            self._changed.notify_all()

    def _find(self, rows: Sequence[Utterance], known: Sequence[Utterance]) -> None:
        """Read the recordings in the order of their lots, so that the first draws are fair.

        Audio that has a label among the `known` rows is left out, however it was cut there.
        """
        seed, labelled = self._settings.seed, defaultdict(list)
        for row in (row for row in known if row.label):
            labelled[row.path, row.channel].append(row)
        for group in sorted(by_recording(rows), key=lambda group: lot_of(group[0], seed)[0]):
            done = labelled[group[0].path, group[0].channel]
            for clip, samples in self._read(group):
                if self._stopped:
                    return
                if not any(lies_mostly_in(clip, row) for row in done):
                    self._add(clip, samples)

    def _read(self, group: Sequence[Utterance]) -> Iterator[tuple[Utterance, Array]]:
        if not os.path.isfile(path := group[0].path):  # noqa: PTH113  As in measuring.
            self._unusable(f"{group[0].file}: there is no file {path}.")
            return
        with closing(AudioReader(path, group[0].channel)) as audio:
            for row in group:
                try:
                    yield from read_clips(audio, row, cut=self._settings.pieces and not row.label)
                except InputError as error:
                    self._unusable(f"{row.place}: {error}")

    def _unusable(self, reason: str) -> None:
        log.warning("Left out %s", reason)
        with self._changed:
            self._n_unusable += 1

    def _add(self, clip: Utterance, samples: Array) -> None:
        """Of duplicates, one is enough. Any clip that has a label counts as a voice."""
        trusted = bool(clip.label) or not self._settings.decline_unfamiliar
        silent = not trusted and Envelope.of(samples).is_silent()
        voice, content = trusted or is_voiced(samples), samples_digest(samples)
        lot, reserved = lot_of(clip, self._settings.seed)
        with self._changed:
            self._n_silent += silent
            repeated = content in self._digests and not clip.label
            if silent or repeated or clip.span in self.numbers:
                return
            number = len(self.clips)
            if _is_segment(clip):
                self._segments.put(str(number), [as_bytes(samples[None])])
            self._facts = _with_room(self._facts, number + 1)
            self._facts[number] = lot, reserved, bool(clip.label), voice, False, False
            self._digests.add(content)
            self.clips.append(clip)
            self.numbers[clip.span] = number
            self._changed.notify_all()

    def _encode(self) -> None:
        embedder = Embedder.of_settings(self._settings)
        embed = partial(embedder.vector, cache=self._cache)
        self._wait_for(lambda: len(self.clips) >= _ENOUGH_FOUND)
        facts, _ = self.snapshot()
        numbers = np.lexsort([facts["lot"], ~facts["voice"]])[:SAMPLE_SIZE]
        found, sample = self._embed(embed, numbers)
        if not len(found):
            return
        voiced, gate = sample[facts["voice"][found]], None
        if self._settings.decline_unfamiliar and len(voiced) >= FEWEST_VOICES:
            other = np.stack(list(self._workers.executor.map(embed, other_sounds())))
            gate = VoiceGate.fit(voiced, other)
        reduction = Reduction.fit(voiced if gate else sample, len(embedder.parts))
        while len(numbers := self._most_urgent()):
            found, vectors = self._embed(embed, numbers)
            with self._changed:
                if len(found):
                    self._keep(found, reduction.apply(vectors))
                if gate and len(found):
                    own = self._facts[found]
                    self._facts["voice"][found] = own["urgent"] | gate.passes(vectors, own["voice"])
                self._facts["tried"][numbers] = True

    def _keep(self, numbers: Array, vectors: Array) -> None:
        known = self._vectors if self._vectors.size else vectors[:0]
        self._vectors = _with_room(known, len(self._facts))
        self._vectors[numbers], self._facts["has_vector"][numbers] = vectors, True

    def _embed(self, embed: Callable[[Array], Array], numbers: Array) -> tuple[Array, Array]:
        """Give the numbers of the clips that can still be read, and their embeddings."""

        def one(number: int) -> Array | None:
            try:
                samples = self.samples(self.clips[number])
            except InputError as error:
                self._unusable(str(error))
                return None
            return embed(samples)

        pairs = zip(numbers, self._workers.executor.map(one, numbers), strict=True)
        found = {number: vector for number, vector in pairs if vector is not None}
        return np.array(list(found), int), np.array(list(found.values()))

    def _most_urgent(self) -> Array:
        """Give the next clips to encode. There are none only once all is done, or stopped."""
        self._wait_for(lambda: not self._facts["tried"][: len(self.clips)].all())
        facts, _ = self.snapshot()
        waiting = np.flatnonzero(~facts["tried"] & (not self._stopped))
        order = np.argsort((facts["lot"] - facts["urgent"])[waiting])
        return np.asarray(waiting[order[: _BATCH * self._workers.size]])

    def _wait_for(self, enough: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or not self._finding or enough())


def _is_segment(clip: Utterance) -> bool:
    return bool(clip.start) or clip.end is not None


def _with_room(rows: Array, length: int) -> Array:
    """Give an array with at least so many rows. It doubles, so that adding one is cheap."""
    if length <= len(rows):
        return rows
    larger = np.zeros((max(length, 2 * len(rows)), *rows.shape[1:]), rows.dtype)
    larger[: len(rows)] = rows
    return larger
