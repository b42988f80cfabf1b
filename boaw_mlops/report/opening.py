"""The first screen: the score to quote, and the answers to a reader's four questions."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from boaw_mlops.base.display import DETECTION, count_of
from boaw_mlops.corpus.utterances import THIS_COLLECTION
from boaw_mlops.learning.intervals import MIN_SPEAKERS
from boaw_mlops.learning.tasks import declined
from boaw_mlops.report.methods import folded_by
from boaw_mlops.report.scoring import MEASURES, ScoredSet, Scoring, describe
from boaw_mlops.report.suspects import suspect_rows
from boaw_mlops.training.folding import workable_outer_folds
from boaw_mlops.training.results import Results
from boaw_mlops.waveform.degradations import CONDITIONS

_NOTABLE_LOSS = 0.02
"""In UAR or Spearman's correlation."""


@dataclass(frozen=True)
class Answer:
    text: str
    see: str = ""
    """The title of the section that has the details."""
    command: str = ""
    target: str = ""
    """Empty if it holds for all targets."""


@dataclass(frozen=True)
class Headline:
    target: str
    score: str
    pearson: str
    source: str


@dataclass(frozen=True)
class Opening:
    headlines: list[Headline]
    answers: dict[str, list[Answer]]
    """By question."""


def opening(by_target: Mapping[str, Results], name: str) -> Opening:
    """What all targets have in common is said once."""
    quoted = {target: Scoring.least_biased(own).sets[-1] for target, own in by_target.items()}
    questions = {
        "How good is the model?": _quality,
        "How sure is that?": _certainty,
        "Where does it fail?": _failures,
        "What should I do next?": _next_steps,
    }
    answers = {}
    for question, answer in questions.items():
        each = {target: list(answer(by_target[target], own)) for target, own in quoted.items()}
        shared = [a for a in next(iter(each.values())) if all(a in own for own in each.values())]
        answers[question] = shared + [
            replace(a, target=target)
            for target, own in each.items()
            for a in own
            if a not in shared
        ]
    model = shlex.quote(f"models:/{name}/VERSION")
    text = "Score it on labelled recordings from where it will be used:"
    answers[question].append(Answer(text, command=f"boaw evaluate {model} DATA"))
    headlines = [
        _headline(target, scored)
        for target, own in by_target.items()
        for scored in Scoring.least_biased(own).sets[0 if own.settings.leave_corpus_out else -1 :]
    ]
    return Opening(headlines, answers)


def _headline(target: str, scored: ScoredSet) -> Headline:
    score, pearson = scored.score(scored.finished), scored.pearson(scored.finished)
    beside = "" if pearson is None else describe("pearson", pearson)
    source = f"{scored.title} score{', not one to quote' * (scored.key == 'cv')}"
    return Headline(target, describe(scored.task.metric, score), beside, source)


def _quality(results: Results, scored: ScoredSet) -> Iterator[Answer]:
    card, task = scored.scorecard, results.task
    if task.kind == "classification":
        yield Answer(
            "UAR is the share of right answers in each class, averaged over the classes. Guessing "
            f"would score {task.chance:.1%}."
        )
    else:
        yield Answer(
            f"Answers are off by {card.measures['mae']:.3g} on average, on labels from "
            f"{scored.targets.min():g} to {scored.targets.max():g}. Guessing would score 0."
        )
    if found := [describe(key, card.detection[key]) for key in DETECTION if key in card.detection]:
        yield Answer(f"Detecting “{card.positive}”: {', '.join(found)}.", "Detection")
    if (raters := results.agreement) and raters.alpha not in (None, 1):
        yield Answer(
            "Against the other raters, one rater scores "
            f"{describe(task.metric, raters.rater, raters.rater_pearson)}, and the model "
            f"{describe(task.metric, raters.model, raters.model_pearson)}.",
            "Raters",
        )
    if results.nested and scored.key == "test":
        nested = Scoring.least_biased(results).cv
        text = f"{nested.title} score: {nested.describe(nested.finished)}."
        if results.settings.leave_corpus_out:
            text = "Quote the left-out score. The test score is of corpora that the model knows."
        yield Answer(text, "Scores")


def _certainty(results: Results, scored: ScoredSet) -> Iterator[Answer]:
    measure, known = MEASURES[scored.task.metric], all(scored.speakers)
    speakers = len(set(scored.speakers))
    rows = count_of(sum(bool(u.label) for u in scored.utterances), "utterance")
    rows += f" of {count_of(speakers, 'speaker')}" * known
    rows += ", with one decision for each speaker" * scored.decision.per_speaker
    if scored.key == "cv":
        yield Answer(
            f"No score here is unbiased, for lack of labelled test utterances. {scored.title} "
            f"chose the settings, so it is optimistic. It rests on {rows}."
        )
    else:
        apart = "They took no part in training or in any choice."
        if scored.key == "nested":
            apart = "Each was left out of the search and the training that predicted it."
        yield Answer(f"It rests on {rows}. {apart}")
    if results.same_voices:
        yield Answer(THIS_COLLECTION)
    elif folded_by(results) == "file":
        yield Answer("Each file counted as a speaker, so training may have heard the same people.")
    estimate = scored.estimate(scored.finished)
    low, high = (estimate[f"{scored.key}_{end}"] for end in ("low", "high"))
    if low is not None:
        doubt = " That does not rule out guessing." * (low <= scored.task.chance)
        yield Answer(f"The 95% interval is {measure.show(low)} to {measure.show(high)}.{doubt}")
    elif known:
        yield Answer(f"That is too few for an interval, which needs {MIN_SPEAKERS} speakers.")
    else:
        yield Answer("There is no interval, since some speakers are unknown.")


