"""The few numbers by which a job is known: what `boaw run` prints and `run` returns."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Self

from boaw_mlops.base.display import MEASURES, count_of, describe_detection, table_text
from boaw_mlops.base.records import Record
from boaw_mlops.corpus.utterances import THIS_COLLECTION
from boaw_mlops.learning.agreement import Agreement, describe_agreement
from boaw_mlops.learning.breakdown import Gap, GroupScore, group_notes
from boaw_mlops.learning.intervals import interval_ends
from boaw_mlops.poolers.base import Value
from boaw_mlops.training.results import Predictions, Results, StreamResult
from boaw_mlops.waveform.degradations import CONDITIONS

Quote = Callable[[str], str]
"""Makes the user's name for a class or a corpus safe where it is shown."""


class StreamSummary(Record):
    cv: float
    test: float | None
    weight: float
    params: dict[str, Value]
    member_cv: list[float]
    member_test: list[float]
    hopeless: bool = False
    """Whether it lay so far behind another stream that only a small form of it was searched."""

    @classmethod
    def of(cls, stream: StreamResult, results: Results) -> Self:
        chosen = stream.chosen
        return cls.model_validate(
            {
                "cv": results.cv.score(chosen.cv.mean(axis=0)),
                "test": results.test.score(chosen.test.mean(axis=0)),
                "weight": stream.weight,
                "params": chosen.params,
                "hopeless": stream.hopeless,
                "member_cv": [results.cv.score(outputs) for outputs in chosen.cv],
                "member_test": [s for o in chosen.test if (s := results.test.score(o)) is not None],
            }
        )


class _Summary(Record):
    run_id: str
    model_uri: str | None = None

    @abstractmethod
    def table(self, quote: Quote = str) -> list[tuple[str, ...]]: ...

    @abstractmethod
    def robustness_table(self, quote: Quote = str) -> list[tuple[str, ...]]: ...

    @abstractmethod
    def notes(self, quote: Quote = str) -> list[str]:
        """Give the sentences that belong beside the scores."""

    @abstractmethod
    def verdict(self) -> str:
        """Say which score is the one to quote, and what it rests on."""

    def registered_as(self, model_uri: str) -> Self:
        return self.model_copy(update={"model_uri": model_uri})

    def to_json(self) -> str:
        """Leave out the scores that do not apply to this kind of job."""
        return json.dumps(self.model_dump(exclude_defaults=True), indent=2)

    def __repr__(self) -> str:
        parts = (
            table_text(self.table()),
            table_text(self.robustness_table()),
            "\n".join(self.notes()),
            self.verdict(),
        )
        return "\n\n".join(filter(None, parts))

    __str__ = __repr__


