"""The challenger against the champion, on the same rows."""

from collections.abc import Iterator
from typing import NamedTuple

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.display import MEASURES, safe_prefixes
from boaw_mlops.base.records import digest
from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.findings import about_target, listed, merged_notes
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.splits.holdout import FEWEST_UTTERANCES
from boaw_mlops.errors import InputError
from boaw_mlops.learning.evidence import Evidence
from boaw_mlops.learning.intervals import Interval, interval_ends
from boaw_mlops.registry.publishing import check_name
from boaw_mlops.registry.versions import Version, champion_and_challenger, log_rows, make_champion
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.runs import Run
from boaw_mlops.workflow import score_tables as tables
from boaw_mlops.workflow.comparison import Choice, Comparison, Pair, compare_scores, side_by_side
from boaw_mlops.workflow.evaluation import (
    Candidate,
    Evaluation,
    Scored,
    TooFewNewRows,
    shared_targets,
)
from boaw_mlops.workflow.prediction import FeatureTables

_WITHOUT_ROWS = "Give {} on which to compare, or promote without a comparison with --force."


class Promotion(tables.Result):
    """What was measured is None where a promotion was forced with no rows to compare on."""

    run_id: str
    promoted: bool
    forced: bool
    """Whether it was promoted although the evidence did not suffice, or something is lost."""
    reason: str
    """The evidence in words, and what the challenger would lose of the champion's decisions."""
    difference: float | None = None
    """The challenger's score less the champion's."""
    interval: Interval | None = None
    """Of the difference, paired by speaker. It does not decide."""
    evidence: Evidence | None = None
    champion: Evaluation | None = None
    """The champion before the comparison."""
    challenger: Evaluation | None = None
    targets: dict[str, Comparison] | None = None
    """With several targets, in place of the five above. Each has the champion as its first."""

    def text(self) -> str:
        scores, verdict = "", "The challenger is now the champion"
        if self.targets:
            scores = tables.titled({name: own.text() for name, own in self.targets.items()})
        elif self.champion and self.challenger:
            roles = "champion ", "challenger "
            scores = side_by_side(self.champion, self.challenger, self.interval, roles)
        pairs = [(own.first, own.second) for own in (self.targets or {}).values()]
        old, new = pairs[0] if pairs else (self.champion, self.challenger)
        if old and new:
            verdict = f"{new.model_uri} is now the champion, in place of {old.model_uri}"
            if not self.promoted:
                verdict = (
                    f"{old.model_uri} stays the champion. --force would replace it all the same"
                )
        verdict += ", because of --force." if self.forced else "."
        return tables.paragraphs(scores, f"{self.reason}\n{verdict}")

    def notes(self) -> list[str]:
        if self.targets:
            return merged_notes({name: own.notes() for name, own in self.targets.items()})
        if not (self.champion and self.challenger):
            return []
        both = {each.model_uri: each for each in (self.champion, self.challenger)}
        return [*self.challenger.warnings, *tables.cautions(both)]


@using_cache()
def promote(
    name: str,
    corpus: "Data | None" = None,
    *,
    data: DataSettings | None = None,
    split: str | None = None,
    skip_unknown: bool = False,
    features: FeatureTables | None = None,
    force: bool = False,
    jobs: int | None = None,
) -> Promotion:
    """Score a name's champion and challenger, and move ``champion`` on evidence of a gain.

    Without `corpus`, the rows are the test split of the challenger's own. People and recordings
    that either model was trained on are left out. The challenger must also keep the champion's
    sensitivity, and its one decision for each speaker. `force` moves the alias whatever is found.
    With several targets, it needs a gain on one, and no clear loss on another.
    The other arguments are those of `evaluate`.
    """
    check_name(name)
    choice, cache = Choice(corpus, data, split, skip_unknown, features), Cache.default()
    with connect() as client, local_workers(jobs) as workers:
        champion, challenger = champion_and_challenger(client, name)
        pair = Pair(Candidate.load(champion), Candidate.load(challenger))
        pair.require_same_task(
            "To replace the champion all the same, run: "
            f"boaw register {challenger.origin.info.run_id} --name {name!r} --alias champion"
        )
        losses = list(_lost_by_training(pair))
        try:
            pair, rows = pair.on(choice, cache, workers)
        except InputError as error:
            if corpus is not None and not isinstance(error, TooFewNewRows):
                raise
            if not force:
                remedy = _WITHOUT_ROWS.format("DATA" if corpus is None else "other DATA")
                raise InputError(f"{error}\n{remedy}") from None
            return _force(champion, challenger, " ".join([str(error), *losses]))
        old, new = pair.score(rows, cache, workers)
        losses += _lost_on_rows(pair, old, new)
        return _decide(old, new, losses, force)


class _Aim(NamedTuple):
    """What a model's threshold was chosen to catch."""

    positive: str
    sensitivity: float


def _aim(candidate: Candidate[Version], target: str) -> _Aim | None:
    if (detector := candidate.decision(target).detector) is None:
        return None
    sensitivity = candidate.version.settings().sensitivity
    return None if sensitivity is None else _Aim(detector.positive, sensitivity)


