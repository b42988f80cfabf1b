"""What a job will do with a corpus. It is worked out once, before any feature is extracted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.findings import about_target, itemise, merged_notes
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import Decision
from boaw_mlops.learning.detection import certain_positive
from boaw_mlops.learning.intervals import MIN_SPEAKERS
from boaw_mlops.learning.scaling import single_label_share
from boaw_mlops.learning.tasks import Classification, Regression
from boaw_mlops.training.folding import (
    OuterFold,
    labelled_folds,
    outer_folds,
    search_folds,
    workable_outer_folds,
)
from boaw_mlops.training.variants import Variants, condition_sample
from boaw_mlops.waveform.degradations import Copy

_MOST_SPEAKERS = 2 / 3
_FEW_DECISIONS = 50
"""An accuracy of 80% on so many is still uncertain by 11 points either way."""


@dataclass(frozen=True)
class Plan:
    corpus: Corpus
    settings: Settings
    """Adjusted to the size of the corpus."""
    folds: Sequence[Fold]
    """They index `training`."""
    outer_folds: Sequence[OuterFold]
    copies: Sequence[Copy] = ()

    @classmethod
    def of(cls, corpus: Corpus, settings: Settings) -> Self:
        """Refuse settings that the corpus does not allow, and add advice to its warnings."""
        training = corpus.only("train", "dev")
        settings = settings.for_tasks().sized_for(training)
        folds, n_outer = search_folds(training, settings), settings.outer_folds
        targets, notes = settings.by_target(), {}
        for target, own in targets.items():
            with naming(target):
                notes[target] = _checked_target(corpus.for_target(target), own)
        _check_detection(training, settings)
        # Labels of patients, and those from `boaw label`, are too few to spare a test split.
        if (settings.per_speaker or corpus.picked) and not any(corpus.only("test").labels):
            n_outer = n_outer or workable_outer_folds(corpus, settings)
        # One decision for each speaker is of use only if it suits all targets.
        by_speaker = [list(_speaker_advice(training.for_target(t), settings)) for t in targets]
        advice = merged_notes(notes) + (by_speaker[0] if all(by_speaker) else [])
        if not (outer := outer_folds(corpus, settings, n_outer)):
            advice += _nesting_advice(corpus, settings)
        for target, each in product(targets, [folds, *(fold.inner for fold in outer)]):
            with naming(target):
                labelled_folds(training.for_target(target), each)
        corpus = replace(corpus, warnings=(*corpus.warnings, *advice))
        return cls(corpus, settings, folds, outer)

    @property
    def training(self) -> Corpus:
        return self.corpus.only("train", "dev")

    @property
    def test(self) -> Corpus:
        return self.corpus.only("test")

    def training_variants(self) -> Variants:
        """Without test labels, the conditions are simulated on held-out training utterances."""
        variants = Variants.of(self.training, self.copies, self.settings.copy_minutes)
        if any(self.test.labels):
            return variants
        held_out = np.concatenate([fold.held_out for fold in self.folds])
        return variants.with_conditions(condition_sample(self.training, held_out, self.settings))


def decision_for(training: Corpus, settings: Settings) -> Decision:
    if settings.per_speaker:  # Each speaker's label counts once in the labels' mean.
        training = training.take(Units.of(training.speakers).first_rows)
    if settings.task == "classification":
        return Decision(task=Classification.of(training.labels), per_speaker=settings.per_speaker)
    task = Regression.of(training.labels)
    values = task.targets(training.labels)
    whole = settings.round and bool(np.all(values == np.round(values)))
    scale = (int(values.min()), int(values.max())) if whole else None
    return Decision(task=task, per_speaker=settings.per_speaker, scale=scale)


def positive_class(labels: Sequence[str], settings: Settings) -> str | None:
    """Give the class to detect, or None if the highest posterior is to decide."""
    asked = settings.positive is not None or settings.sensitivity is not None
    if settings.task == "regression":
        return None
    task = Classification.of(labels)
    if settings.data.target:  # Among several, it is for those targets that it fits.
        if len(task.classes) != 2 or not (asked or settings.per_speaker):
            return None
        positive = settings.positive or certain_positive(task.classes)
        return positive if positive in task.classes else None
    names = ", ".join(map(repr, task.classes))
    if asked and len(task.classes) != 2:
        raise InputError(
            f"--positive and --sensitivity need two classes, but there are {len(task.classes)}: "
            f"{names}. Merge some with --map-labels."
        )
    if settings.positive is None:
        if not (asked or (settings.per_speaker and len(task.classes) == 2)):
            return None
        if (positive := certain_positive(task.classes)) is None:
            raise InputError(
                f"The names {names} do not say which class is to be detected, and so which recall "
                "is the sensitivity. Name it with --positive."
            )
        return positive
    if settings.positive not in task.classes:
        raise InputError(f"--positive {settings.positive!r} is none of the classes: {names}.")
    return settings.positive


@contextmanager
def naming(target: str) -> Iterator[None]:
    """Say in an error which of several targets it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(about_target(target, str(error))) from None