class JobSummary(_Summary):
    """Scores are None where there are no labelled test utterances."""

    metric: str
    cv: float
    """The selection score. It is optimistic, and never rounded."""
    test: float | None
    """The score of what the registered model gives."""
    test_unrounded: float | None = None
    test_clustered: float | None = None
    test_single: float | None = None
    clustering: dict[str, float] | None = None
    nested: float | None = None
    declined: int | None = None
    """How many rows of `test`, or else of `nested`, got no answer and so count as wrong."""
    nested_declined: int | None = None
    """The same for `nested`, in a job that has both."""
    robustness: dict[str, float] | None = None
    """The score of the same held-out clips under each simulated condition."""
    robustness_clips: int | None = None
    chance: float | None = None
    scored_clips: int | None = None
    """This and the next two describe the score that `verdict` gives."""
    scored_speakers: int | None = None
    """None if some are not known."""
    interval: tuple[float, float] | None = None
    recall: dict[str, float | None] | None = None
    """By class. This and the next two describe `test`, or else `nested`, or else `cv`."""
    per_speaker: dict[str, int | float] | None = None
    """The score of the decisions for speakers, their number and, with two classes, `detection`."""
    detection: dict[str, float] | None = None
    """AUC, sensitivity and specificity, each with ``_low`` and ``_high``, and the threshold."""
    positive: str | None = None
    corpora: dict[str, float] | None = None
    """The score of each corpus when it was left out."""
    pearson: dict[str, float] | None = None
    """For a number: Pearson's r beside each score here, under the score's name in MLflow."""
    agreement: Agreement | None = None
    groups: dict[str, dict[str, GroupScore]] | None = None
    """By the manifest's other columns and their values, for the rows that `recall` describes."""
    gaps: dict[str, Gap] | None = None
    """For the columns in which two of those scores differ by more than chance."""
    same_voices: bool = False
    """Whether the folds were made without knowing the speakers."""
    streams: dict[str, StreamSummary]
    warnings: list[str]

    @classmethod
    def of(cls, results: Results, run_id: str) -> Self:
        cases = {"test": results.test}
        optional: dict[str, object] = {}
        if results.nested:
            cases["nested"] = results.nested
        if results.speakers:
            cases["test_clustered"] = results.speakers.clustered
            cases["test_single"] = results.speakers.single
            optional["clustering"] = results.speakers.clustering
        key, scored = results.least_biased
        if key != "cv":
            optional["declined"] = scored.n_declined
        if key == "test" and results.nested:
            optional["nested_declined"] = results.nested.n_declined
        task, card = results.task, scored.scorecard
        optional |= {"recall": card.recall or None, "detection": card.detection or None}
        optional |= {"positive": card.positive, "interval": card.interval}
        optional["scored_clips"] = sum(bool(utterance.label) for utterance in scored.utterances)
        optional["scored_speakers"] = len(set(scored.speakers)) if all(scored.speakers) else None
        if results.decision.per_speaker:
            score = {task.metric: card.score, **interval_ends(task.metric, card.interval)}
            optional["per_speaker"] = {"speakers": card.utterances, **score, **card.detection}
        if results.nested and results.settings.leave_corpus_out:
            corpora = results.nested.by_corpus()
            optional["corpora"] = {n: c.score(c.finished) for n, c in corpora.items() if c.speakers}
        if conditions := results.robustness:
            optional["robustness"] = {n: c.score(c.finished) for n, c in conditions.items()}
            optional["robustness_clips"] = len(conditions["clean"].utterances)
        if results.task.kind == "regression":
            optional["test_unrounded"] = results.test.score()
            optional["pearson"] = _pearsons(results, cases)
        optional |= {"groups": scored.groups or None, "gaps": scored.gaps or None}
        return cls.model_validate(
            {
                "run_id": run_id,
                "metric": results.task.metric,
                "cv": results.cv.score(),
                "chance": task.chance,
                "streams": {n: StreamSummary.of(s, results) for n, s in results.streams.items()},
                "same_voices": results.same_voices,
                "agreement": results.agreement,
                "warnings": results.warnings,
                **{name: case.score(case.finished) for name, case in cases.items()},
                **optional,
            }
        )

    @property
    def scored(self) -> str:
        """Name the rows that `recall` and `groups` describe."""
        if self.test is not None:
            return "the test split"
        return "CV" if self.nested is None else self._outer

    @property
    def _outer(self) -> str:
        return "the left-out corpora" if self.corpora else "nested CV"

    @property
    def least_biased(self) -> tuple[str, float]:
        """The name and the value of the score of those rows."""
        scores = {"test": self.test, "nested": self.nested, "cv": self.cv}
        return next((name, score) for name, score in scores.items() if score is not None)

    def describe_weights(self) -> str:
        return ", ".join(f"{name} {s.weight:g}" for name, s in self.streams.items() if s.weight)

    def verdict(self) -> str:
        case, score = self.least_biased
        if case == "cv":
            return (
                f"There is no score to quote. The CV score, {self._in_words(score)}, is "
                "optimistic, because it chose the settings."
            )
        rows = [
            count_of(number, noun)
            for number, noun in ((self.scored_clips, "clip"), (self.scored_speakers, "speaker"))
            if number
        ]
        sample = f" ({' of '.join(rows)}{', one decision each' * bool(self.per_speaker)})"
        opening = "The score to quote is"
        if self.corpora and case == "test":
            opening = "Quote the rows marked 'left out'. On corpora that it knows, the model has"
        text = f"{opening} {self._in_words(score)} in {self.scored}"
        ends = " to ".join(map(MEASURES[self.metric].show, self.interval or ()))
        return f"{text}{sample * bool(rows)}{ends and f', with a 95% interval of {ends}'}."

    def _in_words(self, score: float) -> str:
        shown = MEASURES[self.metric].show(score)
        return f"a UAR of {shown}%" if self.metric == "uar" else f"a Spearman's rho of {shown}"

    def pearson_text(self, name: str) -> str:
        return MEASURES["pearson"].show((self.pearson or {}).get(name))

    def table(self, quote: Quote = str) -> list[tuple[str, ...]]:
        """Give a header, each stream, and the whole model under each condition, as text."""
        shown, metric = MEASURES[self.metric].show, MEASURES[self.metric].title

        def scores(cv: float | None, test: float | None, *names: str) -> list[str]:
            return [shown(cv), shown(test), *map(self.pearson_text, names if self.pearson else ())]

        titles = [metric, "Pearson"] if self.pearson else [metric]
        rows = [
            ("", *(f"{part} {t}" for t in titles for part in ("CV", "test")), "weight", "chosen")
        ]
        for name, stream in self.streams.items():
            chosen = (
                describe_params(stream.params) + " (far behind, so cut short)" * stream.hopeless
            )
            own = scores(stream.cv, stream.test, f"{name}.cv", f"{name}.test")
            rows.append((name, *own, f"{stream.weight:g}", chosen))
        rows.append(("model", *scores(self.cv, self.test, "cv", "test"), "", ""))
        unrounded = None if self.test_unrounded == self.test else self.test_unrounded
        conditions = [
            ("before rounding", "test_unrounded", unrounded),
            ("clustered speakers", "test_clustered", self.test_clustered),
            ("one utterance at a time", "test_single", self.test_single),
            ("nested CV", "nested", None if self.corpora else self.nested),
            *(
                (f"on {quote(n)}, left out", f"left_out.{n}", s)
                for n, s in (self.corpora or {}).items()
            ),
        ]
        return rows + [
            (f"model, {condition}", *scores(None, score, "", name), "", "")
            for condition, name, score in conditions
            if score is not None
        ]

    @property
    def robustness_sample(self) -> str:
        return f"{self.robustness_clips} {'CV' if self.test is None else 'test'} clips"

    def robustness_table(self, quote: Quote = str) -> list[tuple[str, ...]]:
        """Give a header and each condition, as text, or nothing if none was scored."""
        if not self.robustness:
            return []
        measure, clean = MEASURES[self.metric], self.robustness["clean"]
        clips = self.robustness_sample + ", by speaker" * bool(self.per_speaker)
        rows = [("simulated condition", f"{measure.title} of {clips}", "change", "Pearson")]
        for name, score in self.robustness.items():
            own = measure.show(score), measure.show(score - clean, "+")
            rows.append((CONDITIONS[name], *own, self.pearson_text(f"robustness.{name}")))
        return [row if self.pearson else row[:-1] for row in rows]

    def notes(self, quote: Quote = str) -> list[str]:
        where = f"In {self.scored}"
        findings = group_notes(self.metric, self.groups or {}, self.gaps or {}, where, quote)
        if self.agreement:
            findings.insert(0, describe_agreement(self.metric, self.agreement, where))
        return [*self._notes(quote), *findings]

    def _notes(self, quote: Quote) -> Iterator[str]:
        measure, scored, outer = MEASURES[self.metric], self.scored, self._outer
        if self.per_speaker:
            yield (
                "Scores count speakers, with one decision each. For the "
                f"{self.per_speaker['speakers']} speakers in {scored}: "
                f"{measure.estimate(self.metric, self.per_speaker)}."
            )
        if self.detection:
            found = describe_detection(self.detection)
            yield f"Detecting {quote(repr(self.positive))} in {scored}: {found}."
            if scored == outer:
                yield "That threshold is the registered model's. Each outer fold chose its own."
        if any(key.endswith("_low") for key in self.per_speaker or self.detection or ()):
            yield "Brackets hold 95% intervals."
        if self.same_voices:
            yield THIS_COLLECTION
        if self.chance is not None:
            yield f"Guessing would score {measure.show(self.chance)}."
        missed = [(r, name) for name, r in (self.recall or {}).items() if r is not None and r < 1]
        if missed:
            recall, name = min(missed)
            yield (
                f"The weakest class in {scored} is {quote(repr(name))}, with a recall of "
                f"{recall:.1%}."
            )
        for count, where in ((self.declined, scored), (self.nested_declined, outer)):
            if count:
                yield (
                    f"The model declined {count} of the "
                    f"{'speakers' if self.per_speaker else 'rows'} in {where}. They count as "
                    f"{measure.declined_as}."
                )