def _lost_by_training(pair: Pair) -> Iterator[str]:
    """Say what the champion was trained to do and the challenger was not. No score shows that."""
    targets = shared_targets([pair.first, pair.second])
    if targets != [""] and (lacking := pair.first.model.heads.keys() - targets):
        yield f"The champion also predicts {listed(lacking)}, and the challenger does not."
    elif len(pair.first.model.heads) == 1 < len(pair.second.model.heads):
        yield "The challenger has several targets, so its columns are not the champion's."
    yield from merged_notes({target: _lost_decisions(pair, target) for target in targets})


def _lost_decisions(pair: Pair, target: str) -> Iterator[str]:
    old, new = _aim(pair.first, target), _aim(pair.second, target)
    if old and not (new and new.positive == old.positive and new.sensitivity >= old.sensitivity):
        yield (
            f"The champion's threshold was chosen to catch {100 * old.sensitivity:g}% of "
            f"{old.positive!r}, and the challenger has no such threshold. Train it with "
            f"--positive {old.positive!r} --sensitivity {old.sensitivity:g}."
        )
    champion, challenger = (each.decision(target) for each in (pair.first, pair.second))
    if champion.per_speaker and not challenger.per_speaker:
        yield (
            "The champion makes one decision for each speaker, and the challenger does not. Train "
            "it with --per-speaker."
        )


def _lost_on_rows(
    pair: Pair, champion: Scored[Version], challenger: Scored[Version]
) -> Iterator[str]:
    scored = {t for t, card in champion.cards.items() if card.utterances >= FEWEST_UTTERANCES}
    if unscored := {*shared_targets([pair.first, pair.second])} - scored - {""}:
        yield (
            f"Fewer than {FEWEST_UTTERANCES} scored rows have a label for {listed(unscored)}, so a "
            "loss there is not ruled out."
        )
    for target, card in champion.cards.items():
        if aim := _aim(pair.first, target):
            recalls = (each.recall[aim.positive] for each in (card, challenger.cards[target]))
            yield from (about_target(target, text) for text in _lost_sensitivity(aim, *recalls))


def _lost_sensitivity(aim: _Aim, old: float | None, new: float | None) -> Iterator[str]:
    """UAR can rise by fewer false alarms while more of the positive class is missed."""
    if old is None or new is None:
        yield f"No scored row is {aim.positive!r}, so the challenger's sensitivity is unknown."
    elif new < min(old, aim.sensitivity):
        show = MEASURES["sensitivity"].show
        yield (
            f"The sensitivity for {aim.positive!r} would fall from {show(old)}% to {show(new)}%, "
            f"below the {100 * aim.sensitivity:g}% that the champion was trained for."
        )


def _decide(
    champion: Scored[Version], challenger: Scored[Version], losses: list[str], force: bool
) -> Promotion:
    before, after = champion.log(), challenger.log()
    found = compare_scores(champion, challenger, either_way=False)
    earned = bool(found.better) and not losses
    forced = force and not earned
    run_ids = [next(iter(each.values())).run_id for each in (before, after)]
    run = _run(champion.version, challenger.version, *run_ids, forced)
    if isinstance(found, Comparison):
        by_target = {"": found}
        details = {key: getattr(found, key) for key in ("difference", "interval", "evidence")}
        details |= {"champion": before[""], "challenger": after[""]}
    else:
        by_target, details = found.targets, {"targets": found.targets}
    with run.active():
        log_rows(run, challenger.rows, [champion.version, challenger.version])
        roles = "champion", "challenger"
        run.log(tags={f"boaw.{r}_evaluation": str(i) for r, i in zip(roles, run_ids, strict=True)})
        for target, prefix in safe_prefixes(by_target).items():
            run.log(metrics={prefix + k: v for k, v in _figures(by_target[target]).items()})
        reason = " ".join([found.reason, *losses])
        outcome = Promotion(
            run_id=run.id, promoted=force or earned, forced=forced, reason=reason, **details
        )
        return _conclude(run, champion.version, challenger.version, outcome)


def _figures(found: Comparison) -> dict[str, float]:
    return {
        f"champion_{found.first.metric}": found.first.score,
        f"challenger_{found.second.metric}": found.second.score,
        "difference": found.difference,
        **found.evidence.model_dump(exclude_none=True),
        **interval_ends("difference", found.interval),
    }


def _force(champion: Version, challenger: Version, obstacle: str) -> Promotion:
    run = _run(champion, challenger, obstacle)
    reason = f"The two were not compared. {obstacle}"
    with run.active():
        outcome = Promotion(run_id=run.id, promoted=True, forced=True, reason=reason)
        return _conclude(run, champion, challenger, outcome)


def _run(champion: Version, challenger: Version, *key: object) -> Run:
    title = f"comparison: v{challenger.number} against v{champion.number}"
    return challenger.run(digest(champion.uri, challenger.uri, key), title, "comparison")


def _conclude(run: Run, champion: Version, challenger: Version, outcome: Promotion) -> Promotion:
    """Move the alias if that is the outcome, and log it."""
    if outcome.promoted:
        make_champion(challenger, champion)
    tags = {
        "boaw.promoted": str(outcome.promoted).lower(),
        "boaw.forced": str(outcome.forced).lower(),
        "boaw.reason": outcome.reason,
    }
    run.log({"champion": champion.uri, "challenger": challenger.uri}, tags=tags)
    return outcome
