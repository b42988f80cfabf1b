"""What the labels so far say about a collection: what to ask for next, and how well they teach."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boaw_mlops.base.records import Array
from boaw_mlops.corpus.utterances import Utterance
from boaw_mlops.labelling.collection import Collection
from boaw_mlops.labelling.learner import RANDOM_START, Candidates, Ridge, Score, for_scoring


def history(rows: Sequence[Utterance], classes: Sequence[str]) -> tuple[Array, Array]:
    """Give the number of each labelled row's class, and how the row was picked."""
    targets = np.array([classes.index(row.label) for row in rows], int)
    return targets, np.array([row.picked for row in rows], str)


@dataclass(frozen=True)
class Examples:
    """The labelled clips that have vectors, in the order of their labels."""

    numbers: Array
    targets: Array
    scored: Array
    n_classes: int

    @classmethod
    def of(cls, collection: Collection, rows: Sequence[Utterance], classes: Sequence[str]) -> Self:
        has_vector = np.append(collection.snapshot()[0]["has_vector"], False)
        numbers = np.array([collection.numbers.get(row.span, -1) for row in rows], int)
        targets, picked = history(rows, classes)
        every = cls(numbers, targets, for_scoring(targets, picked), len(classes))
        return every.take(has_vector[numbers.clip(max=len(has_vector) - 1)])

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.numbers[rows], self.targets[rows], self.scored[rows], self.n_classes)

    def fit(self, collection: Collection) -> Ridge:
        return Ridge.fit(collection.snapshot()[1][self.numbers], self.targets, self.n_classes)

    def score(self, collection: Collection) -> Score | None:
        if not self.scored.any():
            return None
        return Score.of(self.fit(collection), self.targets, self.scored)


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