class TargetsSummary(_Summary):
    """A job with several targets. Each has a run of its own, which holds its trials and members."""

    targets: dict[str, JobSummary]
    warnings: list[str]

    def registered_as(self, model_uri: str) -> Self:
        targets = {name: own.registered_as(model_uri) for name, own in self.targets.items()}
        return self.model_copy(update={"model_uri": model_uri, "targets": targets})

    def table(self, quote: Quote = str) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("target", "measure", "CV", "test", "nested", "weights")]
        for name, own in self.targets.items():
            measure = MEASURES[own.metric]
            scores = map(measure.show, (own.cv, own.test, own.nested))
            rows.append((quote(name), measure.title, *scores, own.describe_weights()))
            if own.pearson:
                rows.append(("", "Pearson", *map(own.pearson_text, ("cv", "test", "nested")), ""))
        filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
        return list(zip(*filled, strict=True))

    def robustness_table(self, quote: Quote = str) -> list[tuple[str, ...]]:
        """Give each target's score under each condition."""
        tested = {name: own for name, own in self.targets.items() if own.robustness}

        def cell(own: JobSummary, condition: str) -> str:
            pearson = own.pearson_text(f"robustness.{condition}")
            score = MEASURES[own.metric].show((own.robustness or {}).get(condition))
            return f"{score} (r {pearson})" if pearson else score

        rows = [
            (title, *(cell(own, name) for own in tested.values()))
            for name, title in CONDITIONS.items()
        ]
        clips = ("scored on", *(own.robustness_sample for own in tested.values()))
        return [("simulated condition", *map(quote, tested)), clips, *rows] if tested else []

    def notes(self, quote: Quote = str) -> list[str]:
        each = {name: own.notes(quote) for name, own in self.targets.items()}
        shared = set.intersection(*map(set, each.values()))
        named = (
            note if note in shared else f"{quote(name)}: {note}"
            for name, notes in each.items()
            for note in notes
            if self.targets[name].chance or not note.startswith("Guessing")
        )
        return list(dict.fromkeys(named))

    def verdict(self) -> str:
        return "\n".join(f"{name}: {own.verdict()}" for name, own in self.targets.items())


Summary = JobSummary | TargetsSummary


def joined_summary(by_target: Mapping[str, JobSummary], run_id: str) -> Summary:
    first, *others = by_target.values()
    if not others:
        return first
    return TargetsSummary(run_id=run_id, targets=dict(by_target), warnings=first.warnings)


def _pearsons(results: Results, cases: Mapping[str, Predictions]) -> dict[str, float]:
    cases = {**cases, **{f"robustness.{name}": each for name, each in results.robustness.items()}}
    if results.nested and results.settings.leave_corpus_out:
        cases |= {f"left_out.{name}": each for name, each in results.nested.by_corpus().items()}
    found = {"cv": results.cv.pearson(), "test_unrounded": results.test.pearson()}
    found |= {name: case.pearson(case.finished) for name, case in cases.items()}
    for name, stream in results.streams.items():
        found[f"{name}.cv"] = results.cv.pearson(stream.chosen.cv.mean(axis=0))
        found[f"{name}.test"] = results.test.pearson(stream.chosen.test.mean(axis=0))
    return {name: value for name, value in found.items() if value is not None}


def describe_params(params: dict[str, Value]) -> str:
    return " ".join(f"{key.removeprefix('weight.')}={value}" for key, value in params.items())
