"""Duplicates are rows with the same audio. They must not lie on both sides of a split or fold."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.findings import Findings, itemise
from boaw_mlops.corpus.fingerprints import matches
from boaw_mlops.corpus.recordings import by_recording
from boaw_mlops.corpus.utterances import Utterance

MOSTLY = 0.5
"""Segments that share more than this are the same speech. Less is two turns that overlap."""

_Pair = tuple[Utterance, Utterance]
"""A row, and the one that it repeats."""

_PRECEDENCE = {"test": 0, "dev": 1, "train": 2}


@dataclass(frozen=True)
class MatchedRows:
    """Rows, and which of them share audio. Which of two such rows stays depends on the split."""

    utterances: Sequence[Utterance]
    alike: set[tuple[str, str]]
    """The digests of near duplicates, in both orders."""
    overlapping: list[tuple[int, int]]
    """The positions of two speakers' segments that are mostly the same."""

    @classmethod
    def of(cls, utterances: Sequence[Utterance]) -> Self:
        return cls(utterances, _alike(utterances), list(_overlaps(utterances)))

    def within(self, groups: Container[str]) -> Self:
        own = [u for u in self.utterances if u.group in groups]
        return type(self)(own, self.alike, list(_overlaps(own)))

    def distinct(self, test_groups: Container[str] = ()) -> tuple[list[Utterance], list[str]]:
        """Give the rows that stay if these groups are moved to the test split, and warnings."""
        rows = [replace(u, split="test") if u.group in test_groups else u for u in self.utterances]
        repeats = _repeats(rows, self.alike)
        disputed = {id(u): _identify(u) for u in _disputed(repeats)}
        training = _explain(p for p in repeats if p[0].split != "test" and id(p[0]) not in disputed)
        # A test row without a label is never scored, and is owed its prediction.
        test = _explain((u, kept) for u, kept in repeats if u.split == "test" and u.label)
        gone = disputed | training | test
        pairs = (sorted((rows[i], rows[j]), key=_rank) for i, j in self.overlapping)
        overlaps = _explain(
            (u, kept)
            for kept, u in pairs
            if u.split != "test" and id(u) not in gone and id(kept) not in gone
        )
        reasons = {
            "Duplicate audio with different labels, all left out of training": disputed,
            "Duplicate audio, left out of training": training,
            "Duplicate audio within the test split, scored once": test,
            "Overlapping segments, left out of training": overlaps,
        }
        warnings = [itemise(reason, lines.values()) for reason, lines in reasons.items() if lines]
        return [u for u in rows if id(u) not in gone and id(u) not in overlaps], warnings


def find_duplicates(utterances: Sequence[Utterance]) -> list[_Pair]:
    """Pair each row that repeats a better one, exactly or nearly, with the best that it repeats."""
    return _repeats(utterances, _alike(utterances))


def _alike(utterances: Iterable[Utterance]) -> set[tuple[str, str]]:
    by_digest = {u.digest: u.fingerprint for u in utterances}
    digests, fingerprints = list(by_digest), list(by_digest.values())
    return {(digests[i], digests[j]) for i, j in matches(fingerprints, fingerprints) if i != j}


def _repeats(utterances: Iterable[Utterance], alike: Iterable[tuple[str, str]]) -> list[_Pair]:
    ranked = sorted((u for u in utterances if u.digest), key=_rank)
    first = {u.digest: i for i, u in reversed(list(enumerate(ranked)))}
    best = dict(first)
    for a, b in alike:
        if a not in first or b not in first:
            continue
        if first[b] < best[a] and not _neighbours(ranked[first[a]], ranked[first[b]]):
            best[a] = first[b]
    return [(u, ranked[best[u.digest]]) for i, u in enumerate(ranked) if best[u.digest] != i]


def _neighbours(a: Utterance, b: Utterance) -> bool:
    """Windows that slide over a recording, or over one held vowel, are alike but no duplicates."""
    return a.path == b.path and (a.voice == b.voice or _shared(a, b) > 0)


