"""The challenger against the champion, on the same rows."""

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.records import digest
from boaw_mlops.base.workers import local_workers
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError
from boaw_mlops.learning.evidence import Evidence
from boaw_mlops.learning.intervals import Interval, interval_ends
from boaw_mlops.registry.evaluations import log_rows
from boaw_mlops.registry.publishing import check_name
from boaw_mlops.registry.versions import Version, contenders, crown
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.runs import Run
from boaw_mlops.workflow import score_tables as tables
from boaw_mlops.workflow.comparison import Choice, Pair, weigh
from boaw_mlops.workflow.evaluation import Candidate, Evaluation, Scored
from boaw_mlops.workflow.prediction import FeatureTables

_WITHOUT_ROWS = "Give DATA on which to compare, or promote without a comparison with --force."


class Promotion(tables.Result):
    """What was measured is None where a promotion was forced with no rows to compare on."""

    run_id: str
    promoted: bool
    forced: bool
    """Whether it was promoted although the evidence did not suffice."""
    reason: str
    """The evidence, in words."""
    difference: float | None = None
    """The challenger's score less the champion's."""
    interval: Interval | None = None
    """Of the difference, paired by speaker. It does not decide."""
    evidence: Evidence | None = None
    champion: Evaluation | None = None
    """The champion before the comparison."""
    challenger: Evaluation | None = None

    def text(self) -> str:
        scores, verdict = "", "The challenger is now the champion"
        if (old := self.champion) and (new := self.challenger):
            gap = tables.score_row("difference", "", new.metric, self.difference, self.interval)
            both = [(f"champion {old.model_uri}", old), (f"challenger {new.model_uri}", new)]
            scores = tables.score_table(both, [gap])
            verdict = f"{new.model_uri} is now the champion, in place of {old.model_uri}"
            if not self.promoted:
                verdict = (
                    f"{old.model_uri} stays the champion. --force would replace it all the same"
                )
        verdict += ", because of --force." if self.forced else "."
        return tables.paragraphs(scores, f"{self.reason}\n{verdict}")

    def notes(self) -> list[str]:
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

    Without `corpus`, the rows are the test split of the challenger's own. Rows that either model
    was trained on are left out. `force` moves the alias whatever the evidence. The other
    arguments are those of `evaluate`.
    """
    check_name(name)
    choice, cache = Choice(corpus, data, split, skip_unknown, features), Cache.default()
    with connect() as client, local_workers(jobs) as workers:
        champion, challenger = contenders(client, name)
        pair = Pair(Candidate.load(champion), Candidate.load(challenger))
        pair.require_same_task(
            "To replace the champion all the same, run: "
            f"boaw register {challenger.origin.info.run_id} --name {name!r} --alias champion"
        )
        try:
            pair, rows = pair.on(choice, cache, workers)
        except InputError as error:
            if corpus is not None:
                raise
            if not force:
                raise InputError(f"{error}\n{_WITHOUT_ROWS}") from None
            return _force(champion, challenger, str(error))
        return _decide(*pair.score(rows, cache, workers), force)


def _decide(champion: Scored, challenger: Scored, force: bool) -> Promotion:
    before, after = champion.log(), challenger.log()
    found = weigh(champion, challenger, either_way=False)
    forced = force and not found.better
    run = _run(champion.version, challenger.version, before.run_id, after.run_id, forced)
    with run.active():
        log_rows(run, challenger.rows, [champion.version, challenger.version])
        for role, result in (("champion", before), ("challenger", after)):
            run.log(
                metrics={f"{role}_{result.metric}": result.score},
                tags={f"boaw.{role}_evaluation": result.run_id},
            )
        figures = found.evidence.model_dump(exclude_none=True)
        figures |= interval_ends("difference", found.interval)
        run.log(metrics={"difference": found.difference, **figures})
        outcome = Promotion(
            run_id=run.id,
            promoted=force or bool(found.better),
            forced=forced,
            reason=found.reason,
            difference=found.difference,
            interval=found.interval,
            evidence=found.evidence,
            champion=before,
            challenger=after,
        )
        return _conclude(run, champion.version, challenger.version, outcome)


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
        crown(challenger, champion)
    tags = {
        "boaw.promoted": str(outcome.promoted).lower(),
        "boaw.forced": str(outcome.forced).lower(),
        "boaw.reason": outcome.reason,
    }
    run.log({"champion": champion.uri, "challenger": challenger.uri}, tags=tags)
    return outcome
