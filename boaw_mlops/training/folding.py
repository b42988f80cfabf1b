"""The folds that a run's settings give a corpus, plain and nested."""

from contextlib import suppress
from dataclasses import replace

from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.folds import Fold, make_folds
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError


def search_folds(training: Corpus, settings: Settings) -> list[Fold]:
    return _folds(training, settings, settings.folds)


def nested_corpora(corpus: Corpus, settings: Settings, n_folds: int) -> list[Corpus]:
    """Give one corpus for each outer fold, in which that fold is the test split."""
    if corpus.only("dev"):
        raise InputError(
            "--outer-folds scores a search by cross-validation, but this corpus would be searched "
            "on its dev split. Call the dev rows train, or pass --split-column ''."
        )
    try:
        return _nest(corpus, settings, n_folds)
    except InputError as error:
        other = workable_outer_folds(corpus, settings)
        raise InputError(
            f"With --outer-folds {n_folds}, too few speakers are left for the inner search. "
            f"{f'Use --outer-folds {other}' if other else 'Add speakers'}, or leave the option "
            f"out. {error}"
        ) from None


def workable_outer_folds(corpus: Corpus, settings: Settings) -> int | None:
    """Give a value of ``--outer-folds`` that a run would accept, if there is one."""
    # Borrowed codebooks may have been learnt from audio that nested CV would score.
    if not corpus.only("dev") and not settings.codebook:
        for n_folds in (5, 10, len(set(corpus.speakers))):
            with suppress(InputError):
                return len(_nest(corpus, settings, n_folds))
    return None


def _nest(corpus: Corpus, settings: Settings, n_folds: int) -> list[Corpus]:
    training, corpora = corpus.only("train"), []
    for fold in _folds(training, settings, n_folds):
        search_folds(training.take(fold.train), settings)  # May refuse.
        held_out = set(fold.held_out.tolist())
        utterances = tuple(
            replace(utterance, split="test") if row in held_out else utterance
            for row, utterance in enumerate(training.utterances)
        )
        corpora.append(Corpus(corpus.source, utterances))
    return corpora


def _folds(training: Corpus, settings: Settings, max_folds: int) -> list[Fold]:
    stratify = settings.task == "classification"
    return make_folds(training, stratify=stratify, seed=settings.seed, max_folds=max_folds)
