"""Two registered models on the same rows. Nothing here writes to the store."""

from dataclasses import dataclass, replace
from typing import Self

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.workers import Workers, local_workers
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.findings import about_target, listed, merged_notes
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.evidence import LEVEL, TIE, Evidence
from boaw_mlops.learning.intervals import Interval, difference_interval
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.registry.own_split import own_test_split
from boaw_mlops.registry.versions import Version
from boaw_mlops.tracking.connection import connect
from boaw_mlops.training.results import Predictions
from boaw_mlops.workflow import score_tables as tables
from boaw_mlops.workflow.evaluation import (
    Candidate,
    Score,
    Scored,
    fair_rows,
    load_labelled,
    shared_targets,
)
from boaw_mlops.workflow.prediction import FeatureTables

_NO_LOSS = "and is clearly behind on no target"
_CANNOT_TELL = "These rows cannot tell which model is better."


class Comparison(tables.Result):
    first: Score
    second: Score
    difference: float
    """The second model's score less the first's."""
    interval: Interval | None
    """Of the difference, paired by speaker. It does not decide."""
    evidence: Evidence
    better: str | None
    """The URI of the model whose lead is more than chance, if there is one."""
    reason: str
    """The evidence, in words."""

    def text(self) -> str:
        scores = side_by_side(self.first, self.second, self.interval)
        return tables.paragraphs(scores, self.reason)

    def notes(self) -> list[str]:
        return [
            *self.second.warnings,
            *tables.cautions({each.model_uri: each for each in (self.first, self.second)}),
        ]


class TargetComparisons(tables.Result):
    """What models with several targets get: a comparison for each that they share."""

    targets: dict[str, Comparison]
    better: str | None
    """The URI of the model that leads on some target, and is clearly behind on none."""
    reason: str

    def text(self) -> str:
        each = tables.titled({name: own.text() for name, own in self.targets.items()})
        return tables.paragraphs(each, self.reason)

    def notes(self) -> list[str]:
        return merged_notes({name: own.notes() for name, own in self.targets.items()})


def side_by_side(
    first: Score, second: Score, interval: Interval | None, roles: tuple[str, str] = ("", "")
) -> str:
    """Give two models' scores and their difference, then their detections and recalls."""
    leads = {name: value - first.measures[name] for name, value in second.measures.items()}
    lead = leads[first.metric], leads.get("pearson")
    gap = tables.score_row("difference", "", first.metric, *lead, interval)
    both = [(roles[0] + first.model_uri, first), (roles[1] + second.model_uri, second)]
    cards = {each.model_uri: each for each in (first, second)}
    scores = tables.score_table(both, [gap])
    return tables.paragraphs(scores, tables.detection_lines(cards), tables.recall_table(cards))


@using_cache()
def compare(
    first: str,
    second: str,
    corpus: "Data | None" = None,
    *,
    data: DataSettings | None = None,
    split: str | None = None,
    skip_unknown: bool = False,
    per_speaker: bool = False,
    features: FeatureTables | None = None,
    jobs: int | None = None,
) -> Comparison | TargetComparisons:
    """Score two registered models on rows that are new to both, and weigh their difference.

    It logs nothing and moves no alias. Without `corpus`, the rows are the test split of the second
    model's own. The other arguments are those of `evaluate`.
    """
    choice, cache = Choice(corpus, data, split, skip_unknown, features), Cache.default()
    with connect("read") as client, local_workers(jobs) as workers:
        pair = Pair(*(Candidate.load(Version.find(client, uri)) for uri in (first, second)))
        pair.require_same_task("Score each with `boaw evaluate`.")
        try:
            pair, rows = pair.on(choice, cache, workers)
        except InputError as error:
            if corpus is None:
                raise InputError(f"{error}\nGive DATA on which to compare.") from None
            raise
        return compare_scores(
            *pair.score(rows, cache, workers, per_speaker=per_speaker), either_way=True
        )


@dataclass(frozen=True)
class Choice:
    """What the user has said about the rows to compare on."""

    corpus: "Data | None"
    data: DataSettings | None
    split: str | None
    skip_unknown: bool
    features: FeatureTables | None

    def __post_init__(self) -> None:
        plain = None, DataSettings(), DataSettings(independent_speakers=True)
        described = self.data not in plain or self.split or self.features
        if self.corpus is None and described:
            raise InputError("These options describe DATA. Give it too, or leave them out.")


