"""The challenger against the champion, on the same rows."""

from dataclasses import replace
from pathlib import Path

from boaw_mlops.cache import Cache
from boaw_mlops.corpus.loading import load_test_corpus
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.learning.intervals import Interval, difference_interval
from boaw_mlops.learning.scorecard import interval_ends
from boaw_mlops.learning.tasks import Classification
from boaw_mlops.records import Record, digest
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.evaluations import log_rows
from boaw_mlops.tracking.registry import check_name
from boaw_mlops.tracking.versions import Version, contenders, crown
from boaw_mlops.workers import Workers, local_workers
from boaw_mlops.workflow.checking import audited_corpus
from boaw_mlops.workflow.scoring import Candidate, Evaluation, fair_rows

_TIE = 1e-9
"""Equal scores can differ by rounding, when the same recalls are summed in another order."""


class Comparison(Record):
    run_id: str
    promoted: bool
    difference: float
    """The challenger's score less the champion's."""
    interval: Interval | None
    """Of the difference, paired by speaker."""
    champion: Evaluation
    """The champion before the comparison."""
    challenger: Evaluation


def promote(
    name: str,
    corpus: Path | str | None = None,
    *,
    data: DataSettings | None = None,
    split: str | None = None,
    skip_unknown: bool = False,
    features: Path | str | None = None,
    jobs: int | None = None,
) -> Comparison:
    """Score a name's champion and challenger, and move ``champion`` if the challenger is ahead.

    Without `corpus`, the rows are the test split of the challenger's own. Rows that either model
    was trained on are left out. The other arguments are those of `evaluate`.
    """
    check_name(name)
    data, cache = data or DataSettings(), Cache.default()
    if corpus is None and (data != DataSettings() or split or features):
        raise InputError("These options describe DATA. Give it too, or leave them out.")
    with connect() as client, local_workers(jobs) as workers:
        champion, challenger = map(Candidate.load, contenders(client, name))
        _check_comparable(champion, challenger)
        if corpus is None:
            whole = _own_corpus(challenger.version, cache, workers)
        else:
            champion, challenger = (c.for_other_corpus(features) for c in (champion, challenger))
            kind = challenger.model.task.kind
            whole = load_test_corpus(Path(corpus), data, task=kind, cache=cache, workers=workers)
        rows = fair_rows(whole, [champion, challenger], split, skip_unknown=skip_unknown)
        return _compare(champion, challenger, rows, cache, workers)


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


def _own_corpus(version: Version, cache: Cache, workers: Workers) -> Corpus:
    """Read the corpus as the version's run did, which also finds an automatic test split again."""
    path, remedy = version.corpus_path, "Give DATA on which to compare."
    try:
        corpus = audited_corpus(path, version.settings(), cache, workers)
    except InputError as error:
        raise InputError(f"Cannot read the challenger's corpus. {remedy}\n{error}") from None
    if corpus.digest != version.corpus_digest:
        raise InputError(f"{path} has changed since the challenger was trained on it. {remedy}")
    if not any(corpus.only("test").labels):
        raise InputError(f"The challenger's corpus {path} has no labelled test rows. {remedy}")
    return replace(corpus, warnings=())  # They were about training, and its run has them.


def _compare(
    champion: Candidate, challenger: Candidate, rows: Corpus, cache: Cache, workers: Workers
) -> Comparison:
    before, old = champion.score(rows, cache, workers)
    after, new = challenger.score(rows, cache, workers)
    difference, interval = after.score - before.score, None
    if all(rows.speakers):
        interval = difference_interval(
            new.task, new.targets, new.outputs, old.outputs, rows.speakers
        )
    promoted = difference > _TIE
    title = f"comparison: v{challenger.version.number} against v{champion.version.number}"
    run = challenger.version.run(digest(before.run_id, after.run_id), title, "comparison")
    with run.active():
        log_rows(run, rows, [champion.version, challenger.version])
        for role, result in (("champion", before), ("challenger", after)):
            run.log(
                {role: result.model_uri},
                {f"{role}_{result.metric}": result.score},
                {f"boaw.{role}_evaluation": result.run_id},
            )
        if promoted:
            crown(challenger.version, champion.version)
        run.log(
            metrics={"difference": difference, **interval_ends("difference", interval)},
            tags={"boaw.promoted": str(promoted).lower()},
        )
    return Comparison(
        run_id=run.id,
        promoted=promoted,
        difference=difference,
        interval=interval,
        champion=before,
        challenger=after,
    )
