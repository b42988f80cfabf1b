"""One sitting at the page: the clip that is shown, and what each key does to the manifest."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from boaw_mlops.base.records import Array, digest
from boaw_mlops.corpus.utterances import PICKED, Utterance
from boaw_mlops.errors import InputError
from boaw_mlops.labelling.collection import Collection
from boaw_mlops.labelling.guide import Examples, Guide, candidates, history
from boaw_mlops.labelling.learner import RANDOM_START, Score
from boaw_mlops.labelling.table import LabelTable, as_offered, with_classes

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5
"""Without a new label, the guide looks for new vectors so often."""
_CURVE = np.unique(np.round(RANDOM_START * 1.15 ** np.arange(60)).astype(int)).tolist()
"""The numbers of labels at which the curve has a point, besides its end."""


class StaleError(InputError):
    """A page has answered for a clip that is no longer the one to label."""


@dataclass(frozen=True)
class _Offer:
    clip: Utterance
    """Without a label, and with `picked`. Or else a labelled row to check."""
    skipped: bool = False

    @property
    def name(self) -> str:
        """Stands for the clip in a page and among the skipped, also after a restart."""
        return _name(self.clip)


def _name(clip: Utterance) -> str:
    return digest(clip.file, clip.start or 0.0, clip.end, clip.channel)[:16]


class Sitting:
    """The model is refitted while the next clip plays, so no key waits for it."""

    def __init__(self, table: LabelTable, collection: Collection) -> None:
        self.table, self.collection = table, collection
        self._offer: _Offer | None = None
        self._answered = [_Offer(as_offered(u)) for u in table.rows.values() if table.is_answer(u)]
        self._names: list[str] = []
        """The name of each clip of the collection, for as many as were needed so far."""
        self._guide: Guide | None = None
        self._curve: list[tuple[int, Score]] = []
        self._complete = False
        """Whether the guide has seen all vectors."""
        self._lock, self._changed, self._stopped = threading.RLock(), threading.Event(), False

    @classmethod
    @contextmanager
    def of(cls, table: LabelTable, collection: Collection) -> Iterator[Self]:
        self = cls(table, collection)
        (learning := threading.Thread(target=self._keep_learning, daemon=True)).start()
        try:
            yield self
        finally:
            self._stopped = True
            self._changed.set()
            learning.join()

    def state(self) -> dict[str, Any]:
        """Give all that the page shows. It holds no guess, nor how the clip was picked."""
        with self._lock:
            complete, self._offer = self._complete, self._offer or self._next_offer()
            counts = Counter(row.label for row in self.table.rows.values())
            return {
                "turn": self._turn(),
                "clip": self._offer and _describe(self._offer.clip),
                "finished": complete and not self._offer,
                "classes": [{"name": name, "count": counts[name]} for name in self.table.classes],
                "last": self._last(),
                "skipped": len(self.table.skipped),
                "curve": [{"labels": count, **score._asdict()} for count, score in self._curve],
                "progress": asdict(self.collection.progress()),
                "failure": self.collection.failure and str(self.collection.failure),
                "output": self.table.path.name,
                "command": self.table.training_command(),
            }

    def samples(self, name: str) -> Array | None:
        """Give the audio of the clip that is shown, and of no other."""
        offer = self._offer
        return self.collection.samples(offer.clip) if offer and offer.name == name else None

    def label(self, turn: str, label: str) -> None:
        with self._at(turn):
            offer = self._shown()
            if label not in self.table.classes:
                raise InputError(f"There is no class {label!r}.")
            self.table.answer(offer.clip, label)
            self.collection.hurry(offer.clip)
            self._answered.append(offer)
            self._offer = None

    def skip(self, turn: str) -> None:
        with self._at(turn):
            offer = self._shown()
            self.table.note(skipped=[*self.table.skipped, offer.name])
            self._answered.append(replace(offer, skipped=True))
            self._offer = None

    def undo(self, turn: str) -> None:
        """Take the last label or skip back, and show its clip again."""
        with self._at(turn):
            if not self._answered:
                raise InputError("There is nothing to undo.")
            last = self._answered[-1]
            if last.skipped:
                self.table.note(skipped=[name for name in self.table.skipped if name != last.name])
            else:
                self.table.take_back(last.clip)
            self._offer = replace(self._answered.pop(), skipped=False)

    def offer_skipped(self, turn: str) -> None:
        with self._at(turn):
            self.table.note(skipped=[])
            self._answered = [offer for offer in self._answered if not offer.skipped]

    def add_class(self, name: str) -> None:
        with self._lock:
            self.table.note(classes=with_classes(self.table.classes, [name]))

    @contextmanager
    def _at(self, turn: str) -> Iterator[None]:
        """Let only a page that is up to date change anything."""
        with self._lock:
            self._offer = self._offer or self._next_offer()
            if turn != self._turn():
                raise StaleError("The labelling had moved on, perhaps in another tab.")
            if self.table.refresh() and self._offer:
                edited = self.table.rows.get(self._offer.clip.span)
                if edited and edited.label != self._offer.clip.label:
                    self._offer = None
                    raise StaleError(f"{self.table.path.name} has got a label for that clip.")
            yield
        self._changed.set()

    def _turn(self) -> str:
        answers = sum(not offer.skipped for offer in self._answered) + len(self.table.skipped)
        return f"{answers} {self._offer.name if self._offer else ''}"

    def _shown(self) -> _Offer:
        if self._offer is None:
            raise InputError("There is no clip to answer for.")
        return self._offer

    def _last(self) -> dict[str, str] | None:
        if not self._answered:
            return None
        clip = self._answered[-1].clip
        row = None if self._answered[-1].skipped else self.table.rows.get(clip.span)
        return {"label": row.label if row else "", "before": clip.label}

    def _next_offer(self) -> _Offer | None:
        """Offer the clips without a label, and then the user's labels that are in dispute."""
        clips, numbers, classes = self.collection.clips, self.collection.numbers, self.table.classes
        labelled = {row.span: row for row in self.table.labelled()}
        done = [numbers[span] for span in labelled if span in numbers]
        if skipped := set(self.table.skipped):
            self._names += map(_name, clips[len(self._names) :])
            done += [number for number, name in enumerate(self._names) if name in skipped]
        offered = candidates(self.collection, self._guide, done, len(classes))
        so_far = history(list(labelled.values()), classes)
        while pick := offered.pick(*so_far):
            clip = clips[pick[0]]
            # It may have been found since `done` was made.
            if clip.span not in labelled and _name(clip) not in skipped:
                return _Offer(replace(clip, label="", extras={**clip.extras, PICKED: pick[1]}))
            offered.available[pick[0]] = False
        for number in self._guide.disputed if self._guide and self._complete else ():
            row = labelled.get(clips[number].span)
            if row and not self.table.is_answer(row) and _name(row) not in skipped:
                return _Offer(row)
        return None

    def _keep_learning(self) -> None:
        guided, scores = None, dict[str, Score | None]()
        while not self._stopped:
            self._changed.clear()
            complete, progress = self.collection.wait(0), self.collection.progress()
            with self._lock:
                rows, classes = self.table.labelled(), self.table.classes
            examples = Examples.of(self.collection, rows, classes)
            if (inputs := (digest(examples), progress.encoded)) != guided:
                guide, guided = Guide.of(self.collection, examples), inputs
                with self._lock:
                    self._guide = guide
                self._curve = list(self._points(examples, scores))
            self._complete = complete
            self._changed.wait(_IDLE_SECONDS)

    def _points(
        self, examples: Examples, scores: dict[str, Score | None]
    ) -> Iterator[tuple[int, Score]]:
        """Give the curve. `scores` keeps those of earlier calls, by their examples."""
        for count in [*(count for count in _CURVE if count < len(examples)), len(examples)]:
            if (key := digest(first := examples.take(slice(count)))) not in scores:
                scores[key] = first.score(self.collection)
            if score := scores[key]:
                yield count, score


def _describe(clip: Utterance) -> dict[str, object]:
    where = {name: getattr(clip, name) for name in ("file", "start", "end", "channel")}
    return {"name": _name(clip), **where, "checking": bool(clip.label)}
