"""The challenger against the champion, on the same rows."""

from pathlib import Path

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Record, digest
from boaw_mlops.base.workers import Workers, local_workers
from boaw_mlops.corpus.loading import load_test_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.evidence import TIE, Evidence
from boaw_mlops.learning.intervals import Interval, difference_interval
from boaw_mlops.learning.scorecard import interval_ends
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.registry.evaluations import log_rows
from boaw_mlops.registry.own_split import own_test_split
from boaw_mlops.registry.publishing import check_name
from boaw_mlops.registry.versions import Version, contenders, crown
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.runs import Run
from boaw_mlops.workflow.evaluation import Candidate, Evaluation, fair_rows
from boaw_mlops.workflow.prediction import FeatureTables

_WITHOUT_ROWS = "Give DATA on which to compare, or promote without a comparison with --force."


class Comparison(Record):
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


def promote(
    name: str,
    corpus: Path | str | None = None,
    *,
    data: DataSettings | None = None,
    split: str | None = None,
    skip_unknown: bool = False,
    features: FeatureTables | None = None,
    force: bool = False,
    jobs: int | None = None,
) -> Comparison:
    """Score a name's champion and challenger, and move ``champion`` on evidence of a gain.

    Without `corpus`, the rows are the test split of the challenger's own. Rows that either model
    was trained on are left out. `force` moves the alias whatever the evidence. The other
    arguments are those of `evaluate`.
    """
    check_name(name)
    data, cache = data or DataSettings(), Cache.default()
    if corpus is None and (data != DataSettings() or split or features):
        raise InputError("These options describe DATA. Give it too, or leave them out.")
    with connect() as client, local_workers(jobs) as workers:
        champion, challenger = map(Candidate.load, contenders(client, name))
        _check_comparable(champion, challenger)
        if corpus is None:
            try:
                whole = own_test_split(challenger.version, cache, workers)
                rows = fair_rows(whole, [champion, challenger], "test", skip_unknown=False)
            except InputError as error:
                if not force:
                    raise InputError(f"{error}\n{_WITHOUT_ROWS}") from None
                return _force(champion.version, challenger.version, str(error))
        else:
            champion, challenger = (c.for_other_corpus(features) for c in (champion, challenger))
            kind = challenger.model.task.kind
            whole = load_test_corpus(Path(corpus), data, task=kind, cache=cache, workers=workers)
            rows = fair_rows(whole, [champion, challenger], split, skip_unknown=skip_unknown)
        return _compare(champion, challenger, rows, cache, workers, force)


def _check_comparable(champion: Candidate, challenger: Candidate) -> None:
    def job(candidate: Candidate) -> str:
        task = candidate.model.task
        if isinstance(task, Classification):
            return f"has the classes {list(task.classes)}"
        return "does regression"

    if job(champion) != job(challenger):
        new = challenger.version
        raise InputError(
            f"The two cannot be compared: the champion {job(champion)}, but the challenger "
            f"{job(challenger)}. To replace the champion all the same, run: "
            f"boaw register {new.origin.info.run_id} --name {new.name!r} --alias champion"
        )


def _compare(
    champion: Candidate,
    challenger: Candidate,
    rows: Corpus,
    cache: Cache,
    workers: Workers,
    force: bool,
) -> Comparison:
    before, old = champion.score(rows, cache, workers)
    after, new = challenger.score(rows, cache, workers)
    paired = (new.task, new.targets, new.outputs, old.outputs)
    difference = after.score - before.score
    interval = difference_interval(*paired, rows.speakers) if all(rows.speakers) else None
    evidence = Evidence.of(*paired, [u.speaker or str(u.path) for u in rows.utterances])
    reason = _reason(evidence, difference, unnamed=rows.speakers.count(""))
    forced = force and not evidence.suffices
    run = _run(champion.version, challenger.version, before.run_id, after.run_id, forced)
    with run.active():
        log_rows(run, rows, [champion.version, challenger.version])
        for role, result in (("champion", before), ("challenger", after)):
            run.log(
                metrics={f"{role}_{result.metric}": result.score},
                tags={f"boaw.{role}_evaluation": result.run_id},
            )
        figures = evidence.model_dump(exclude_none=True) | interval_ends("difference", interval)
        run.log(metrics={"difference": difference, **figures})
        outcome = Comparison(
            run_id=run.id,
            promoted=force or evidence.suffices,
            forced=forced,
            reason=reason,
            difference=difference,
            interval=interval,
            evidence=evidence,
            champion=before,
            challenger=after,
        )
        return _conclude(run, champion.version, challenger.version, outcome)


def _force(champion: Version, challenger: Version, obstacle: str) -> Comparison:
    run = _run(champion, challenger, obstacle)
    reason = f"The two were not compared. {obstacle}"
    with run.active():
        outcome = Comparison(run_id=run.id, promoted=True, forced=True, reason=reason)
        return _conclude(run, champion, challenger, outcome)


def _run(champion: Version, challenger: Version, *key: object) -> Run:
    title = f"comparison: v{challenger.number} against v{champion.number}"
    return challenger.run(digest(champion.uri, challenger.uri, key), title, "comparison")


def _conclude(run: Run, champion: Version, challenger: Version, outcome: Comparison) -> Comparison:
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


def _reason(evidence: Evidence, difference: float, unnamed: int) -> str:
    if difference < TIE:
        return "The challenger does not score higher."
    if evidence.p_value is None:
        return "The challenger leads, but one speaker cannot show that it would on other voices."
    reason = (
        f"The challenger's lead {'is more than' if evidence.suffices else 'may be'} chance: "
        f"p = {evidence.p_speakers:.2g} paired by speaker ({evidence.speakers} of them) and "
        f"p = {evidence.p_utterances:.2g} by utterance. Both must be at most {evidence.level}."
    )
    if unnamed:
        reason += (
            f" {unnamed} rows name no speaker, so each of their recordings counted as one. "
            "If recordings share a voice, that overstates the evidence."
        )
    return reason
