"""Renaming, merging and dropping labels, so that corpora agree on them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import Findings, itemise, listed
from boaw_mlops.corpus.utterances import Utterance


def relabel(
    utterances: Sequence[Utterance], pairs: Iterable[tuple[str, str]], findings: Findings
) -> list[Utterance]:
    """Give each label its new name, all at once. An empty name drops the row.

    The label `?` stands for none.
    """
    names = {"" if old == "?" else old: new for old, new in pairs}
    found = {u.label for u in utterances} - {""}
    if found and (unknown := names.keys() - found - {""}):
        findings.problem(
            f"--map-labels names {listed(unknown)}, which no row has. "
            f"The labels are {listed(found)}."
        )
    kept = [u for u in utterances if names.get(u.label) != ""]
    if utterances and not kept:
        findings.problem("--map-labels drops every row. Keep some labels.")
    names = {old: "" if new == "?" else new for old, new in names.items()}
    return [replace(u, label=names[u.label]) if u.label in names else u for u in kept]


def unshared_labels(utterances: Iterable[Utterance]) -> Iterator[str]:
    """Warn of classes that some corpora lack."""
    labels = defaultdict(set)
    for utterance in utterances:
        if utterance.label:
            labels[utterance.corpus].add(utterance.label)
    shared = set.intersection(*labels.values()) if labels else set()
    if own := {corpus: names - shared for corpus, names in labels.items() if names - shared}:
        lines = [f"{corpus}: {listed(names)}" for corpus, names in own.items()]
        yield (
            f"{itemise('Corpora with labels that others lack', lines)}\n"
            "A model can learn such a class from the sound of its corpus. Rename labels with "
            "--map-labels FROM=TO,FROM=TO, or drop their rows with an empty TO."
        )
