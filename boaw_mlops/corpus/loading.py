"""From a path to an audited corpus."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.audit.copies import check_speaker_splits, drop_copies
from boaw_mlops.corpus.audit.labels import (
    check_filled,
    check_one_label_each,
    check_spelling,
    learning_problem,
    normalise_labels,
    placeholder_notes,
    regression_hint,
)
from boaw_mlops.corpus.findings import Findings
from boaw_mlops.corpus.measuring import measure_all
from boaw_mlops.corpus.readers.sources import read_source
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.splits.confounds import find_confounds
from boaw_mlops.corpus.splits.folds import make_folds
from boaw_mlops.corpus.splits.holdout import FEWEST_OF_A_CLASS, FEWEST_UTTERANCES, hold_out_speakers
from boaw_mlops.corpus.utterances import Corpus, Task, Utterance
from boaw_mlops.errors import InputError

log = logging.getLogger(__name__)


def load_corpus(
    source: Path,
    settings: DataSettings,
    *,
    task: Task,
    seed: int,
    hold_out_test: bool,
    cache: Cache,
    workers: Workers,
) -> Corpus:
    """Read, measure and audit a corpus for training. One error lists every problem.

    In the result, no speaker is in two splits, and no train or dev row repeats the audio of another
    row. Train and dev rows are labelled, every class is in train, and `make_folds` succeeds.
    With `hold_out_test`, `seed` chooses the test speakers of a corpus that has no splits.
    """
    findings = Findings(settings.skip_bad)
    manifest = read_source(source, settings, findings, ("label", "speaker"))
    utterances = normalise_labels(manifest.utterances, task, findings)
    check_spelling(utterances, "speaker", findings)
    check_speaker_splits(utterances, findings)
    check_one_label_each(utterances, findings)
    utterances = _measure_or_skip(utterances, cache, workers, findings)
    if manifest.roles >= {"file", "label", "speaker"}:
        check_filled(utterances, findings)
        if hold_out_test and "split" not in manifest.roles:
            stratify = task == "classification"
            utterances = hold_out_speakers(utterances, findings, stratify=stratify, seed=seed)
        else:
            utterances = drop_copies(utterances, findings)
        _check_trainable(_corpus(source, utterances), task, seed, findings)
    corpus = _corpus(source, utterances, findings.conclude(source))
    notes = [*placeholder_notes(utterances), *_test_split_notes(corpus, task)]
    if hold_out_test and not corpus.only("test"):
        notes.append(
            "No row is in the test split, so there will be no test score, and the score that "
            "chose the settings is too good. A test split needs speakers of its own."
        )
    return replace(corpus, warnings=(*corpus.warnings, *notes, *find_confounds(corpus, task)))


def load_test_corpus(
    source: Path,
    settings: DataSettings,
    *,
    task: Task,
    cache: Cache,
    workers: Workers,
    select: Callable[[list[Utterance]], list[Utterance]] = list,
) -> Corpus:
    """Read and measure the labelled rows of a corpus on which to score a finished model.

    `select` chooses among them before any audio is read.
    """
    findings = Findings(settings.skip_bad)
    manifest = read_source(source, settings, findings, ("label",))
    labelled = normalise_labels([u for u in manifest.utterances if u.label], task, findings)
    check_one_label_each(labelled, findings)
    if unlabelled := len(manifest.utterances) - len(labelled):
        findings.warnings.append(f"{unlabelled} rows without a label were left out.")
    utterances = _measure_or_skip(select(labelled), cache, workers, findings)
    if not utterances:
        findings.problem("No usable row has a label, so there is nothing to score.")
    return _corpus(source, utterances, findings.conclude(source))


def list_audio(source: Path, settings: DataSettings) -> list[Utterance]:
    """List an audio file, a folder or any manifest in the user's order, without decoding."""
    findings = Findings(settings.skip_bad)
    utterances = read_source(source, settings, findings).utterances
    for warning in findings.conclude(source):
        log.warning(warning)
    return utterances


def measure(
    utterances: Sequence[Utterance], cache: Cache, workers: Workers, *, skip_bad: bool = False
) -> list[Utterance]:
    """Fill in digest, length and sample rate, in the given order. One error lists all bad audio."""
    findings = Findings(skip_bad)
    measured = _measure_or_skip(utterances, cache, workers, findings)
    for warning in findings.conclude("some of the audio"):
        log.warning(warning)
    return measured


def _measure_or_skip(
    utterances: Sequence[Utterance], cache: Cache, workers: Workers, findings: Findings
) -> list[Utterance]:
    """Unless they are skipped, bad rows stay, so that their absence raises no further problems."""
    measured = measure_all(utterances, cache, workers, findings)
    return [u for u in measured if u.digest or not findings.skip_bad]


def _corpus(source: Path, utterances: Iterable[Utterance], warnings: Iterable[str] = ()) -> Corpus:
    # Only test rows can share a digest, so no label moves a train or dev row.
    ordered = sorted(utterances, key=lambda u: (u.digest, u.speaker, u.label, u.file))
    return Corpus(source.expanduser().absolute(), tuple(ordered), tuple(warnings))


def _check_trainable(corpus: Corpus, task: Task, seed: int, findings: Findings) -> None:
    labelled = corpus.take(i for i, u in enumerate(corpus.utterances) if u.label and u.speaker)
    problem = learning_problem(labelled.utterances, task)
    if problem is None:
        try:
            make_folds(labelled, stratify=task == "classification", seed=seed)
        except InputError as error:
            problem = str(error)
    if problem:
        hint = "" if "--task" in problem else regression_hint(labelled.utterances, task)
        findings.problem(problem + hint)


def _test_split_notes(corpus: Corpus, task: Task) -> Iterable[str]:
    labels = corpus.only("test").labels
    if unlabelled := labels.count(""):
        yield f"{unlabelled} test rows have no label. They get predictions and no score."
    tested = Counter(filter(None, labels))
    if not tested:
        return
    if tested.total() < FEWEST_UTTERANCES:
        yield (
            f"The test split is tiny: it has only {tested.total()} of the {FEWEST_UTTERANCES} "
            "labelled utterances that a score needs at the least. Mark more speakers as test."
        )
    if task == "regression":
        if len(tested) == 1:
            yield f"Every test label is {min(tested)}, so the test correlation means nothing."
        return
    if untested := sorted(set(corpus.only("train").labels) - tested.keys()):
        yield f"The test split lacks {', '.join(map(repr, untested))}, which its score cannot show."
    if thin := sorted(name for name, count in tested.items() if count < FEWEST_OF_A_CLASS):
        yield (
            f"The test split has a single utterance of {', '.join(map(repr, thin))}. "
            f"One answer there moves its UAR by {100 / len(tested):.0f} points."
        )
