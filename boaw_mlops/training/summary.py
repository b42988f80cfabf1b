"""The few numbers by which a job is known: what `boaw run` prints and `run` returns."""

import json
from collections.abc import Callable, Iterator
from typing import Self

from boaw_mlops.base.display import MEASURES, describe_detection, table_text
from boaw_mlops.base.records import Record
from boaw_mlops.corpus.utterances import THIS_COLLECTION
from boaw_mlops.learning.intervals import interval_ends
from boaw_mlops.poolers.base import Value
from boaw_mlops.training.results import Results, StreamResult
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


class JobSummary(Record):
    """Scores are None where there are no labelled test utterances."""

    run_id: str
    model_uri: str | None = None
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
    recall: dict[str, float | None] | None = None
    """By class. This and the next two describe `test`, or else `nested`, or else `cv`."""
    per_speaker: dict[str, int | float] | None = None
    """The score of the decisions for speakers, their number and, with two classes, `detection`."""
    detection: dict[str, float] | None = None
    """AUC, sensitivity and specificity, each with ``_low`` and ``_high``, and the threshold."""
    positive: str | None = None
    corpora: dict[str, float] | None = None
    """The score of each corpus when it was left out."""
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
        optional["positive"] = card.positive
        if results.decision.per_speaker:
            score = {task.metric: card.score, **interval_ends(task.metric, card.interval)}
            optional["per_speaker"] = {"speakers": card.utterances, **score, **card.detection}
        if results.nested and results.settings.leave_corpus_out:
            corpora = results.nested.by_corpus()
            optional["corpora"] = {name: c.score(c.finished) for name, c in corpora.items()}
        if conditions := results.robustness:
            optional["robustness"] = {n: c.score(c.finished) for n, c in conditions.items()}
            optional["robustness_clips"] = len(conditions["clean"].utterances)
        if results.task.kind == "regression":
            optional["test_unrounded"] = results.test.score()
        return cls.model_validate(
            {
                "run_id": run_id,
                "metric": results.task.metric,
                "cv": results.cv.score(),
                "chance": task.chance,
                "streams": {n: StreamSummary.of(s, results) for n, s in results.streams.items()},
                "same_voices": results.same_voices,
                "warnings": results.warnings,
                **{name: case.score(case.finished) for name, case in cases.items()},
                **optional,
            }
        )

    def to_json(self) -> str:
        """Leave out the scores that do not apply to this kind of job."""
        return json.dumps(self.model_dump(exclude_defaults=True), indent=2)

    def table(self, quote: Quote = str) -> list[tuple[str, ...]]:
        """Give a header, each stream, and the whole model under each condition, as text."""
        shown, metric = MEASURES[self.metric].show, MEASURES[self.metric].title
        rows: list[tuple[str, ...]] = [("", f"CV {metric}", f"test {metric}", "weight", "chosen")]
        for name, stream in self.streams.items():
            chosen = (
                describe_params(stream.params) + " (far behind, so cut short)" * stream.hopeless
            )
            rows.append((name, shown(stream.cv), shown(stream.test), f"{stream.weight:g}", chosen))
        rows.append(("model", shown(self.cv), shown(self.test), "", ""))
        conditions = {
            "before rounding": None if self.test_unrounded == self.test else self.test_unrounded,
            "clustered speakers": self.test_clustered,
            "one utterance at a time": self.test_single,
            "nested CV": None if self.corpora else self.nested,
            **{f"on {quote(name)}, left out": s for name, s in (self.corpora or {}).items()},
        }
        return rows + [
            (f"model, {condition}", "", shown(score), "", "")
            for condition, score in conditions.items()
            if score is not None
        ]

    def robustness_table(self) -> list[tuple[str, ...]]:
        """Give a header and each condition, as text, or nothing if none was scored."""
        if not self.robustness:
            return []
        measure, clean = MEASURES[self.metric], self.robustness["clean"]
        clips = f"{self.robustness_clips} {'CV' if self.test is None else 'test'} clips"
        clips += ", by speaker" if self.per_speaker else ""
        rows = [
            (CONDITIONS[name], measure.show(score), measure.show(score - clean, "+"))
            for name, score in self.robustness.items()
        ]
        return [("simulated condition", f"{measure.title} of {clips}", "change"), *rows]

    def notes(self, quote: Quote = str) -> list[str]:
        """Give the sentences that belong beside the scores."""
        return list(self._notes(quote))

    def __repr__(self) -> str:
        parts = (
            table_text(self.table()),
            "\n".join(self.notes()),
            table_text(self.robustness_table()),
        )
        return "\n\n".join(filter(None, parts))

    __str__ = __repr__

    def _notes(self, quote: Quote) -> Iterator[str]:
        measure = MEASURES[self.metric]
        outer = "the left-out corpora" if self.corpora else "nested CV"
        scored = "the test split" if self.test is not None else "CV"
        scored = outer if self.test is None and self.nested is not None else scored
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


def describe_params(params: dict[str, Value]) -> str:
    return " ".join(f"{key.removeprefix('weight.')}={value}" for key, value in params.items())
