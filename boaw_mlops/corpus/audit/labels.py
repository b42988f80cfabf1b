"""Checks that labels and speakers mean what they seem to, and that a model can learn from them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import Fault, Findings, row_ranges
from boaw_mlops.corpus.numbers import read_numbers
from boaw_mlops.corpus.speakers import show_speakers_per_class
from boaw_mlops.corpus.utterances import Task, Utterance

MAX_CLASSES = 100

_NOT_A_NUMBER = Fault(
    "Labels that are not plain numbers",
    "Write numbers such as 1234.5, with no unit or thousands separator. "
    "If the labels are classes, use --task classification.",
)
_NO_LABEL = Fault(
    "Rows without a label", "Fill in the label. Only rows of the test split may lack one."
)
_NO_SPEAKER = Fault("Rows without a speaker", "Fill in the speaker, so that no voice can leak.")
_SEVERAL_LABELS = Fault(
    "The same audio with different labels",
    "If the rows are segments, give their times as `start` and `end`, or name those columns with "
    "--start-column and --end-column. If they are the sides of a call, use --channel-column. "
    "If they are ratings, combine them into one row.",
)
_PLACEHOLDERS = {"na", "n/a", "#n/a", "<na>", "nan", "null"}


def normalise_labels(
    utterances: Sequence[Utterance], task: Task, findings: Findings
) -> list[Utterance]:
    """Write each number in one way; check that each class is written in one way."""
    if task == "classification":
        check_spelling(utterances, "label", findings)
        return list(utterances)
    # How training labels are read must not depend on test labels.
    training = read_numbers(u.label for u in utterances if u.split != "test")
    everything = read_numbers(u.label for u in utterances)
    normalised = []
    for u in utterances:
        value = (everything if u.split == "test" else training).get(u.label)
        if value is None and u.label:
            findings.fault(_NOT_A_NUMBER, u.row, f"{u.place}: {u.label!r}")
        text = u.label if value is None else repr(value + 0.0).removesuffix(".0")
        normalised.append(replace(u, label=text))
    return normalised


def check_spelling(utterances: Sequence[Utterance], role: str, findings: Findings) -> None:
    """Refuse `Anger` beside `anger`, or `1.0` beside `1`, as labels or as speakers."""
    fault = Fault(
        f"{role.capitalize()}s that differ only in spelling",
        f"Write each {role} in one way. If they really differ, give them distinct names.",
    )
    forms: dict[str, dict[str, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
    for utterance in utterances:
        text = getattr(utterance, role)
        forms[_gist(text)][text].append(utterance)
    for spellings in forms.values():
        if len(spellings) > 1:
            detail = " and ".join(f"{text!r} ({_where(us)})" for text, us in spellings.items())
            findings.fault(fault, 0, detail)


def check_filled(utterances: Sequence[Utterance], findings: Findings) -> None:
    for utterance in utterances:
        if not utterance.label and utterance.split != "test":
            findings.fault(_NO_LABEL, utterance.row, utterance.place)
        if not utterance.speaker:
            findings.fault(_NO_SPEAKER, utterance.row, utterance.place)


def check_one_label_each(utterances: Sequence[Utterance], findings: Findings) -> None:
    """Refuse rows that give the same part of the same file different labels."""
    spans = defaultdict(list)
    for u in utterances:
        if u.label:
            spans[u.path, u.channel, u.start or 0, u.end].append(u)
    for rows in spans.values():
        if len(labels := sorted({u.label for u in rows})) > 1:
            detail = f"{rows[0].file} ({_where(rows)}): {', '.join(map(repr, labels))}"
            findings.fault(_SEVERAL_LABELS, rows[0].row, detail)


def placeholder_notes(utterances: Sequence[Utterance]) -> Iterator[str]:
    """Name the classes that are spelt as other programs spell a missing value."""
    for label in sorted({u.label for u in utterances if u.label.casefold() in _PLACEHOLDERS}):
        yield (
            f"{label!r} ({_where([u for u in utterances if u.label == label])}) is taken as a "
            "class. If it stands for a missing label, fill in the labels or remove the rows."
        )


def learning_problem(labelled: Sequence[Utterance], task: Task) -> str | None:
    """Say why no model can be trained and scored on these labels, if so."""
    train = [u for u in labelled if u.split == "train"]
    labels = {u.label for u in train}
    if not train:
        return "No usable row is in the train split. Mark some as train, or use --split-column ''."
    if task == "regression":
        return None if len(labels) > 1 else f"Every training label is {min(labels)}. Add others."
    if len(labels) > MAX_CLASSES:
        return (
            f"There are {len(labels)} distinct labels, and classification takes {MAX_CLASSES} at "
            "most. For numbers, use --task regression. Otherwise check --label-column."
        )
    problems = [] if len(labels) > 1 else ["Classification needs at least 2 classes in training."]
    unseen = defaultdict(list)
    for utterance in labelled:
        if utterance.label not in labels:
            unseen[utterance.label, utterance.split].append(utterance)
    for (label, split), rows in sorted(unseen.items()):
        problems.append(f"The class {label!r} is in {split} ({_where(rows)}) but not in train.")
    if unseen:
        problems.append(
            "Add training rows for it. For an unknown test label, leave the cell empty."
        )
    return "\n".join([*problems, show_speakers_per_class(train)]) if problems else None


def regression_hint(labelled: Sequence[Utterance], task: Task) -> str:
    labels = {u.label for u in labelled}
    numeric = task == "classification" and len(read_numbers(labels)) == len(labels) > 2
    return "\nThe labels are numbers. To predict a value, use --task regression." if numeric else ""


def _gist(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return re.sub(r"(?<=\w)\.$|(?<=\d)[.,]0+$", "", " ".join(words))


def _where(utterances: Sequence[Utterance]) -> str:
    rows = [u.row for u in utterances]
    if not all(rows):
        return f"as in {utterances[0].file}"
    return f"{'rows' if rows[1:] else 'row'} {row_ranges(rows)}"
