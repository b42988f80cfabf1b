"""What a run decides about: utterances or speakers, and for two classes by which threshold."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.findings import itemise
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.detection import Detector, certain_positive, choose_threshold
from boaw_mlops.learning.tasks import Classification, Regression, Task
from boaw_mlops.learning.units import Units
from boaw_mlops.training.results import Predictions

_MOST_SPEAKERS = 2 / 3


def task_for(training: Corpus, settings: Settings) -> Task:
    per_speaker = settings.per_speaker
    labels = (
        training.take(Units.of(training.speakers).leaders) if per_speaker else training
    ).labels
    if settings.task == "regression":
        return Regression.of(labels, rounded=settings.round, per_speaker=per_speaker)
    return Classification.of(labels, per_speaker=per_speaker)


def positive_class(task: Task, settings: Settings) -> str | None:
    """Give the class to detect, or None if the highest posterior is to decide."""
    asked = settings.positive is not None or settings.sensitivity is not None
    if not isinstance(task, Classification):
        return None
    names = ", ".join(map(repr, task.classes))
    if asked and len(task.classes) != 2:
        raise InputError(
            f"--positive and --sensitivity need two classes, but there are {len(task.classes)}: "
            f"{names}. Merge some with --map-labels."
        )
    if settings.positive is None:
        if not (asked or (task.per_speaker and len(task.classes) == 2)):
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


def with_threshold(held_out: Predictions, settings: Settings) -> Predictions:
    """Give the task its detector, if it is to have one."""
    task = held_out.task
    if not (isinstance(task, Classification) and (positive := positive_class(task, settings))):
        return held_out
    column = task.classes.index(positive)
    present, evidence = held_out.targets == column, held_out.of_labelled()[:, column]
    threshold = choose_threshold(present, evidence, settings.sensitivity)
    detector = Detector(positive=positive, threshold=threshold)
    return replace(held_out, task=task.model_copy(update={"detector": detector}))


def check_decisions(corpus: Corpus, settings: Settings) -> Iterator[str]:
    """Refuse decisions that the labels do not allow, and give warnings."""
    training = corpus.only("train", "dev")
    if settings.per_speaker:
        require_one_label_each(corpus)
    task = task_for(training, settings)
    if (positive := positive_class(task, settings)) and settings.positive is None:
        yield f"{positive!r} is taken as the class to detect. To change that, use --positive."
    single, speakers = _with_one_label(training)
    if not settings.per_speaker and single and single == speakers:
        yield (
            "Every training speaker has a single label, as patients do, but the scores count "
            "utterances. For one decision about each speaker, use --per-speaker."
        )
    elif not settings.per_speaker and single > _MOST_SPEAKERS * speakers:
        yield (
            f"{single} of the {speakers} training speakers have a single label. A model can then "
            "learn what sets those people apart, such as their sex or microphone, in place of the "
            "label, and the scores rest on speakers rather than on utterances. Record several "
            "labels from each or, if the label belongs to the person, correct the others and use "
            "--per-speaker."
        )


def require_one_label_each(corpus: Corpus) -> None:
    if unknown := [u.place for u in corpus.utterances if not u.speaker]:
        raise InputError(
            itemise("One decision for each speaker, but these have no speaker", unknown)
        )
    known = _labels_of(corpus)
    # A run would pool these with their speaker's other rows, and `evaluate` would leave them out.
    if gaps := [u.place for u in corpus.utterances if not u.label and u.speaker in known]:
        raise InputError(
            f"{itemise('One decision for each speaker, but only these rows lack the label', gaps)}"
            "\nGive the label in all of a speaker's rows, or in none."
        )
    if torn := {name: labels for name, labels in known.items() if len(labels) > 1}:
        cases = (
            f"{name!r}: "
            + ", ".join(f"{label!r} in {place}" for label, place in [*labels.items()][:3])
            for name, labels in sorted(torn.items())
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
