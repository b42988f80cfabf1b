"""The whole job: audit, search, final ensemble, test score, report and registration.

Each stage keeps what it finishes under a key made from its inputs. So there is no separate code
for resuming: the same call finds the same run and passes quickly over what is done.
"""

import logging
import os
from collections.abc import Iterator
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
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.registry import publishing
from boaw_mlops.registry.probes import Probe, Probes
from boaw_mlops.report.page import write_report
from boaw_mlops.tracking import journal
from boaw_mlops.tracking.borrowing import borrow
from boaw_mlops.tracking.connection import connect, lock, project_folder
from boaw_mlops.tracking.runs import Run, find_or_create_run
from boaw_mlops.training.deciding import task_for
from boaw_mlops.training.folding import outer_folds, rows_in, search_folds
from boaw_mlops.training.results import Predictions, Results
from boaw_mlops.training.study import open_storage
from boaw_mlops.training.summary import JobSummary
from boaw_mlops.training.trainer import Trainer
from boaw_mlops.training.variants import Variants, copies_for
from boaw_mlops.workflow.checking import audited_corpus

log = logging.getLogger(__name__)

_N_PROBES = 12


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
        corpus = audited_corpus(data, settings, cache, workers)
        for warning in corpus.warnings:
            log.warning(warning)
        settings = settings.sized_for(corpus.only("train", "dev"))
        copies = copies_for(settings, cache, workers)
        # Only now, so that a bad manifest is refused before an encoder is downloaded.
        pinned = {key: stream.pinned() for key, stream in settings.streams.items()}
        settings, lineage = borrow(settings.model_copy(update={"streams": pinned}), corpus, cache)
        key = digest(_job_key(name, settings, corpus), copies)
        waiting = "The same job is already running. Waiting for its result."
        with lock(key, waiting), connect("create") as client, open_storage() as storage:
            trainer = Trainer(name, settings, copies, cache, storage, workers)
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
                    parent.log(tags=lineage | journal.data_tags(data))
                    _train_and_log(trainer, corpus, parent)
                    parent.log(tags={publishing.TRAINED: "true"})
                log.info("Checking and registering the model")
                model_uri = publishing.register_run(client, parent.id, name)
            return publishing.read_summary(parent).model_copy(update={"model_uri": model_uri})


def _job_key(name: str, settings: Settings, corpus: Corpus) -> str:
    frontends = [s.frontend.identity() for s in settings.streams.values()]
    project = f"{project_folder()}{os.sep}"  # A job stays the same when its folder moves.
    listed = corpus.utterances
    paths = [str(u.path).removeprefix(project) for u in listed]
    rows = [(u.file, u.start, u.end, u.channel, u.corpus, sorted(u.extras.items())) for u in listed]
    return digest(code_digest(), name, settings, frontends, corpus.digest, paths, rows)


def _train_and_log(trainer: Trainer, corpus: Corpus, parent: Run) -> None:
    journal.log_inputs(parent, trainer.settings, corpus)
    results = _train(trainer, corpus, parent)
    for warning in results.warnings:
        log.warning(warning)
    results = replace(results, warnings=[*corpus.warnings, *results.warnings])

    log.info("Logging the seed models and the report")
    summary, backlog = JobSummary.of(results, parent.id), trainer.storage.backlog
    backlog.add(partial(journal.log_members, parent, results))
    with parent.artifacts() as folder:
        write_report(results, trainer.name, folder, parent.id)
        journal.write_predictions(results, folder)
        probes = Probes(probes=tuple(_probes(trainer, results)))
        publishing.write_ensemble(results.model, probes, summary, folder)
        backlog.wait()
    journal.log_scores(parent, results, summary)


def _train(trainer: Trainer, corpus: Corpus, parent: Run) -> Results:
    settings, material = trainer.settings, trainer.material(corpus)
    training = material.variants.source
    folds, metric = search_folds(training, settings), task_for(training, settings).metric
    log.info("Searching, on %s", "the dev split" if len(folds) == 1 else f"{len(folds)} folds")
    results = trainer.train(
        material,
        folds,
        corpus.only("test"),
        lambda scaling: partial(journal.log_trial, parent, settings, metric, scaling),
    )
    parts, outer = [], outer_folds(corpus, settings)
    for number, fold in enumerate(outer, start=1):
        log.info("Searching again: %s (%d of %d)", fold.name, number, len(outer))
        trainer.storage.backlog.wait()  # It adds children too.
        run = parent.child(fold.test.digest, fold.name, "outer fold")
        with run.active():
            if settings.leave_corpus_out:  # Its lengths may be unlike those of the others.
                material = trainer.cut_like(training.take(rows_in(fold.inner)), material.variants)
            inner = trainer.train(material, fold.inner, fold.test)
            journal.log_scores(run, inner, JobSummary.of(inner, run.id))
        parts.append(inner.test)
    nested = Predictions.joined(results.task, parts) if parts else None
    return replace(results, nested=nested, n_outer_folds=len(outer))


def _probes(trainer: Trainer, results: Results) -> Iterator[Probe]:
    """Pick evaluated utterances for the registry's check: some singly, and one whole speaker."""
    model, known, speakers = results.model, results.test, results.speakers
    if not known.utterances:
        corpus = results.training
        exam = trainer.exam(model, Variants.of(corpus), every_stream=True)
        known, speakers = exam.predictions(corpus.speakers), exam.without_speakers()
    utterances = known.utterances
    alone = (speakers.single if speakers else known).outputs
    singly = model.answer(alone, (), known.status)
    for row in range(0, len(utterances), -(-len(utterances) // _N_PROBES)):
        yield Probe.of(utterances[row], singly.iloc[row], by_speaker=False)
    if groups := model.groups([u.speaker for u in utterances], alone):
        together = model.answer(known.outputs, groups, known.status)
        for row in min(groups, key=len):
            yield Probe.of(utterances[row], together.iloc[row], by_speaker=True)
