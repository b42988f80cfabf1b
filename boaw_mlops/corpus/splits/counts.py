"""Which group of speakers has which labels: the counts from which splits and folds are made."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Protocol

from boaw_mlops.base.records import digest

JOINED = " + "
"""Between the speakers in the name of a group."""
_MOST_NAMED = 8


class Grouped(Protocol):
    @property
    def group(self) -> str: ...
    @property
    def label(self) -> str: ...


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
