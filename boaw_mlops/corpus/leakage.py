"""Keeping the same voice, and the same samples, off both sides of a split or fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from boaw_mlops.corpus.findings import Fault, Findings, itemise, row_ranges
from boaw_mlops.corpus.recordings import by_recording
from boaw_mlops.corpus.utterances import Split, Utterance

_SHARED_SPEAKER = Fault(
    "Speakers in more than one split",
    "A score on voices that the model has heard is too good. Put each speaker in one split, "
    "or pass --split-column '' to have the test speakers chosen for you.",
)
_PRECEDENCE = {"test": 0, "dev": 1, "train": 2}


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
    """Leave out train and dev rows whose audio another row holds. Test rows always stay."""
    utterances = _drop_disputed(utterances, findings)
    for heading, find in (("Duplicate audio", _duplicates), ("Overlapping segments", _overlaps)):
        pairs = {id(copy): (copy, kept) for copy, kept in find([u for u in utterances if u.digest])}
        if pairs:
            ordered = sorted(pairs.values(), key=lambda pair: (pair[0].row, pair[0].file))
            lines = [f"{_identify(copy)} repeats {_identify(kept)}" for copy, kept in ordered]
            findings.warnings.append(itemise(f"{heading}, left out of training", lines))
        utterances = [u for u in utterances if id(u) not in pairs]
    return list(utterances)


def _drop_disputed(utterances: Sequence[Utterance], findings: Findings) -> list[Utterance]:
    """Where copies disagree on the label, none is more right than another."""
    training = [u for u in utterances if u.digest and u.split != "test"]
    labels = defaultdict(set)
    for utterance in training:
        labels[utterance.digest].add(utterance.label)
    disputed = sorted((u for u in training if len(labels[u.digest]) > 1), key=lambda u: u.digest)
    if disputed:
        heading = "Duplicate audio with different labels, all left out of training"
        findings.warnings.append(itemise(heading, map(_identify, disputed)))
    return [u for u in utterances if u.split == "test" or len(labels[u.digest]) < 2]


def _rank(utterance: Utterance) -> tuple[int, float, str, str, str, str]:
    """Of two rows with the same audio, the lower stays. No test label has a say."""
    u = utterance
    label = "" if u.split == "test" else u.label
    return _PRECEDENCE[u.split], -u.seconds, u.digest, u.speaker, label, u.file


def _duplicates(utterances: Sequence[Utterance]) -> Iterator[tuple[Utterance, Utterance]]:
    first: dict[str, Utterance] = {}
    for utterance in sorted(utterances, key=_rank):
        kept = first.setdefault(utterance.digest, utterance)
        if kept is not utterance and utterance.split != "test":
            yield utterance, kept


def _overlaps(utterances: Sequence[Utterance]) -> Iterator[tuple[Utterance, Utterance]]:
    """Find two speakers' segments that share most of the shorter. Turns that brush may stay."""
    for group in by_recording(utterances):
        running: list[Utterance] = []
        for later in group:
            start = later.start or 0
            running = [u for u in running if _end(u) > start]
            for earlier in running:
                shared = min(_end(earlier), _end(later)) - start
                mostly = shared > min(earlier.seconds, later.seconds) / 2
                if mostly and earlier.speaker != later.speaker:
                    kept, copy = sorted((earlier, later), key=_rank)
                    if copy.split != "test":
                        yield copy, kept
            running.append(later)


def _end(utterance: Utterance) -> float:
    return (utterance.start or 0) + utterance.seconds


def _identify(utterance: Utterance) -> str:
    label = "" if utterance.split == "test" else f", label {utterance.label!r}"
    return f"{utterance.place} [{utterance.split}, speaker {utterance.speaker!r}{label}]"