def _failures(results: Results, scored: ScoredSet) -> Iterator[Answer]:
    metric = scored.task.metric
    yield _weakest_class(scored) if scored.scorecard.confusion else _weakest_labels(scored)
    for column, gap in scored.gaps.items():
        higher, lower = (scored.groups[column][value] for value in (gap.higher, gap.lower))
        yield Answer(
            f"By {column}, “{gap.lower}” gets {describe(metric, lower.score, lower.pearson)}, but "
            f"“{gap.higher}” {describe(metric, higher.score, higher.pearson)}.",
            "Groups",
        )
    conditions = {
        name: (each.score(each.finished) or 0, each.pearson(each.finished))
        for name, each in results.robustness.items()
    }
    worst = min(conditions, key=lambda name: conditions[name][0], default="")
    if worst and conditions["clean"][0] - conditions[worst][0] >= _NOTABLE_LOSS:
        clips = count_of(len(results.robustness["clean"].utterances), "clip")
        yield Answer(
            f"The hardest simulated condition is {CONDITIONS[worst]}: {clips} fall from "
            f"{describe(metric, *conditions['clean'])} to {describe(metric, *conditions[worst])}.",
            "Robustness",
        )
    if scored.n_declined:
        counted_as = MEASURES[metric].declined_as
        yield Answer(
            f"It declined {count_of(scored.n_declined, 'answer')}, counted as {counted_as}."
        )


def _weakest_class(scored: ScoredSet) -> Answer:
    card = scored.scorecard
    assert card.confusion
    recall, name = min((r, name) for name, r in card.recall.items() if r is not None)
    if recall == 1:
        return Answer("No answer was wrong.", "Errors")
    classes = card.confusion.classes
    row = classes.index(name)
    counts = np.array(card.confusion.counts[row])
    size = counts.sum() + card.confusion.declined[row]
    text = f"The weakest class is “{name}”, with {counts[row]:,} of {size:,} right"
    counts[row] = 0
    if counts.any() and len(classes) > 2:
        text += f", and {counts.max():,} taken for “{classes[counts.argmax()]}”"
    return Answer(f"{text}.", "Errors")


def _weakest_labels(scored: ScoredSet) -> Answer:
    """Find the third of the labels' range in which the errors are largest."""
    answered = ~declined(scored.finished_units)
    true = scored.targets[answered]
    errors = scored.finished_units[answered, 0] - true
    if not errors.any():
        return Answer("No answer was wrong.", "Errors")
    thirds = np.digitize(true, np.linspace(true.min(), true.max(), 4)[1:-1])
    worst = max((thirds == n for n in np.unique(thirds)), key=lambda r: np.abs(errors[r]).mean())
    labels = " to ".join(f"{end:g}" for end in sorted({true[worst].min(), true[worst].max()}))
    bias = errors[worst].mean()
    lean = f", and on average {abs(bias):.2g} too {'high' if bias > 0 else 'low'}" * bool(bias)
    return Answer(
        f"Errors are largest for labels of {labels} ({count_of(int(worst.sum()), 'answer')}): "
        f"off by {np.abs(errors[worst]).mean():.2g}{lean}.",
        "Errors",
    )


def _next_steps(results: Results, scored: ScoredSet) -> Iterator[Answer]:
    settings = results.settings
    if suspect_rows(scored, disputed=True):
        text = "Listen to the worst errors. They often reveal wrong labels or bad recordings."
        yield Answer(text, "What to listen to")
    elif suspect_rows(Scoring.of(results).cv, disputed=True):
        text = "Listen to the training clips whose labels the model disputes."
        yield Answer(text, "What to listen to")
    few = all(scored.speakers) and len(set(scored.speakers)) < MIN_SPEAKERS
    if not results.nested and (few or scored.key == "cv"):
        # The corpus has this target's labels alone.
        alone = {"data": settings.data.model_copy(update={"target": None})}
        if n_folds := workable_outer_folds(results.training, settings.model_copy(update=alone)):
            text = "For a surer score, test the speakers in turn. Run again with"
            yield Answer(text, command=f"--outer-folds {n_folds}")
        else:
            yield Answer(
                f"For a surer score, label a test split of {MIN_SPEAKERS} speakers or more."
            )
    kinds = {stream.frontend.kind for stream in settings.streams.values()}
    if not kinds & {"pretrained", "table"}:
        yield Answer("Try the default preset, whose pretrained encoder usually scores higher.")
