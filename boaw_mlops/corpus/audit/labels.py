"""Checks that labels and speakers mean what they seem to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from boaw_mlops.corpus.findings import Fault, Findings, itemise, listed, where
from boaw_mlops.corpus.text import normal_form, number_text, read_numbers
from boaw_mlops.corpus.utterances import Manifest, Split, Task, Utterance

_NOT_A_NUMBER = Fault(
    "Labels that are not plain numbers",
    "Write numbers such as 1234.5, with no unit or thousands separator. "
    "If the labels are classes, use --task classification.",
)
_NO_LABEL = Fault(
    "Rows without a label",
    "Only rows of the test split may lack one. Fill it in, or drop them with --map-labels '?='. "
    "NA, NaN, NULL and the like are no label, unless you pass --map-labels NA=NA and so on.",
)
_NO_SPEAKER = Fault(
    "Rows without a speaker",
    "Such a voice could be on both sides of a fold. Fill in the speaker, or give a dev split, with "
    "which no speakers are needed.",
    skippable=True,
)
_SHARED_SPEAKER = Fault(
    "Speakers in more than one split",
    "A score on voices that the model has heard is too good. Put each speaker in one split, "
    "or pass --split-column '' to have the test speakers chosen for you.",
)
_SEVERAL_LABELS = Fault(
    "The same audio with different labels",
    "If the rows are segments, give their times as `start` and `end`, or name those columns with "
    "--start-column and --end-column. If they are the sides of a call, use --channel-column. "
    "If they are several raters' votes, pass --votes.",
)


def check_labels(
    rows: Sequence[Utterance], tasks: Mapping[str, Task], findings: Findings, *, votes: bool
) -> list[Utterance]:
    """Normalise numbers, and check how classes are spelt. Only `votes` may differ for a segment."""
    labels = {}
    for target, task in tasks.items():
        own = [u.for_target(target) for u in rows]
        with findings.about(target, tasks) as found:
            if task == "classification":
                check_spelling(own, "label", found)
            else:
                own = _normalise_numbers(own, found)
            if not votes:
                _check_one_label_each(own, found)
        labels[target] = [u.label for u in own]
    return [u.with_labels({name: labels[name][i] for name in tasks}) for i, u in enumerate(rows)]


def join_partly_labelled(rows: Sequence[Utterance]) -> list[Utterance]:
    """Make one row of those that give the same audio labels for different targets."""
    by_audio = defaultdict(list)
    for u in rows:
        by_audio[u.span, u.who, u.split].append(u)
    replaced: dict[int, list[Utterance]] = {}
    for first, *others in by_audio.values():
        if any(u.labels != first.labels for u in others):
            labels = {t: max(u.labels[t] for u in (first, *others)) for t in first.labels}
            replaced |= {id(u): [] for u in others} | {id(first): [first.with_labels(labels)]}
    return [kept for u in rows for kept in replaced.get(id(u), [u])]


def _normalise_numbers(utterances: Sequence[Utterance], findings: Findings) -> list[Utterance]:
    # How training labels are read must not depend on test labels.
    training = read_numbers(u.label for u in utterances if u.split != "test")
    everything = read_numbers(u.label for u in utterances)
    normalised = []
    for u in utterances:
        value = (everything if u.split == "test" else training).get(u.label)
        if value is None and u.label:
            findings.fault(_NOT_A_NUMBER, u.row, f"{u.place}: {u.label!r}")
        text = u.label if value is None else number_text(value)
        normalised.append(replace(u, label=text))
    return normalised


def check_spelling(utterances: Sequence[Utterance], role: str, findings: Findings) -> None:
    """Refuse `Anger` beside `anger`, or `1.0` beside `1`, as labels or as speakers."""
    fault = Fault(
        f"{role.capitalize()}s that differ only in spelling",
        f"Write each {role} in one way. If they really differ, give them distinct names."
        + " --map-labels FROM=TO renames them." * (role == "label"),
    )
    forms: dict[str, dict[str, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
    for utterance in utterances:
        text = getattr(utterance, role)
        forms[normal_form(text)][text].append(utterance)
    for spellings in forms.values():
        if len(spellings) > 1:
            detail = " and ".join(f"{text!r} ({where(us)})" for text, us in spellings.items())
            findings.fault(fault, 0, detail)


def check_speaker_splits(utterances: Sequence[Utterance], findings: Findings) -> None:
    rows: dict[str, dict[Split, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
    for utterance in utterances:
        rows[utterance.speaker][utterance.split].append(utterance)
    for speaker, splits in rows.items():
        if speaker and len(splits) > 1:
            places = [f"{split} ({where(own)})" for split, own in splits.items()]
            findings.fault(_SHARED_SPEAKER, 0, f"{speaker!r} is in {' and '.join(places)}")


def check_filled(utterances: Sequence[Utterance], findings: Findings) -> None:
    for utterance in utterances:
        if not utterance.label and utterance.split != "test":
            findings.fault(_NO_LABEL, utterance.row, utterance.place)


def with_speakers(
    rows: Sequence[Utterance], manifest: Manifest, findings: Findings
) -> list[Utterance]:
    """Report and drop rows that lack a speaker, where folds or a test split would need one."""
    lacking = {id(u): u for u in manifest.needing_speakers(rows) if not u.speaker}
    for utterance in lacking.values():
        findings.fault(_NO_SPEAKER, utterance.row, utterance.place)
    kept = [u for u in rows if id(u) not in lacking]
    if unknown := Counter(u.split for u in kept if not (u.speaker or u.picked)):
        counts = ", ".join(f"{n} in {split}" for split, n in unknown.items())
        findings.warnings.append(
            f"The speakers of some rows are unknown ({counts}), so the splits are taken on trust. "
            "If a voice is in two of them, the scores are too good."
        )
    return kept


def _check_one_label_each(utterances: Sequence[Utterance], findings: Findings) -> None:
    """Refuse rows that give the same part of the same file different labels."""
    spans = defaultdict(list)
    for u in utterances:
        if u.label:
            spans[u.span].append(u)
    for rows in spans.values():
        if len(labels := sorted({u.label for u in rows})) > 1:
            detail = f"{rows[0].file} ({where(rows)}): {', '.join(map(repr, labels))}"
            findings.fault(_SEVERAL_LABELS, rows[0].row, detail)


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
