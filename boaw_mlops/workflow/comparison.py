"""Two registered models on the same rows. Nothing here writes to the store."""

from dataclasses import dataclass, replace
from typing import Self

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.workers import Workers, local_workers
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.loading import load_test_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.evidence import TIE, Evidence
from boaw_mlops.learning.intervals import Interval, difference_interval
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.registry.own_split import own_test_split
from boaw_mlops.registry.versions import Version
from boaw_mlops.tracking.connection import connect
from boaw_mlops.workflow import score_tables as tables
from boaw_mlops.workflow.evaluation import Candidate, Score, Scored, fair_rows
from boaw_mlops.workflow.prediction import FeatureTables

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


def side_by_side(
    first: Score, second: Score, interval: Interval | None, roles: tuple[str, str] = ("", "")
) -> str:
    """Give two models' scores and their difference, then their detections and recalls."""
    gap = tables.score_row("difference", "", first.metric, second.score - first.score, interval)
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
) -> Comparison:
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
        def described(candidate: Candidate[Version]) -> str:
            task = candidate.model.head.task
            if isinstance(task, Classification):
                return f"has the classes {list(task.classes)}"
            return "does regression"

        if described(self.first) != described(self.second):
            one, other = (
                f"{each.version.uri} {described(each)}" for each in (self.first, self.second)
            )
            raise InputError(f"The two cannot be compared: {one}, but {other}. {remedy}")

    def on(self, choice: Choice, cache: Cache, workers: Workers) -> tuple[Self, Corpus]:
        """Give rows that are new to both, and the pair with the feature tables of those rows."""
        both = [self.first, self.second]
        if choice.corpus is None:
            data = self.second.version.settings().data
            if choice.data and choice.data.independent_speakers:
                data = data.model_copy(update={"independent_speakers": True})
            whole = own_test_split(self.second.version, data, cache, workers)
            return self, fair_rows(whole, both, "test", data, skip_unknown=False)
        first, second = (each.for_other_corpus(choice.features) for each in both)
        data, kind = choice.data or DataSettings(), second.model.head.task.kind
        whole = load_test_corpus(choice.corpus, data, task=kind, cache=cache, workers=workers)
        rows = fair_rows(whole, both, choice.split, data, skip_unknown=choice.skip_unknown)
        return replace(self, first=first, second=second), rows

    def score(
        self, rows: Corpus, cache: Cache, workers: Workers, *, per_speaker: bool = False
    ) -> tuple[Scored[Version], Scored[Version]]:
        """If one of them decides about speakers, both do."""
        both = self.first, self.second
        per_speaker |= any(each.model.head.decision.per_speaker for each in both)
        first, second = (each.score(rows, cache, workers, per_speaker=per_speaker) for each in both)
        return first, second


def compare_scores(
    first: Scored[Version], second: Scored[Version], *, either_way: bool
) -> Comparison:
    """Test whether the second model is the better or, with `either_way`, whether one of them is."""
    ours = second.predictions
    rows = [ours.utterances[row] for row in ours.labelled]
    paired = ours.task, ours.targets, ours.finished_units, first.predictions.finished_units
    speakers = [row.speaker for row in rows]
    groups = [row.group if row.speaker else "" for row in rows]
    evidence = Evidence.of(*paired, groups, either_way=either_way)
    difference = second.card.score - first.card.score
    leader = (first if difference < 0 else second).card.model_uri
    lead = evidence
    if difference < 0 and not either_way:  # No gain is shown, but is a loss?
        lead = Evidence.of(*paired[:2], paired[3], paired[2], groups)
    reason = _lead_in_words(leader, lead, unnamed=speakers.count(""))
    if abs(difference) < TIE:
        reason = f"The two have the same score. {_CANNOT_TELL}"
    return Comparison(
        first=first.card,
        second=second.card,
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
            f"p = {evidence.p_utterances:.2g} by utterance. Both must be at most {evidence.level}."
        )
    if unnamed:
        reason += (
            f" {unnamed} rows name no speaker, so they count as one speaker's. Name their speakers "
            "with --speaker-column or --pattern."
        )
    return reason if evidence.suffices else f"{reason} {_CANNOT_TELL}"
