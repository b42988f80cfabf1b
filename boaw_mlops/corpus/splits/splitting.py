"""The split: which rows train and which test, and whether a model and its score can rest on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from boaw_mlops.corpus.audit.duplicates import MatchedRows
from boaw_mlops.corpus.audit.labels import unshared_labels
from boaw_mlops.corpus.findings import Findings, listed, merged_notes, where
from boaw_mlops.corpus.speakers import files_stand_for_speakers
from boaw_mlops.corpus.splits.confounds import find_confounds
from boaw_mlops.corpus.splits.folds import make_folds, show_groups_per_class
from boaw_mlops.corpus.splits.groups import in_undivided_groups
from boaw_mlops.corpus.splits.holdout import FEWEST_OF_A_CLASS, FEWEST_UTTERANCES, hold_out_groups
from boaw_mlops.corpus.splits.picked import with_picks
from boaw_mlops.corpus.text import NO_VALUE, read_numbers
from boaw_mlops.corpus.utterances import Corpus, Manifest, Split, Task, Utterance
from boaw_mlops.errors import InputError

MAX_CLASSES = 100
_LOPSIDED = 5
"""How many times the smallest class of a scored split its largest may be."""
_FILES_AS_SPEAKERS = (
    "Each file has a speaker of its own, so nothing shows that the scores are for new people. "
    "If anyone speaks in several files, they can be far too good: name the real speakers."
)
_SEEDS = 20
_NONE_FOR_ALL = (
    "There is no split column, and no test split was found that leaves 2 training speakers for "
    "each class of each target."
)
_NO_TEST = (
    "No row is in the test split, so there will be no test score, and the score that "
    "chose the settings is too good. A test split needs speakers of its own."
)


def split(
    manifest: Manifest,
    rows: Sequence[Utterance],
    findings: Findings,
    tasks: Mapping[str, Task],
    seed: int,
    hold_out_test: bool,
    *,
    independent: bool,
) -> Corpus:
    """Give the corpus with its warnings, or raise one error with all problems found so far."""
    hold_out_test &= not manifest.picked
    stratify = list(tasks.values()) == ["classification"]
    unsplit = manifest.unsplit if hold_out_test else frozenset()
    rows, links = in_undivided_groups(
        rows, manifest.unsplit, tasks, stratify=stratify, independent=independent
    )
    if manifest.picked:
        rows, picks = with_picks(rows, stratify=stratify)
        links += picks
    matched = MatchedRows.of(rows)
    choose = partial(_test_groups, matched, unsplit, stratify)
    test_groups, notes = choose(seed) if len(tasks) == 1 else _for_all(choose, rows, tasks, seed)
    rows, left_out = matched.distinct(test_groups)
    automatic = bool(test_groups) and manifest.unsplit >= {u.corpus for u in rows}
    corpus = replace(Corpus.of(manifest.source, rows), automatic_test=automatic)
    views = {target: corpus.for_target(target) for target in tasks}
    for target, view in views.items():
        with findings.about(target, tasks) as own:
            _check_trainable(view, tasks[target], seed, own, links, failed=findings.failed)
    warnings = [*findings.conclude(manifest.subject), *links, *notes, *left_out, *_dev_notes(rows)]
    if files_stand_for_speakers((str(u.path), u.speaker) for u in rows):
        warnings.append(_FILES_AS_SPEAKERS)
    warnings += merged_notes({t: _label_notes(view, tasks[t]) for t, view in views.items()})
    if hold_out_test and not corpus.only("test"):
        warnings.append(_NO_TEST)
    confounds = {t: find_confounds(view, tasks[t], tasks) for t, view in views.items()}
    return replace(corpus, warnings=(*warnings, *merged_notes(confounds)))


def _for_all(
    choose: Callable[[int], tuple[set[str], list[str]]],
    rows: Sequence[Utterance],
    tasks: Mapping[str, Task],
    seed: int,
) -> tuple[set[str], list[str]]:
    """Try the seeds from `seed` up, for a test split that serves every class of every target."""
    groups = defaultdict(set)
    for u in rows:
        for target, label in u.labels.items():
            if label:
                groups[target, label if tasks[target] == "classification" else ""].add(u.group)
    tried = []
    for attempt in range(_SEEDS):
        chosen, notes = choose(seed + attempt)
        if not chosen:
            return chosen, notes
        if all(len(own - chosen) >= min(len(own), 2) for own in groups.values()):
            tried.append((sum(not own & chosen for own in groups.values()), attempt, chosen, notes))
            if not tried[-1][0]:
                break
    return min(tried)[2:] if tried else (set(), [_NONE_FOR_ALL])


def _test_groups(
    matched: MatchedRows, corpora: frozenset[str], stratify: bool, seed: int
) -> tuple[set[str], list[str]]:
    """Choose within each corpus, or among all if they share groups or one is too small.

    A group with rows in a corpus that has splits is in one of those already.
    """
    choose = partial(hold_out_groups, stratify=stratify, seed=seed)
    placed = {u.group for u in matched.utterances if u.corpus not in corpora}
    free = defaultdict(set)
    for u in matched.utterances:
        if u.group not in placed:
            free[u.corpus].add(u.group)
    each = {name: choose(matched.within(free[name])) for name in sorted(free)}
    every = set().union(*free.values())
    shared = len(every) < sum(map(len, free.values()))
    if len(each) > 1 and (shared or not all(chosen for chosen, _ in each.values())):
        each = {"": choose(matched.within(every))}
    notes = [f"{name}: {note}" if name else note for name, (_, note) in each.items()]
    return {group for chosen, _ in each.values() for group in chosen}, notes


def _check_trainable(
    corpus: Corpus,
    task: Task,
    seed: int,
    findings: Findings,
    causes: Sequence[str],
    *,
    failed: bool,
) -> None:
    """`causes` are warnings that may explain why too little is left."""
    labelled = corpus.labelled()
    if failed and not labelled.only("train"):
        return  # The rows are lacking for reasons that have been given.
    stratify, labels = task == "classification", set(labelled.labels)
    if corpus.only("train") and not labelled.only("train"):
        problem: str | None = "No training row has a label. Fill some in."
    elif not (problem := _learning_problem(labelled.utterances, task)):
        try:
            make_folds(labelled, stratify=stratify, seed=seed)
            return
        except InputError as error:
            problem = str(error)
    assert problem
    if stratify and "--task" not in problem and len(read_numbers(labels)) == len(labels) > 2:
        problem += "\nThe labels are numbers. To predict a value, use --task regression."
    findings.problem("\n".join([problem, *causes]))


def _learning_problem(labelled: Sequence[Utterance], task: Task) -> str | None:
    """Say why no model can be trained and scored on these labels, if so."""
    train = [u for u in labelled if u.split == "train"]
    labels = {u.label for u in train}
    if not train:
        return "No usable row is in the train split. Mark some as train, or use --split-column ''."
    dev = {u.label for u in labelled if u.split == "dev"}
    if len(dev) == 1 and (task == "regression" or dev <= labels):
        return f"Every dev label is {min(dev)!r}, so no settings can be chosen. Add other dev rows."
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
        problems.append(f"The class {label!r} is in {split} ({where(rows)}) but not in train.")
    if unseen:
        problems.append(
            "Add training rows for it. For an unknown test label, leave the cell empty."
        )
    return "\n".join([*problems, show_groups_per_class(train)]) if problems else None


def _label_notes(corpus: Corpus, task: Task) -> Iterator[str]:
    training = corpus.only("train", "dev")
    if unlabelled := training.labels.count(""):
        yield f"{unlabelled} of the {len(training)} training rows have no label."
    if task == "classification":
        yield from unshared_labels(corpus.utterances)
    yield from _placeholder_notes(corpus.utterances)
    for part in ("dev", "test"):
        yield from _scored_split_notes(corpus, part, task)


def _dev_notes(utterances: Sequence[Utterance]) -> Iterator[str]:
    with_dev = {u.corpus for u in utterances if u.split == "dev"}
    if with_dev and (others := {u.corpus for u in utterances if u.split == "train"} - with_dev):
        yield (
            f"Settings are chosen on the dev split of {listed(with_dev)} alone, since "
            f"{listed(others)} came without one. --split-column '' splits all corpora anew."
        )


def _placeholder_notes(utterances: Sequence[Utterance]) -> Iterator[str]:
    """Name the classes that are spelt as a missing value, but for their case."""
    alike = {word.casefold() for word in NO_VALUE}
    for label in sorted({u.label for u in utterances if u.label.casefold() in alike} - NO_VALUE):
        yield (
            f"{label!r} ({where([u for u in utterances if u.label == label])}) is taken as a "
            "class. If it stands for a missing label, fill in the labels or remove the rows."
        )


def _scored_split_notes(corpus: Corpus, split: Split, task: Task) -> Iterable[str]:
    labels = corpus.only(split).labels
    if split == "test" and (unlabelled := labels.count("")):
        yield f"{unlabelled} test rows have no label. They get predictions and no score."
    tested = Counter(filter(None, labels))
    if not tested:
        return
    if tested.total() < FEWEST_UTTERANCES:
        yield (
            f"The {split} split is tiny: it has only {tested.total()} of the {FEWEST_UTTERANCES} "
            f"labelled utterances that a score needs at the least. Mark more speakers as {split}."
        )
    if task == "regression":
        if len(tested) == 1:
            yield f"Every {split} label is {min(tested)}, so that correlation means nothing."
        return
    if untested := sorted(set(corpus.only("train").labelled().labels) - tested.keys()):
        names = ", ".join(map(repr, untested))
        yield f"The {split} split lacks {names}, which its score cannot show."
    if thin := sorted(name for name, count in tested.items() if count < FEWEST_OF_A_CLASS):
        yield (
            f"The {split} split has a single utterance of {', '.join(map(repr, thin))}. "
            f"One answer there moves its UAR by {100 / len(tested):.0f} points."
        )
    spoken = {(u.label, u.voice) for u in corpus.only(split).utterances if u.label}
    speakers = Counter(label for label, _ in spoken)
    uneven = max(tested.values()) > _LOPSIDED * min(tested.values())
    if not thin and (uneven or min(speakers.values()) == 1 < max(speakers.values())):
        sizes = (f"{name!r} {n} ({speakers[name]})" for name, n in tested.most_common())
        remedy = (
            "Score all with --outer-folds" if corpus.automatic_test else f"Add {split} speakers"
        )
        yield (
            f"The {split} split is lopsided. Its utterances (and speakers) are: {', '.join(sizes)}"
            f". Each class counts equally in UAR, so a few clips or one voice sway it. {remedy}."
        )