def _checked_target(corpus: Corpus, settings: Settings) -> list[str]:
    """Refuse settings that one target's labels do not allow, and give notes on the others."""
    training = corpus.only("train", "dev").labelled()
    if settings.per_speaker:
        require_one_label_each(corpus)
    if settings.speaker_scaling:
        _check_speaker_scaling(training, settings.min_speaker_utterances)
    if (positive := positive_class(training.labels, settings)) and settings.positive is None:
        return [f"{positive!r} is taken as the class to detect. To change that, use --positive."]
    return []


def _check_detection(training: Corpus, settings: Settings) -> None:
    if (settings.positive or settings.sensitivity) and not any(
        positive_class(training.for_target(target).labelled().labels, own)
        for target, own in settings.by_target().items()
    ):
        raise InputError(
            "--positive and --sensitivity fit none of the targets. They are for those with two "
            "classes, of which --positive names one."
        )


def _speaker_advice(training: Corpus, settings: Settings) -> Iterator[str]:
    if settings.per_speaker:
        return
    single, speakers = _with_one_label(training)
    if single and single == speakers:
        yield (
            "Every training speaker has a single label, as patients do, but the scores count "
            "utterances. For one decision about each speaker, use --per-speaker."
        )
    elif single > _MOST_SPEAKERS * speakers:
        yield (
            f"{single} of the {speakers} training speakers have a single label. A model can then "
            "learn what sets those people apart, such as their sex or microphone, in place of the "
            "label, and the scores rest on speakers rather than on utterances. Record several "
            "labels from each or, if the label belongs to the person, correct the others and use "
            "--per-speaker."
        )


def _nesting_advice(corpus: Corpus, settings: Settings) -> Iterator[str]:
    tested = len({u.speaker for u in corpus.only("test").utterances if u.label})
    few = tested < (_FEW_DECISIONS if settings.per_speaker else MIN_SPEAKERS)
    if not tested and (n_folds := workable_outer_folds(corpus, settings)):
        yield f"For an unbiased score without test labels, use --outer-folds {n_folds}."
    elif corpus.automatic_test and few and (n_folds := workable_outer_folds(corpus, settings)):
        yield (
            f"A score from {tested} test speakers is uncertain. To score all "
            f"{len(set(corpus.speakers))} speakers in turn, use --outer-folds {n_folds}."
        )


def _check_speaker_scaling(training: Corpus, min_utterances: int) -> None:
    if not all(training.speakers):
        raise InputError("--speaker-scaling needs the speaker of every training utterance.")
    if (share := single_label_share(training.speakers, training.labels)) > 0.5:
        raise InputError(
            f"{share:.0%} of the training utterances come from speakers with a single label. "
            "Scaling each speaker to zero mean would erase that label. Leave out --speaker-scaling."
        )
    if max(Counter(training.speakers).values()) < min_utterances:
        raise InputError(
            f"No training speaker has the {min_utterances} utterances that speaker scaling needs. "
            "Leave out --speaker-scaling, or lower min_speaker_utterances."
        )


def require_one_label_each(corpus: Corpus) -> None:
    if unknown := [u.place for u in corpus.utterances if not u.speaker]:
        raise InputError(
            itemise("One decision for each speaker, but these have no speaker", unknown)
        )
    known = _labels_of(corpus)
    # A job would count these with their speaker's other rows, and `evaluate` would not.
    if gaps := [u.place for u in corpus.utterances if not u.label and u.speaker in known]:
        raise InputError(
            f"{itemise('One decision for each speaker, but only these rows lack the label', gaps)}"
            "\nGive the label in all of a speaker's rows, or in none."
        )
    if divided := {name: labels for name, labels in known.items() if len(labels) > 1}:
        cases = (
            f"{name!r}: "
            + ", ".join(f"{label!r} in {place}" for label, place in [*labels.items()][:3])
            for name, labels in sorted(divided.items())
        )
        raise InputError(
            f"{itemise('One decision for each speaker, but these have several labels', cases)}\n"
            "If one ID names two people, such as a patient and a control, give each their own. If "
            "a person's label changes, leave out --per-speaker."
        )


def _with_one_label(training: Corpus) -> tuple[int, int]:
    """Count the speakers with one label, unless each has one utterance, and all speakers."""
    labels, sizes = _labels_of(training), Counter(training.speakers)
    single = [sizes[speaker] for speaker, own in labels.items() if len(own) == 1]
    return (len(single) if "" not in labels and sum(single) > len(single) else 0), len(labels)


def _labels_of(corpus: Corpus) -> dict[str, dict[str, str]]:
    """Give each speaker's labels, each with the first place that has it."""
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    for utterance in sorted(corpus.utterances, key=lambda u: u.row):
        if utterance.label:
            labels[utterance.speaker].setdefault(utterance.label, utterance.place)
    return labels
