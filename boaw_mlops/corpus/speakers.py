"""Who speaks what: the counts from which splits and folds are made."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Protocol

from boaw_mlops.base.records import digest

_MOST_NAMED = 8


class Spoken(Protocol):
    @property
    def speaker(self) -> str: ...
    @property
    def label(self) -> str: ...


def shuffled(speakers: Iterable[str], *seed: int) -> list[str]:
    """Order speakers at random. A hash keeps the order on every version of every library."""
    return sorted(set(speakers), key=lambda speaker: digest(seed, speaker))


def classes_by_speaker(utterances: Iterable[Spoken], stratify: bool) -> dict[str, Counter[str]]:
    """Count each speaker's utterances by class; without `stratify`, as one nameless class."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for utterance in utterances:
        counts[utterance.speaker][utterance.label if stratify else ""] += 1
    return dict(counts)


def speakers_by_class(utterances: Iterable[Spoken]) -> dict[str, set[str]]:
    speakers = defaultdict(set)
    for utterance in utterances:
        speakers[utterance.label].add(utterance.speaker)
    return dict(sorted(speakers.items()))


def show_speakers_per_class(utterances: Iterable[Spoken]) -> str:
    lines = ["Training speakers per class:"]
    for label, speakers in speakers_by_class(utterances).items():
        names = ", ".join(map(repr, sorted(speakers)[:_MOST_NAMED]))
        more = ", ..." if len(speakers) > _MOST_NAMED else ""
        lines.append(f"  {label!r}: {len(speakers)} ({names}{more})")
    return "\n".join(lines)
