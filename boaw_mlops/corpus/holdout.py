"""A test split for a corpus that has none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.speakers import classes_by_speaker, shuffled
from boaw_mlops.corpus.utterances import Utterance

_TEST_SHARE = 0.2


def hold_out_speakers(
    utterances: Sequence[Utterance], findings: Findings, *, stratify: bool, seed: int
) -> list[Utterance]:
    """Move whole speakers, with about a fifth of the utterances, to the test split."""
    chosen = _choose(classes_by_speaker(utterances, stratify), seed)
    if not chosen:
        findings.warnings.append(
            "There is no split column, and too few speakers to spare one for testing."
        )
        return list(utterances)
    count = sum(u.speaker in chosen for u in utterances)
    findings.warnings.append(
        f"There is no split column, so {count} of {len(utterances)} utterances were held out as "
        f"the test split (seed {seed}): the speakers {', '.join(map(repr, sorted(chosen)))}. "
        "Add a `split` column to choose them yourself."
    )
    return [replace(u, split="test") if u.speaker in chosen else u for u in utterances]


def _choose(counts: dict[str, Counter[str]], seed: int) -> set[str]:
    """First bring each class into the test split, then fill it. Each keeps 2 speakers for CV."""
    target = _TEST_SHARE * sum(own.total() for own in counts.values())
    order = shuffled(counts, seed)
    order.sort(key=lambda speaker: max(counts[speaker].total(), 1.5 * target))  # Giants go last.
    speakers_left = Counter(label for own in counts.values() for label in own)
    chosen: set[str] = set()
    tested: Counter[str] = Counter()
    for covering in (True, False):
        for speaker in order:
            own = counts[speaker]
            adds_class = bool(own.keys() - tested.keys())
            comes_closer = tested.total() + own.total() / 2 < target
            can_be_spared = speaker not in chosen and all(speakers_left[c] > 2 for c in own)
            if can_be_spared and (adds_class if covering else comes_closer):
                chosen.add(speaker)
                tested += own
                speakers_left.subtract(own.keys())
    return chosen
