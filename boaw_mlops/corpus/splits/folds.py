"""Folds for cross-validation that divide no group of speakers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from boaw_mlops.base.records import digest
from boaw_mlops.corpus.splits.links import JOINED
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError

_ATTEMPTS = 100
_MOST_NAMED = 8


class Grouped(Protocol):
    """A row with a label and a group of speakers, such as an `Utterance`."""

    @property
    def group(self) -> str: ...
    @property
    def label(self) -> str: ...


@dataclass(frozen=True)
class Fold:
    """Rows of a corpus, in ascending order."""

    train: NDArray[np.intp]
    held_out: NDArray[np.intp]


def make_folds(corpus: Corpus, *, stratify: bool, seed: int, max_folds: int = 10) -> list[Fold]:
    """Hold out the dev rows if there are any, else each group, or `max_folds` sets of them.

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
    rows, folds = np.flatnonzero(is_train), group_folds(train, stratify, seed, max_folds)
    return [Fold(rows[fold.train], rows[fold.held_out]) for fold in folds]


def group_folds(rows: Sequence[Grouped], stratify: bool, seed: int, max_folds: int) -> list[Fold]:
    held_out = _held_out_groups(rows, stratify, seed, max_folds)
    masks = [np.array([row.group in groups for row in rows]) for groups in held_out]
    return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def _held_out_groups(
    train: Sequence[Grouped], stratify: bool, seed: int, max_folds: int
) -> list[set[str]]:
    if max_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {max_folds}.")
    counts, refusal = classes_by_group(train, stratify), partial(_refusal, train, stratify)
    if len(counts) < 2:
        raise refusal(
            f"Cross-validation needs at least 2 training speakers, and there are {len(counts)}. "
            "Add speakers, or give a dev split."
        )
    lonely = [label for label, who in groups_by_class(train).items() if len(who) < 2]
    if stratify and lonely:
        raise refusal(
            "Cross-validation needs at least 2 training speakers for each class, and there is one "
            f"for {', '.join(map(repr, lonely))}. Add speakers, or merge or remove such classes."
        )
    if len(counts) <= max_folds:
        return [{group} for group in sorted(counts)]
    for attempt in range(_ATTEMPTS):
        order = shuffled(counts, seed, attempt)
        if attempt < _ATTEMPTS // 2:  # The largest first gives the most even folds.
            order.sort(key=lambda group: -counts[group].total())
        if folds := _deal({group: counts[group] for group in order}, max_folds):
            return folds
    raise refusal(f"Found no {max_folds} folds that each train on every class. Use more folds.")


def _deal(counts: Mapping[str, Counter[str]], n_folds: int) -> list[set[str]] | None:
    """Give each group in turn to the emptiest fold, never so that one holds a whole class."""
    totals: Counter[str] = sum(counts.values(), Counter())
    folds: list[set[str]] = [set() for _ in range(n_folds)]
    loads: list[Counter[str]] = [Counter() for _ in range(n_folds)]
    for group, own in counts.items():
        choices = [
            (_fullness(load, own, totals), fold)
            for fold, load in enumerate(loads)
            if all(load[label] + n < totals[label] for label, n in own.items())
        ]
        if not choices:
            return None
        _, fold = min(choices)
        folds[fold].add(group)
        loads[fold] += own
    return folds


def _fullness(load: Counter[str], own: Counter[str], totals: Counter[str]) -> int:
    """Add a fold's share of the corpus to its share of a group's classes, in exact integers."""
    scale = 10**12 * own.total()
    of_classes = sum(10**12 * n * load[label] // totals[label] for label, n in own.items())
    return scale * load.total() // totals.total() + of_classes


def _refusal(train: Sequence[Grouped], stratify: bool, reason: str) -> InputError:
    return InputError(f"{reason}\n{show_groups_per_class(train)}" if stratify else reason)


def shuffled(groups: Iterable[str], *seed: int) -> list[str]:
    """Order groups at random. A hash keeps the order on every version of every library."""
    return sorted(set(groups), key=lambda group: digest(seed, group))


def classes_by_group(utterances: Iterable[Grouped], stratify: bool) -> dict[str, Counter[str]]:
    """Count each group's utterances by class; without `stratify`, as one nameless class."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for utterance in utterances:
        counts[utterance.group][utterance.label if stratify else ""] += 1
    return dict(counts)


def groups_by_class(utterances: Iterable[Grouped]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for utterance in utterances:
        groups[utterance.label].add(utterance.group)
    return dict(sorted(groups.items()))


def show_groups_per_class(utterances: Iterable[Grouped]) -> str:
    lines, by_class = ["Training speakers per class:"], groups_by_class(utterances)
    for label, groups in by_class.items():
        names = ", ".join(map(repr, sorted(groups)[:_MOST_NAMED]))
        more = ", ..." if len(groups) > _MOST_NAMED else ""
        lines.append(f"  {label!r}: {len(groups)} ({names}{more})")
    if any(JOINED in group for groups in by_class.values() for group in groups):
        lines.append("Speakers who share a name or a recording count as one.")
    return "\n".join(lines)
