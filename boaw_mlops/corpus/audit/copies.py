"""Keeping the same voice, and the same take, off both sides of a split or fold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from boaw_mlops.corpus.audio import SAMPLE_RATE
from boaw_mlops.corpus.findings import Fault, Findings, itemise, row_ranges
from boaw_mlops.corpus.fingerprints import matches
from boaw_mlops.corpus.recordings import by_recording
from boaw_mlops.corpus.utterances import Split, Utterance

MOSTLY = 0.5
"""Segments that share more than this are the same speech. Below it, two turns brush."""

_Pair = tuple[Utterance, Utterance]
"""A row, and the one that it repeats."""

_SHARED_SPEAKER = Fault(
    "Speakers in more than one split",
    "A score on voices that the model has heard is too good. Put each speaker in one split, "
    "or pass --split-column '' to have the test speakers chosen for you.",
)
_PRECEDENCE = {"test": 0, "dev": 1, "train": 2}
_LOSSLESS = ("pcm_s", "pcm_f", "flac", "alac", "ape", "wavpack")


def check_speaker_splits(utterances: Sequence[Utterance], findings: Findings) -> None:
    rows: dict[str, dict[Split, list[int]]] = defaultdict(lambda: defaultdict(list))
    for utterance in utterances:
        rows[utterance.speaker][utterance.split].append(utterance.row)
    for speaker, splits in rows.items():
        if speaker and len(splits) > 1:
            places = [
                f"{split} (rows {row_ranges(numbers)})" if all(numbers) else split
                for split, numbers in splits.items()
            ]
            findings.fault(_SHARED_SPEAKER, 0, f"{speaker!r} is in {' and '.join(places)}")


def drop_copies(utterances: Sequence[Utterance], findings: Findings) -> list[Utterance]:
    """Leave out rows whose audio another row holds. The test split keeps each of its takes."""
    copies = find_copies([u for u in utterances if u.digest])
    disputed = _disputed(copies)
    if disputed:
        heading = "Duplicate audio with different labels, all left out of training"
        findings.warnings.append(itemise(heading, map(_identify, disputed.values())))
    utterances = [u for u in utterances if id(u) not in disputed]
    training = [(u, kept) for u, kept in copies if u.split != "test" and id(u) not in disputed]
    # A test row without a label is never scored, and is owed its prediction.
    test = [(u, kept) for u, kept in copies if u.split == "test" and u.label]
    utterances = _drop(utterances, training, "Duplicate audio, left out of training", findings)
    utterances = _drop(
        utterances, test, "Duplicate audio within the test split, scored once", findings
    )
    overlaps = _overlaps([u for u in utterances if u.digest])
    return _drop(utterances, overlaps, "Overlapping segments, left out of training", findings)


def find_copies(utterances: Iterable[Utterance]) -> list[_Pair]:
    """Pair each row that repeats a better one, exactly or nearly, with the best that it repeats."""
    ranked = sorted(utterances, key=_rank)
    first: dict[str, int] = {}
    best = [first.setdefault(u.digest, i) for i, u in enumerate(ranked)]
    fingerprints = [u.fingerprint if best[i] == i else "" for i, u in enumerate(ranked)]
    for i, j in matches(fingerprints, fingerprints):
        if j < best[i] and not _neighbours(ranked[i], ranked[j]):
            best[i] = j
    best = [best[first[u.digest]] for u in ranked]
    return [(ranked[i], ranked[j]) for i, j in enumerate(best) if i != j]


def _neighbours(a: Utterance, b: Utterance) -> bool:
    """Windows that slide over a recording, or over one held vowel, are alike but are no copies."""
    return a.path == b.path and (a.speaker == b.speaker or _shared(a, b) > 0)


def _drop(
    utterances: Iterable[Utterance], pairs: Iterable[_Pair], heading: str, findings: Findings
) -> list[Utterance]:
    copies = {id(copy): (copy, kept) for copy, kept in pairs}
    if copies:
        ordered = sorted(copies.values(), key=lambda pair: (pair[0].row, pair[0].file))
        lines = [f"{_identify(copy)} repeats {_identify(kept)}" for copy, kept in ordered]
        findings.warnings.append(itemise(heading, lines))
    return [u for u in utterances if id(u) not in copies]


def _disputed(copies: Iterable[_Pair]) -> dict[int, Utterance]:
    """Where training copies disagree on the label, none is more right than another."""
    takes: dict[int, list[Utterance]] = {}
    for copy, kept in copies:
        takes.setdefault(id(kept), [kept]).append(copy)
    training = ([u for u in take if u.split != "test"] for take in takes.values())
    return {id(u): u for take in training if len({u.label for u in take}) > 1 for u in take}


def _rank(u: Utterance) -> tuple[int | float | str, ...]:
    """Of two rows with the same audio, the lower stays. What a test label says has no effect."""
    quality = not u.format.codec.startswith(_LOSSLESS), -min(u.format.sample_rate, SAMPLE_RATE)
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


def _overlaps(utterances: Sequence[Utterance]) -> Iterator[_Pair]:
    """Find two speakers' segments that share most of the shorter. Turns that brush may stay."""
    for group in by_recording(utterances):
        running: list[Utterance] = []
        for later in group:
            running = [u for u in running if _end(u) > (later.start or 0)]
            for earlier in running:
                mostly = _shared(earlier, later) > MOSTLY * min(earlier.seconds, later.seconds)
                if mostly and earlier.speaker != later.speaker:
                    kept, copy = sorted((earlier, later), key=_rank)
                    if copy.split != "test":
                        yield copy, kept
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
