"""What the labels so far say about a collection: what to ask for next, and the score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.utterances import RANDOM, Utterance
from boaw_mlops.labelling.collection import Collection
from boaw_mlops.labelling.learner import RANDOM_START, Candidates, Ridge, Score, for_scoring


@dataclass(frozen=True)
class Examples:
    """The labelled clips that have vectors, in the order of their labels."""

    numbers: Array
    targets: Array
    drawn: Array
    n_classes: int

    @classmethod
    def of(cls, collection: Collection, rows: Iterable[Utterance], classes: Sequence[str]) -> Self:
        has_vector = collection.snapshot()[0]["has_vector"]
        found = [
            (number, classes.index(row.label), row.picked == RANDOM)
            for row in rows
            if (number := collection.numbers.get(row.span, len(has_vector))) < len(has_vector)
            if row.label and has_vector[number]
        ]
        numbers, targets, drawn = np.array(found, int).reshape(-1, 3).T
        return cls(numbers, targets, drawn > 0, len(classes))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def scored(self) -> Array:
        return for_scoring(self.targets, self.drawn)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.numbers[rows], self.targets[rows], self.drawn[rows], self.n_classes)

    def fit(self, collection: Collection) -> Ridge:
        return Ridge.fit(collection.snapshot()[1][self.numbers], self.targets, self.n_classes)

    def score(self, collection: Collection) -> Score | None:
        scored = self.scored
        return Score.of(self.fit(collection), self.targets, scored) if scored.any() else None


@dataclass(frozen=True)
class Guide:
    outputs: Array
    """(n_clips, n_classes) for the clips that had been found. NaN where there was no vector."""
    disputed: Array
    """The clips whose labels the other labels speak against, the worst first."""

    @classmethod
    def of(cls, collection: Collection, examples: Examples) -> Self | None:
        if len(examples) < RANDOM_START:
            return None
        examples = examples.take(~examples.scored)
        ridge, (facts, vectors) = examples.fit(collection), collection.snapshot()
        outputs = vectors @ ridge.weights
        outputs[~facts["has_vector"][: len(vectors)]] = np.nan
        disputes = ridge.disputes(examples.targets)
        worst = np.argsort(-disputes, kind="stable")[: np.count_nonzero(disputes > 0)]
        return cls(outputs, examples.numbers[worst])


def candidates(
    collection: Collection, guide: Guide | None, done: Iterable[int], n_classes: int
) -> Candidates:
    """Offer the voices that are not `done`. The guide may be older than the clips and classes."""
    facts, _ = collection.snapshot()
    available, outputs = facts["voice"].copy(), None
    available[[number for number in done if number < len(facts)]] = False
    if guide:
        n_clips, n_known = guide.outputs.shape
        outputs = np.zeros((len(facts), n_classes), np.float32)
        outputs[:n_clips, :n_known], outputs[n_clips:] = guide.outputs, np.nan
    return Candidates(available, facts["lot"], facts["reserved"], outputs)
