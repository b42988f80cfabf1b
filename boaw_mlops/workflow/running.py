"""The whole job: audit, search, final ensemble, test score, report and registration.

Each stage keeps what it finishes under a key made from its inputs. So there is no separate code
for resuming: the same call finds the same run and passes quickly over what is done.
"""

import logging
import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.dask import cluster_workers
from boaw_mlops.base.provenance import code_digest
from boaw_mlops.base.records import digest
from boaw_mlops.base.workers import local_workers
from boaw_mlops.config.settings import Settings, load_settings
from boaw_mlops.corpus.data import Data, home
from boaw_mlops.registry import publishing
from boaw_mlops.registry.probes import Probes
from boaw_mlops.report.page import write_report
from boaw_mlops.tracking import run_tree
from boaw_mlops.tracking.borrowing import borrow
from boaw_mlops.tracking.connection import connect, lock, project_folder
from boaw_mlops.tracking.runs import Run, find_or_create_run
from boaw_mlops.training.assessing import Assessor, assess
from boaw_mlops.training.folding import rows_in
from boaw_mlops.training.planning import Plan
from boaw_mlops.training.results import Predictions, Results
from boaw_mlops.training.study import open_storage
from boaw_mlops.training.summary import JobSummary
from boaw_mlops.training.trainer import Trainer
from boaw_mlops.training.variants import Extractor
from boaw_mlops.workflow.checking import plan_job

log = logging.getLogger(__name__)


@using_cache()
def run(
    data: Data,
    settings: Settings | None = None,
    *,
    name: str | None = None,
    experiment: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> JobSummary:
    """Tune, train, test, track and register a model for a manifest, a folder or a DataFrame.

    A list of them is several corpora, or the splits of one.

    `name` is that of the registered model; by default, the corpus folder's. It also names the
    experiment, unless `experiment` does.
    Neither `jobs` (cores) nor `scheduler` (a Dask address) changes the result.
    """
    settings, cache = settings or load_settings(), Cache.default()
    name, experiment = publishing.job_names(data, name, experiment)
    for stream in settings.streams.values():
        stream.check()
    with (
        local_workers(jobs) as local,
        cluster_workers(scheduler, home(data), cache.root)
        if scheduler
        else nullcontext(local) as workers,
    ):
        plan = plan_job(data, settings, cache, workers)
        for warning in plan.corpus.warnings:
            log.warning(warning)
        # Only now, so that a bad manifest is refused before an encoder is downloaded.
        pinned = {key: stream.pinned() for key, stream in plan.settings.streams.items()}
        settings = plan.settings.model_copy(update={"streams": pinned})
        settings, lineage = borrow(settings, plan.corpus, cache)
        key = _job_key(name, plan := replace(plan, settings=settings))
        waiting = "The same job is already running. Waiting for its result."
        with lock(key, waiting), connect("create") as client, open_storage() as storage:
            trainer = Trainer(name, settings, cache, storage, workers)
            title = f"{name}: {' + '.join(settings.streams)}"
            parent = find_or_create_run(client, experiment, key, title, "ensemble")
            trained = publishing.TRAINED in client.get_run(parent.id).data.tags
            if trained and not publishing.holds_ensemble(parent):
                log.warning("The files of run %s are missing, and are made again.", parent.id)
                parent.reopen_children("member")
                client.delete_tag(parent.id, publishing.TRAINED)
                trained = False
            if done := trained and parent.was_finished:
                log.info("This job has been done before, with the same data and settings.")
            with nullcontext() if done else parent.active():
                if not trained:
                    parent.log(tags=lineage | run_tree.data_tags(data))
                    _train_and_log(trainer, plan, parent)
                    parent.log(tags={publishing.TRAINED: "true"})
                log.info("Checking and registering the model")
                model_uri = publishing.register_run(client, parent.id, name)
            return publishing.read_summary(parent).model_copy(update={"model_uri": model_uri})


def _job_key(name: str, plan: Plan) -> str:
    frontends = [s.frontend.identity() for s in plan.settings.streams.values()]
    project = f"{project_folder()}{os.sep}"  # A job stays the same when its folder moves.
    listed = plan.corpus.utterances
    paths = [str(u.path).removeprefix(project) for u in listed]
    rows = [(u.file, u.start, u.end, u.channel, u.corpus, sorted(u.extras.items())) for u in listed]
    inputs = plan.settings, plan.copies, frontends, plan.corpus.digest, paths, rows
    return digest(code_digest(), name, inputs)


def _train_and_log(trainer: Trainer, plan: Plan, parent: Run) -> None:
    run_tree.log_inputs(parent, plan.settings, plan.corpus)
    extractor = Extractor(plan.settings, trainer.cache, trainer.workers)
    results = _fit_and_assess(trainer, extractor, plan, parent)
    for warning in results.warnings:
        log.warning(warning)
    results = replace(results, warnings=[*plan.corpus.warnings, *results.warnings])

    log.info("Logging the members and the report")
    summary, backlog = JobSummary.of(results, parent.id), trainer.storage.backlog
    backlog.add(partial(run_tree.log_members, parent, results))
    with parent.artifacts() as folder:
        write_report(results, trainer.name, folder, parent.id)
        run_tree.write_predictions(results, folder)
        assessor = Assessor.of(results.model, plan.test or plan.training, extractor)
        publishing.write_ensemble(results.model, Probes.of(assessor), summary, folder)
        backlog.wait()
    run_tree.log_scores(parent, results, summary)


def _fit_and_assess(trainer: Trainer, extractor: Extractor, plan: Plan, parent: Run) -> Results:
    """Fit the model to register, and then one for each outer fold. All share their features."""
    log.info("Extracting features")
    features, n_folds = extractor.cut_like(plan.training, plan.training_variants()), len(plan.folds)
    log.info("Searching, on %s", "the dev split" if n_folds == 1 else f"{n_folds} folds")
    log_trial = partial(run_tree.log_trial, parent, plan.settings)
    fit = trainer.fit(features, plan.folds, lambda scaling: partial(log_trial, scaling))
    results, parts = assess(fit, plan.test, extractor, conditions=True), []
    for number, fold in enumerate(plan.outer_folds, start=1):
        log.info("Searching again: %s (%d of %d)", fold.name, number, len(plan.outer_folds))
        trainer.storage.backlog.wait()  # It adds children too.
        run = parent.child(fold.test.digest, fold.name, "outer fold")
        with run.active():
            if plan.settings.leave_corpus_out:  # Its lengths may be unlike those of the others.
                others = plan.training.take(rows_in(fold.inner))
                features = extractor.cut_like(others, features.variants)
            inner = assess(
                trainer.fit(features, fold.inner), fold.test, extractor, conditions=False
            )
            run_tree.log_scores(run, inner, JobSummary.of(inner, run.id))
        parts.append(inner.test)
    nested = Predictions.joined(results.decision, parts) if parts else None
    return replace(results, nested=nested, n_outer_folds=len(parts))