def _explain(pairs: Iterable[_Pair]) -> dict[int, str]:
    """Say what each duplicate repeats, by its `id`, in the order of the rows."""
    ordered = sorted(pairs, key=lambda pair: (pair[0].row, pair[0].file))
    return {id(u): f"{_identify(u)} repeats {_identify(kept)}" for u, kept in ordered}


def _disputed(duplicates: Iterable[_Pair]) -> list[Utterance]:
    """Find duplicates outside the test split whose labels differ. None is the more right."""
    by_kept: dict[int, list[Utterance]] = {}
    for duplicate, kept in duplicates:
        by_kept.setdefault(id(kept), [kept]).append(duplicate)
    training = ([u for u in same if u.split != "test"] for same in by_kept.values())
    return [u for same in training if len({u.label for u in same}) > 1 for u in same]


def _rank(u: Utterance) -> tuple[int | float | str, ...]:
    """Rank duplicates, so that the lowest stays. What a test label says has no effect."""
    quality = not u.format.lossless, -min(u.format.sample_rate, SAMPLE_RATE)
    label = "" if u.split == "test" else u.label
    return (
        _PRECEDENCE[u.split],
        not u.label,
        *quality,
        -u.seconds,
        u.digest,
        u.speaker,
        label,
        u.file,
    )


def _overlaps(utterances: Sequence[Utterance]) -> Iterator[tuple[int, int]]:
    """Find two speakers' segments of the same speech. Turns that barely overlap may stay."""
    position = {id(u): i for i, u in enumerate(utterances)}
    pairs = _same_speech(utterances)
    return ((position[id(a)], position[id(b)]) for a, b in pairs if a.voice != b.voice)


def _same_speech(utterances: Sequence[Utterance]) -> Iterator[_Pair]:
    """Pair the segments of a recording that share most of the shorter."""
    for group in by_recording([u for u in utterances if u.digest]):
        running: list[Utterance] = []
        for later in group:
            running = [u for u in running if _end(u) > (later.start or 0)]
            for earlier in running:
                if _shared(earlier, later) > MOSTLY * min(earlier.seconds, later.seconds):
                    yield earlier, later
            running.append(later)


def _shared(a: Utterance, b: Utterance) -> float:
    """Give the seconds that two segments of one recording have in common."""
    if a.channel and b.channel and a.channel != b.channel:
        return 0.0
    return max(0.0, min(_end(a), _end(b)) - max(a.start or 0, b.start or 0))


def _end(utterance: Utterance) -> float:
    return (utterance.start or 0) + utterance.seconds


def _identify(utterance: Utterance) -> str:
    label = "" if utterance.split == "test" else f", label {utterance.label!r}"
    return f"{utterance.place} [{utterance.split}, speaker {utterance.speaker!r}{label}]"


def reconcile_annotations(rows: Sequence[Utterance], findings: Findings) -> list[Utterance]:
    """Keep one row of speech that several annotations mark, or none if their labels differ.

    Rows of one annotation or of a plain table may overlap at will, as sliding windows do.
    """
    marked = [u for u in rows if u.annotation]
    pairs = [
        sorted((a, b), key=lambda u: (not u.label, -u.seconds, u.digest, u.annotation))
        for a, b in _same_speech(marked)
        if a.annotation != b.annotation and (a.who.name, a.split) == (b.who.name, b.split)
    ]
    disputes = [(a, b) for a, b in pairs if b.label and a.label != b.label]
    gone = {id(u) for pair in disputes for u in pair}
    repeats = {id(b): b.place for a, b in pairs if id(a) not in gone and id(b) not in gone}
    kept = [u for u in rows if id(u) not in gone and id(u) not in repeats]
    if disputes:
        lines = (f"{a.place} is {a.label!r}, but {b.place} is {b.label!r}" for a, b in disputes)
        report = findings.warnings.append if any(u.label for u in kept) else findings.problem
        report(
            f"{itemise('Speech on whose label annotations disagree, left out', lines)}\n"
            "To follow one of them, give its file alone, or for Label Studio --where annotator=ID."
        )
    if repeats:
        findings.warnings.append(
            itemise("Speech that is marked twice, used once", repeats.values())
        )
    return kept
