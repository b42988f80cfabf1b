"""What `boaw check` shows of a corpus."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import fsum
from statistics import median
from typing import Any, get_args

from boaw_mlops.corpus.text import read_numbers
from boaw_mlops.corpus.utterances import Corpus, Split

_MOST_NUMBERS_LISTED = 20


def summarise(corpus: Corpus) -> dict[str, Any]:
    """Give counts that JSON can hold. Rows without a label count in all but `labels`."""
    seconds = [u.seconds for u in corpus.utterances]
    splits = _splits(corpus)
    return {
        "utterances": len(corpus),
        "speakers": len(_speakers(corpus)),
        "seconds": round(fsum(seconds), 3),
        **_label_counts(corpus),
        "splits": {name: len(part) for name, part in splits.items()},
        "warnings": list(corpus.warnings),
        "speakers_by_split": {name: _speakers(part) for name, part in splits.items()},
        "durations": {"min": min(seconds), "median": median(seconds), "max": max(seconds)},
        "sample_rates": _counts(str(u.format.sample_rate) for u in corpus.utterances),
        "digest": corpus.digest,
    }


def _label_counts(corpus: Corpus) -> dict[str, Any]:
    if corpus.targets != [""]:
        return {"targets": {n: _label_counts(corpus.for_target(n)) for n in corpus.targets}}
    by_split = {name: _counts(part.labels) for name, part in _splits(corpus).items()}
    return {"labels": _counts(corpus.labels), "labels_by_split": by_split}


def describe(corpus: Corpus) -> str:
    """Lay out speakers by class and split, durations and sample rates. Warnings are not in it."""
    summary = summarise(corpus)
    durations = ", ".join(f"{name} {value:.2f} s" for name, value in summary["durations"].items())
    rates = ", ".join(f"{rate} Hz ({n})" for rate, n in summary["sample_rates"].items())
    return "\n".join(
        [
            f"{len(corpus)} utterances, {summary['speakers']} speakers, "
            f"{summary['seconds'] / 60:.1f} minutes",
            "",
            *(
                line
                for name in corpus.targets
                for line in [*_align(_class_table(corpus, name)), ""]
            ),
            *(
                f"Speakers in {s}: {', '.join(n) or 'unknown'}"
                for s, n in summary["speakers_by_split"].items()
            ),
            f"Durations: {durations}",
            f"Sample rates: {rates}",
        ]
    )


def without_names(description: str) -> str:
    """Remove the speakers' names and any warnings from the text that `describe` gave."""
    counts = description.partition("\nSpeakers in ")[0]
    measures = re.search(r"^Durations: min .*\nSample rates: .*", description, re.MULTILINE)
    return f"{counts}\n{measures[0] if measures else ''}"


def _splits(corpus: Corpus) -> dict[str, Corpus]:
    return {name: part for name in get_args(Split) if len(part := corpus.only(name))}


def _speakers(corpus: Corpus) -> list[str]:
    return sorted(set(corpus.speakers) - {""})


def _counts(texts: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, texts)).items()))


def _class_table(corpus: Corpus, target: str) -> list[list[str]]:
    splits = _splits(corpus := corpus.for_target(target))
    labels = sorted(set(corpus.labels))
    numbers = read_numbers(labels)
    rows = [[f"{target and target + ': '}utterances (speakers)", *splits]]
    if len(numbers) > _MOST_NUMBERS_LISTED and numbers.keys() == set(labels) - {""}:
        labels, total = [], f"labels from {min(numbers.values()):g} to {max(numbers.values()):g}"
    else:
        total = "all"
    spoken = [{(u.label, u.who) for u in p.utterances if u.who} for p in splits.values()]
    tallies = [
        (Counter(part.labels), Counter(label for label, _ in pairs))
        for part, pairs in zip(splits.values(), spoken, strict=True)
    ]
    for label in labels:
        cells = [f"{n[label]} ({who[label]})" if n[label] else "-" for n, who in tallies]
        rows.append([label or "(no label)", *cells])
    return [*rows, [total, *(f"{len(p)} ({len(_speakers(p))})" for p in splits.values())]]


def _align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
