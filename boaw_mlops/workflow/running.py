"""The whole job: audit, search, final ensemble, test score, report and registration.

Each stage keeps what it finishes under a key made from its inputs. So there is no separate code
for resuming: the same call finds the same run and passes quickly over what is done.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.dask import cluster_workers
from boaw_mlops.base.progress import doing, in_steps
from boaw_mlops.base.provenance import code_digest
from boaw_mlops.base.records import digest
from boaw_mlops.base.workers import local_workers
from boaw_mlops.config.settings import Settings, load_settings
from boaw_mlops.corpus.data import Data, home
from boaw_mlops.corpus.findings import merged_notes
from boaw_mlops.registry import publishing
from boaw_mlops.registry.probes import Probes
from boaw_mlops.report.page import write_report
from boaw_mlops.tracking import run_tree
from boaw_mlops.tracking.borrowing import borrow
from boaw_mlops.tracking.connection import connect, lock, project_folder
from boaw_mlops.tracking.predictions import write_predictions
from boaw_mlops.tracking.runs import Run, find_or_create_run
from boaw_mlops.training.assessing import assess
from boaw_mlops.training.folding import rows_in
from boaw_mlops.training.planning import Plan
from boaw_mlops.training.results import Predictions, Results, TrialLog
from boaw_mlops.training.study import open_storage
from boaw_mlops.training.summary import JobSummary, Summary, TargetsSummary, joined_summary
from boaw_mlops.training.targets import fit_targets, with_all_heads
from boaw_mlops.training.trainer import Trainer
from boaw_mlops.training.variants import Extractor
from boaw_mlops.workflow.checking import plan_job
from boaw_mlops.workflow.steps import describe_plan, job_steps

log = logging.getLogger(__name__)

_Begin = Callable[[str], None]
"""Begins one of the `job_steps`."""


@using_cache()
def run(
    data: Data,
    settings: Settings | None = None,
    *,
    name: str | None = None,
    experiment: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Summary:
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
        log.info("\n".join(describe_plan(plan)))
        for warning in plan.corpus.warnings:
            log.warning(warning)
        # Only now, so that a bad manifest is refused before an encoder is downloaded.
        with doing("preparing the job"):
            pinned = {key: stream.pinned() for key, stream in plan.settings.streams.items()}
            settings = plan.settings.model_copy(update={"streams": pinned})
            settings, lineage = borrow(settings, plan.corpus, cache)
            key = _job_key(name, plan := replace(plan, settings=settings))
        waiting = "The same job is already running. Waiting for its result."
        with lock(key, waiting), ExitStack() as stack:
            with doing("opening MLflow's and Optuna's stores"):
                client = stack.enter_context(connect("create"))
                storage = stack.enter_context(open_storage())
                title = f"{name}: {' + '.join(settings.streams)}"
                parent = find_or_create_run(client, experiment, key, title, "ensemble")
            trainer = Trainer(name, settings, cache, storage, workers)
            model_uri = _finish(trainer, plan, parent, lineage | run_tree.data_tags(data))
            return publishing.read_summary(parent).registered_as(model_uri)


def _finish(trainer: Trainer, plan: Plan, parent: Run, tags: Mapping[str, str]) -> str:
    """Do what earlier attempts have left of the job, and give the URI of its version."""
    client, earlier = parent.client, parent.client.get_run(parent.id).data
    trained = publishing.TRAINED in earlier.tags
    if trained and not publishing.holds_ensemble(parent):
        log.warning("The files of run %s are missing, and are made again.", parent.id)
        parent.reopen_children("member")
        client.delete_tag(parent.id, publishing.TRAINED)
        trained = False
    if trained and parent.was_finished:
        log.info("This job has been done before, with the same data and settings.")
        with doing("looking up its version"):
            return publishing.register_run(client, parent.id, trainer.name)
    if earlier.params:
        log.info("Resuming this job. What it had finished is not done again.")
    steps = job_steps(plan, trainer.workers.size, trained=trained)
    with parent.active(), in_steps(steps) as begin:
        if not trained:
            parent.log(tags=tags)
            _train_and_log(trainer, plan, parent, begin)
            parent.log(tags={publishing.TRAINED: "true"})
        begin("register")
        return publishing.register_run(client, parent.id, trainer.name)


def _job_key(name: str, plan: Plan) -> str:
    frontends = [s.frontend.identity() for s in plan.settings.streams.values()]
    project = f"{project_folder()}{os.sep}"  # A job stays the same when its folder moves.
    listed = plan.corpus.utterances
    paths = [str(u.path).removeprefix(project) for u in listed]
    rows = [(u.file, u.start, u.end, u.channel, u.corpus, sorted(u.extras.items())) for u in listed]
    votes = [u.votes for u in listed]
    inputs = plan.settings, plan.copies, frontends, plan.corpus.digest, paths, rows, votes
    return digest(code_digest(), name, inputs)


def _train_and_log(trainer: Trainer, plan: Plan, parent: Run, begin: _Begin) -> None:
    begin("extract")
    run_tree.log_inputs(parent, plan.settings, plan.corpus)
    extractor = Extractor(plan.settings, trainer.cache, trainer.workers)
    with run_tree.target_runs(parent, plan.settings) as runs:
        found = _fit_and_assess(trainer, extractor, plan, runs, begin)
        notes = merged_notes({target: results.warnings for target, results in found.items()})
        for warning in notes:
            log.warning(warning)
        warnings = [*plan.corpus.warnings, *notes]
        found = {target: replace(results, warnings=warnings) for target, results in found.items()}

        begin("report")
        summaries = {target: JobSummary.of(found[target], run.id) for target, run in runs.items()}
        summary, backlog = joined_summary(summaries, parent.id), trainer.storage.backlog
        for target, run in runs.items():
            backlog.add(partial(run_tree.log_members, run, found[target]))
        model = with_all_heads([results.model for results in found.values()])
        with parent.artifacts() as folder:
            write_report(found, trainer.name, folder, parent.id)
            write_predictions(found, plan.training, plan.folds, folder)
            probes = Probes.of(model, plan.test or plan.training, extractor)
            publishing.write_ensemble(model, probes, summary, folder)
            with doing("logging the trials and members"):
                backlog.wait()
        for target, run in runs.items():
            run_tree.log_scores(run, found[target], summaries[target])
    if isinstance(summary, TargetsSummary):
        run_tree.log_targets(parent, summary)


def _fit_and_assess(
    trainer: Trainer, extractor: Extractor, plan: Plan, runs: Mapping[str, Run], begin: _Begin
) -> dict[str, Results]:
    """Fit the model to register, and then one for each outer fold. All share their features."""
    features = extractor.cut_like(plan.training, plan.training_variants())
    begin("search")

    def trial_log(target: str, scaling: str) -> TrialLog:
        return partial(run_tree.log_trial, runs[target], plan.settings.by_target()[target], scaling)

    fits = fit_targets(trainer, features, plan.folds, trial_log)
    if plan.test:
        begin("test")
    found = assess(fits, plan.test, extractor, conditions=True)
    parts: dict[str, list[Predictions]] = defaultdict(list)
    for number, fold in enumerate(plan.outer_folds):
        begin(f"outer fold {number}")
        trainer.storage.backlog.wait()  # It adds children too.
        if plan.settings.leave_corpus_out:  # Its lengths may be unlike those of the others.
            others = plan.training.take(rows_in(fold.inner))
            features = extractor.cut_like(others, features.variants)
        fits = fit_targets(trainer, features, fold.inner)
        for target, inner in assess(fits, fold.test, extractor, conditions=False).items():
            with (run := runs[target].child(fold.test.digest, fold.name, "outer fold")).active():
                run_tree.log_scores(run, inner, JobSummary.of(inner, run.id))
            parts[target].append(inner.test)
    for target, own in parts.items():
        nested = Predictions.joined(found[target].decision, own)
        if nested.speakers:
            found[target] = replace(found[target], nested=nested, n_outer_folds=len(own))
    return found
