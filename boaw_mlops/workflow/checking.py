"""Read and audit a corpus, and plan the work on it, as every job does first."""

from dataclasses import replace
from itertools import compress, product

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.progress import doing
from boaw_mlops.base.workers import Workers, local_workers
from boaw_mlops.config.settings import Settings, load_settings
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.findings import merged_notes
from boaw_mlops.corpus.loading import load_corpus
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.extraction import look_up
from boaw_mlops.frontends.table import row_keys
from boaw_mlops.training.lengths import audit_preparation
from boaw_mlops.training.planning import Plan
from boaw_mlops.training.variants import copies_for


@using_cache()
def check(data: Data, settings: Settings | None = None, *, jobs: int | None = None) -> Corpus:
    """Give the corpus that a job would use, or raise `InputError` with every problem in it."""
    with local_workers(jobs) as workers:
        return plan_job(data, settings or load_settings(), Cache.default(), workers).corpus


@doing("checking the audio")
def plan_job(data: Data, settings: Settings, cache: Cache, workers: Workers) -> Plan:
    corpus = load_corpus(
        data,
        settings.data,
        task=settings.task,
        seed=settings.split_seed,
        hold_out_test=not (settings.outer_folds or settings.leave_corpus_out),
        cache=cache,
        workers=workers,
    )
    plan = Plan.of(corpus, settings)
    notes = {
        target: audit_preparation(plan.training.for_target(target).labelled(), own, cache, workers)
        for target, own in settings.by_target().items()
    }
    warnings = *plan.corpus.warnings, *merged_notes(notes)
    _check_feature_tables(corpus, settings, cache)
    copies = copies_for(settings, cache, workers)
    return replace(plan, corpus=replace(corpus, warnings=warnings), copies=copies)


def _check_feature_tables(corpus: Corpus, settings: Settings, cache: Cache) -> None:
    """Extract the parts that training and testing ask for, which then find them in the cache."""
    tables = [s.frontend for s in settings.streams.values() if isinstance(s.frontend, FeatureTable)]
    training, test = corpus.only("train", "dev"), corpus.only("test")
    if tables:
        row_keys(corpus.utterances)  # A test row must not get a training row's features either.
    problems = []
    for table, part in product(tables, filter(None, (training, test))):
        try:
            file = look_up(table, part.utterances, cache)
            for target in training.targets if part is training else ():
                labels = training.for_target(target).labels
                table.refuse_labels(compress(file.open(), labels), list(filter(None, labels)))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n\n".join(dict.fromkeys(problems)))
