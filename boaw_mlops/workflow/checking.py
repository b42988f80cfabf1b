"""Read and audit a corpus, as every run does first."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.cache_limit import using_cache
from boaw_mlops.base.workers import Workers, local_workers
from boaw_mlops.config.settings import Settings, load_settings
from boaw_mlops.corpus.data import Data
from boaw_mlops.corpus.loading import load_corpus
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FeatureTable
from boaw_mlops.frontends.extraction import look_up
from boaw_mlops.frontends.table import row_keys
from boaw_mlops.learning.intervals import MIN_SPEAKERS
from boaw_mlops.learning.scaling import single_label_share
from boaw_mlops.training.deciding import check_decisions
from boaw_mlops.training.folding import outer_folds, search_folds, workable_outer_folds
from boaw_mlops.training.preparation_audit import audit_preparation
from boaw_mlops.training.variants import copies_for

_FEW_DECISIONS = 50
"""An accuracy of 80% on so many is still uncertain by 11 points either way."""


@using_cache()
def check(data: Data, settings: Settings | None = None, *, jobs: int | None = None) -> Corpus:
    """Give the corpus that a run would use, or raise `InputError` with every problem in it."""
    settings, cache = settings or load_settings(), Cache.default()
    with local_workers(jobs) as workers:
        corpus = audited_corpus(data, settings, cache, workers)
        copies_for(settings, cache, workers)  # May refuse the user's sounds.
    return corpus


def audited_corpus(data: Data, settings: Settings, cache: Cache, workers: Workers) -> Corpus:
    corpus = load_corpus(
        data,
        settings.data,
        task=settings.task,
        seed=settings.split_seed,
        hold_out_test=not (settings.outer_folds or settings.leave_corpus_out),
        cache=cache,
        workers=workers,
    )
    settings = settings.sized_for(corpus.only("train", "dev"))
    search_folds(corpus, settings)  # May refuse, as may what follows.
    notes = [*check_decisions(corpus, settings), *_nesting_advice(corpus, settings)]
    notes += audit_preparation(corpus.only("train", "dev"), settings, cache, workers)
    corpus = replace(corpus, warnings=(*corpus.warnings, *notes))
    if settings.speaker_scaling:
        _check_speaker_scaling(corpus.only("train", "dev"), settings.min_speaker_utterances)
    _check_feature_tables(corpus, settings, cache)
    return corpus


def _nesting_advice(corpus: Corpus, settings: Settings) -> Iterator[str]:
    if outer_folds(corpus, settings):
        return
    tested = len({u.speaker for u in corpus.only("test").utterances if u.label})
    few = tested < (_FEW_DECISIONS if settings.per_speaker else MIN_SPEAKERS)
    if not tested and (n_folds := workable_outer_folds(corpus, settings)):
        yield f"For an unbiased score without test labels, use --outer-folds {n_folds}."
    elif corpus.automatic_test and few and (n_folds := workable_outer_folds(corpus, settings)):
        yield (
            f"A score from {tested} test speakers is uncertain. To score all "
            f"{len(set(corpus.speakers))} speakers in turn, use --outer-folds {n_folds}."
        )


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
            if part is training:
                table.refuse_labels(file.open(), training.labels)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n\n".join(dict.fromkeys(problems)))


def _check_speaker_scaling(training: Corpus, min_utterances: int) -> None:
    if not all(training.speakers):
        raise InputError("--speaker-scaling needs the speaker of every training utterance.")
    if (share := single_label_share(training.speakers, training.labels)) > 0.5:
        raise InputError(
            f"{share:.0%} of the training utterances come from speakers with a single label. "
            "Scaling each speaker to zero mean would erase that label. Leave out --speaker-scaling."
        )
    if max(Counter(training.speakers).values()) < min_utterances:
        raise InputError(
            f"No training speaker has the {min_utterances} utterances that speaker scaling needs. "
            "Leave out --speaker-scaling, or lower min_speaker_utterances."
        )
