"""Several raters' votes for one utterance, and their consensus."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from boaw_mlops.base.records import digest
from boaw_mlops.corpus.findings import Fault, Findings, where
from boaw_mlops.corpus.text import number_text
from boaw_mlops.corpus.utterances import Task, Utterance

_OTHER_FACTS = Fault(
    "Votes for the same audio with different speakers or splits",
    "Give all rows of an utterance the same speaker and split. If a column names the raters, it "
    "is not that of the speakers: name the right one with --speaker-column.",
)
_NO_VOTES = (
    "--votes is given, but no utterance has two votes. Give a row for each vote, or a column for "
    "each rater that is named after the target, such as fluency_1 and fluency_2."
)


def consensus(votes: Sequence[str], task: Task, utterance: Utterance) -> str:
    """Give the mean of numbers, or the class with the most votes.

    A tie is drawn by lot, from a digest of the file's name. So it favours no class, keeps the hard
    utterances in every score, and falls the same way whatever the order of the rows.
    """
    if task == "regression":
        return number_text(round(fmean(map(float, votes)), 10))
    counts = Counter(votes)
    tied = [label for label, count in counts.items() if count == max(counts.values())]
    if len(tied) == 1:
        return tied[0]
    return min(tied, key=lambda label: digest(utterance.path.name, utterance.start, label))


def merge_votes(
    rows: Sequence[Utterance], tasks: Mapping[str, Task], findings: Findings
) -> list[Utterance]:
    """Give one row for each utterance, with its votes, and their consensus as its labels."""
    by_audio = defaultdict(list)
    for row in rows:
        by_audio[row.span].append(row)
    merged = [_merged(own, tasks, findings) for own in by_audio.values()]
    if merged and not any(votes[1:] for u in merged for votes in u.votes.values()):
        findings.warnings.append(_NO_VOTES)
    for name in (name for name, task in tasks.items() if task == "classification"):
        if ties := sum(_is_tie(u.votes[name]) for u in merged):
            with findings.about(name, tasks) as own:
                own.warnings.append(f"The votes for {ties} utterances tie, and lots were drawn.")
    return merged


def _merged(rows: Sequence[Utterance], tasks: Mapping[str, Task], findings: Findings) -> Utterance:
    first = rows[0]
    if len({(u.who, u.split) for u in rows}) > 1:
        findings.fault(_OTHER_FACTS, first.row, f"{first.file} ({where(rows)})")
    votes = {n: tuple(sorted(filter(None, (u.each_label[n] for u in rows)))) for n in tasks}
    # A column that differs, such as the rater's name, says nothing of the utterance.
    extras = {k: v for k, v in first.extras.items() if all(u.extras.get(k) == v for u in rows)}
    merged = replace(first, votes=votes, extras=extras)
    if findings.failed:  # Some votes may be no numbers, and there will be no job.
        return merged.with_labels({name: "".join(own[:1]) for name, own in votes.items()})
    labels = {n: consensus(own, tasks[n], first) if own else "" for n, own in votes.items()}
    return merged.with_labels(labels)


def _is_tie(votes: Sequence[str]) -> bool:
    counts = [count for _, count in Counter(votes).most_common(2)]
    return len(counts) == 2 and counts[0] == counts[1]
