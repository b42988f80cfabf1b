"""Speaker-disjoint folds for cross-validation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from boaw_mlops.corpus.speakers import (
    Spoken,
    classes_by_speaker,
    show_speakers_per_class,
    shuffled,
    speakers_by_class,
)
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError

_ATTEMPTS = 100


@dataclass(frozen=True)
class Fold:
    """Rows of a corpus, in ascending order."""

    train: NDArray[np.intp]
    held_out: NDArray[np.intp]


def make_folds(corpus: Corpus, *, stratify: bool, seed: int, max_folds: int = 10) -> list[Fold]:
    """Hold out the dev rows if there are any, else each speaker, or `max_folds` groups of them.

    With `stratify`, each fold's training part holds every class. Test rows are in no fold.
    """
    train = corpus.only("train").utterances
    is_train = np.array([u.split == "train" for u in corpus.utterances], bool)
    is_dev = np.array([u.split == "dev" for u in corpus.utterances], bool)
    if is_dev.any():
        unseen = set(corpus.only("dev").labels) - {u.label for u in train}
        if not train or (stratify and unseen):
            raise _refusal(train, stratify, "Every class of the dev split needs train rows.")
        return [Fold(np.flatnonzero(is_train), np.flatnonzero(is_dev))]
    rows, folds = np.flatnonzero(is_train), speaker_folds(train, stratify, seed, max_folds)
    return [Fold(rows[fold.train], rows[fold.held_out]) for fold in folds]


def speaker_folds(rows: Sequence[Spoken], stratify: bool, seed: int, max_folds: int) -> list[Fold]:
    groups = _group_speakers(rows, stratify, seed, max_folds)
    masks = [np.array([row.speaker in group for row in rows]) for group in groups]
    return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def _group_speakers(
    train: Sequence[Spoken], stratify: bool, seed: int, max_folds: int
) -> list[set[str]]:
    if max_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {max_folds}.")
    counts, refusal = classes_by_speaker(train, stratify), partial(_refusal, train, stratify)
    if len(counts) < 2:
        raise refusal(
            f"Cross-validation needs at least 2 training speakers, and there are {len(counts)}. "
            "Add speakers, or give a dev split."
        )
    lonely = [label for label, who in speakers_by_class(train).items() if len(who) < 2]
    if stratify and lonely:
        raise refusal(
            "Cross-validation needs at least 2 training speakers for each class, and there is one "
            f"for {', '.join(map(repr, lonely))}. Add speakers, or merge or remove such classes."
        )
    if len(counts) <= max_folds:
        return [{speaker} for speaker in sorted(counts)]
    for attempt in range(_ATTEMPTS):
        order = shuffled(counts, seed, attempt)
        if attempt < _ATTEMPTS // 2:  # The largest first gives the most even folds.
            order.sort(key=lambda speaker: -counts[speaker].total())
        if groups := _deal({speaker: counts[speaker] for speaker in order}, max_folds):
            return groups
    raise refusal(f"Found no {max_folds} folds that each train on every class. Use more folds.")


def _deal(counts: Mapping[str, Counter[str]], n_folds: int) -> list[set[str]] | None:
    """Give each speaker in turn to the emptiest fold, never so that one holds a whole class."""
    totals: Counter[str] = sum(counts.values(), Counter())
    groups: list[set[str]] = [set() for _ in range(n_folds)]
    loads: list[Counter[str]] = [Counter() for _ in range(n_folds)]
    for speaker, own in counts.items():
        choices = [
            (_fullness(load, own, totals), fold)
            for fold, load in enumerate(loads)
            if all(load[label] + n < totals[label] for label, n in own.items())
        ]
        if not choices:
            return None
        _, fold = min(choices)
        groups[fold].add(speaker)
        loads[fold] += own
    return groups


def _fullness(load: Counter[str], own: Counter[str], totals: Counter[str]) -> int:
    """Add a fold's share of the corpus to its share of a speaker's classes, in exact integers."""
    scale = 10**12 * own.total()
    of_classes = sum(10**12 * n * load[label] // totals[label] for label, n in own.items())
    return scale * load.total() // totals.total() + of_classes


def _refusal(train: Sequence[Spoken], stratify: bool, reason: str) -> InputError:
    return InputError(f"{reason}\n{show_speakers_per_class(train)}" if stratify else reason)
