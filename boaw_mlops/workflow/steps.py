"""What a job says of itself at its start: what it found, who is set aside, and its steps."""

from collections import Counter
from collections.abc import Iterator

from boaw_mlops.base.display import count_of
from boaw_mlops.base.forecast import Step
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.findings import listed
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.training.planning import Plan
from boaw_mlops.training.problem import ORIGINAL
from boaw_mlops.waveform.degradations import CONDITIONS

_MOST_CLASSES = 12

# Guesses, in seconds of one core. Only their proportions need to be about right.
_EXTRACTING, _EXTRACTING_OTHERWISE = {"pretrained": 2.6, "opensmile": 1.5}, 0.15
"""For a minute of audio, by the kind of front end."""
_SEARCHING, _SEARCHING_OTHERWISE = {"xvector": 1.0, "fisher": 0.1}, 0.03
"""For a minute of audio in one fold, by the stream's pooler."""
_LEAST_SEARCH, _REPORTING, _REGISTERING = 1.0, 2.5, 4.0
"""The first two are for each stream of each target. More cores do not help."""
_GATE_MINUTES = 3
_MOST_CORES = 8


def describe_plan(plan: Plan) -> Iterator[str]:
    corpus, training, test = plan.corpus, plan.training, plan.test
    yield f"Found {_clips(corpus)}, {_minutes(corpus):,.1f} minutes in all."
    for target, own in plan.settings.by_target().items():
        yield f"  {target or 'Labels'}: {_labels(corpus.for_target(target), own)}"
    yield f"  For training: {_clips(training)}"
    if test:
        # Those that were chosen here are named in a warning.
        names = "" if corpus.automatic_test else listed(set(test.speakers) - {""})
        lack = "" if any(test.labels) else ", without labels"
        yield f"  Set aside for the test: {_clips(test)}{names and f' ({names})'}{lack}"
    if plan.outer_folds:
        unit = "training speaker" if all(training.speakers) else "training clip"
        whom = f"each {'corpus' if plan.settings.leave_corpus_out else unit}"
        yield f"  Set aside in turn: {whom}, in {len(plan.outer_folds)} outer folds"
    elif not test:
        yield "  Set aside for the test: nobody"


def job_steps(plan: Plan, cores: int, *, trained: bool) -> dict[str, Step]:
    """Give the steps that are left, in order, under the keys by which the job begins them."""
    register = {"register": Step("checking and registering the model", "", _REGISTERING)}
    if trained:
        return register
    settings, cores = plan.settings, min(cores, _MOST_CORES)
    streams, n_targets = settings.streams.values(), len(settings.by_target())
    kinds = {stream.frontend.kind for stream in streams}  # Streams share an encoder's pass.
    extracting = sum(_EXTRACTING.get(kind, _EXTRACTING_OTHERWISE) for kind in kinds) / cores
    searching = sum(_SEARCHING.get(s.encoder, _SEARCHING_OTHERWISE) for s in streams) / cores
    variants = plan.training_variants()
    minutes, n_copies = _minutes(variants.corpus), int((variants.numbers > ORIGINAL).sum())

    def search_seconds(n_folds: int, share: float = 1) -> float:
        one = _LEAST_SEARCH * len(streams) + searching * share * minutes * n_folds
        return one * n_targets * (1 + settings.speaker_scaling)

    copies = f" and {n_copies:,} degraded copies" if n_copies else ""
    heard = f"from {count_of(len(plan.training), 'clip')}{copies}, {minutes:,.1f} minutes of audio"
    judge = "on the dev split" if len(plan.folds) == 1 else f"in {len(plan.folds)} folds"
    first_search = search_seconds(len(plan.folds)) + _GATE_MINUTES * extracting
    steps = {
        "extract": Step("extracting features", heard, minutes * extracting, "audio", counted=True),
        "search": Step("searching and training", judge, first_search, "search"),
    }
    if test := plan.test:
        repeats = len(CONDITIONS) * min(settings.robustness_clips / len(test), 1)
        title, word = ("testing", "on") if any(test.labels) else ("answering", "for")
        seconds = _minutes(test) * (1 + repeats * any(test.labels)) * extracting
        steps["test"] = Step(title, f"{word} {count_of(len(test), 'clip')}", seconds, "audio")
    for number, fold in enumerate(plan.outer_folds):
        seconds = search_seconds(len(fold.inner), 1 - 1 / len(plan.outer_folds))
        detail = f"({fold.name}) to score {_clips(fold.test)}"
        steps[f"outer fold {number}"] = Step("training again", detail, seconds, "search")
    seconds = _REPORTING * len(streams) * n_targets
    steps["report"] = Step("writing the report", "and logging to MLflow", seconds)
    return steps | register


def _minutes(corpus: Corpus) -> float:
    return sum(utterance.seconds for utterance in corpus.utterances) / 60


def _clips(corpus: Corpus) -> str:
    speakers = count_of(len(set(corpus.speakers)), "speaker") if all(corpus.speakers) else ""
    return count_of(len(corpus), "clip") + (speakers and f" of {speakers}")


def _labels(corpus: Corpus, settings: Settings) -> str:
    labels = list(filter(None, corpus.labels))
    if settings.task == "regression":
        return f"numbers from {min(map(float, labels)):g} to {max(map(float, labels)):g}"
    counts = Counter(labels)
    shown = [f"{name!r} ({count:,})" for name, count in counts.most_common(_MOST_CLASSES)]
    rest = len(counts) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")