@dataclass(frozen=True)
class Pair:
    first: Candidate[Version]
    second: Candidate[Version]

    def require_same_task(self, remedy: str) -> None:
        def described(candidate: Candidate[Version], target: str) -> str:
            task = candidate.decision(target).task
            if isinstance(task, Classification):
                return f"has the classes {list(task.classes)}"
            return "does regression"

        both = self.first, self.second
        if not (targets := shared_targets(both)):
            one, other = (f"{e.version.uri} predicts {listed(e.model.heads)}" for e in both)
            raise InputError(f"The two cannot be compared: {one}, but {other}. {remedy}")
        for target in targets:
            if described(self.first, target) != described(self.second, target):
                one, other = (f"{each.version.uri} {described(each, target)}" for each in both)
                reason = f"The two cannot be compared: {one}, but {other}. {remedy}"
                raise InputError(about_target(target, reason))

    def on(self, choice: Choice, cache: Cache, workers: Workers) -> tuple[Self, Corpus]:
        """Give rows that are new to both, and the pair with the feature tables of those rows."""
        both = [self.first, self.second]
        if choice.corpus is None:
            data = self.second.version.settings().data
            if choice.data and choice.data.independent_speakers:
                data = data.model_copy(update={"independent_speakers": True})
            whole = own_test_split(self.second.version, data, cache, workers)
            if (targets := shared_targets(both)) != [""]:
                whole = whole.with_targets(targets)
            return self, fair_rows(whole, both, "test", data, skip_unknown=False)
        first, second = (each.for_other_corpus(choice.features) for each in both)
        data = choice.data or DataSettings()
        whole = load_labelled(choice.corpus, both, data, cache, workers)
        rows = fair_rows(whole, both, choice.split, data, skip_unknown=choice.skip_unknown)
        return replace(self, first=first, second=second), rows

    def score(
        self, rows: Corpus, cache: Cache, workers: Workers, *, per_speaker: bool = False
    ) -> tuple[Scored[Version], Scored[Version]]:
        """If one of them decides about speakers, both do."""
        both = self.first, self.second
        per_speaker |= any(each.decision(t).per_speaker for each in both for t in rows.targets)
        first, second = (each.score(rows, cache, workers, per_speaker=per_speaker) for each in both)
        return first, second


def compare_scores(
    first: Scored[Version], second: Scored[Version], *, either_way: bool
) -> Comparison | TargetComparisons:
    """Test whether the second model is the better or, with `either_way`, whether one of them is.

    Each further target is a further chance of a lucky gain, so they share the level of the test.
    A loss counts at the full level.
    """
    level = LEVEL / len(second.cards)
    found = {t: _compared(first, second, t, level, either_way=either_way) for t in second.cards}
    if "" in found:
        return found[""]
    reasons, better = [], None
    for ours, theirs in (second, first), (first, second):
        uri = ours.version.uri
        if gains := [target for target, own in found.items() if own.better == uri]:
            losses = [t for t in found if found[t].better != uri and _leads(theirs, ours, t)]
            behind = f"but is clearly behind on {listed(losses)}" if losses else _NO_LOSS
            reasons.append(f"{uri} leads on {listed(gains)} by more than chance, {behind}.")
            better = better if losses else uri
    reason = " ".join(reasons) or "No target shows a gain that is more than chance."
    return TargetComparisons(targets=found, better=better, reason=reason)


def _evidence(
    ours: Predictions, theirs: Predictions, level: float = LEVEL, *, either_way: bool = False
) -> Evidence:
    rows = [ours.utterances[row] for row in ours.labelled]
    groups = [row.group if row.speaker else "" for row in rows]
    paired = ours.task, ours.targets, ours.finished_units, theirs.finished_units
    return Evidence.of(*paired, groups, either_way=either_way, level=level)


def _leads(one: Scored[Version], other: Scored[Version], target: str) -> bool:
    return _evidence(one.predictions[target], other.predictions[target]).suffices


def _compared(
    first: Scored[Version], second: Scored[Version], target: str, level: float, *, either_way: bool
) -> Comparison:
    theirs, ours = (each.predictions[target] for each in (first, second))
    before, after = (each.cards[target] for each in (first, second))
    paired = ours.task, ours.targets, ours.finished_units, theirs.finished_units
    speakers, difference = ours.speakers, after.score - before.score
    lead = evidence = _evidence(ours, theirs, level, either_way=either_way)
    leader = (before if difference < 0 else after).model_uri
    if difference < 0 and not either_way:  # No gain is shown, but is a loss?
        lead = _evidence(theirs, ours)
    reason = _lead_in_words(leader, lead, unnamed=speakers.count(""))
    if abs(difference) < TIE:
        reason = f"The two have the same score. {_CANNOT_TELL}"
    return Comparison(
        first=before,
        second=after,
        difference=difference,
        interval=difference_interval(*paired, speakers) if all(speakers) else None,
        evidence=evidence,
        better=leader if evidence.suffices else None,
        reason=reason,
    )


def _lead_in_words(leader: str, evidence: Evidence, unnamed: int) -> str:
    reason = f"{leader} leads, but one speaker cannot show that it would on other voices."
    if evidence.p_value is not None:
        reason = (
            f"The lead of {leader} {'is more than' if evidence.suffices else 'may be'} chance: "
            f"p = {evidence.p_speakers:.2g} paired by speaker ({evidence.speakers} of them) and "
            f"p = {evidence.p_utterances:.2g} by utterance. "
            f"Both must be at most {evidence.level:.2g}."
        )
    if unnamed:
        reason += (
            f" {unnamed} rows name no speaker, so they count as one speaker's. Name their speakers "
            "with --speaker-column or --pattern."
        )
    return reason if evidence.suffices else f"{reason} {_CANNOT_TELL}"
