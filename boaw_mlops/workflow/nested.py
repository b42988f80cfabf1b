"""Nested cross-validation: the whole search, repeated without each outer fold's speakers."""

import logging
from dataclasses import replace

import numpy as np

from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import InputError
from boaw_mlops.records import Array
from boaw_mlops.results import Predictions
from boaw_mlops.summary import Summary
from boaw_mlops.tracking.journal import log_scores
from boaw_mlops.tracking.runs import Run
from boaw_mlops.workflow.training import Trainer

log = logging.getLogger(__name__)


def outer_corpora(trainer: Trainer, corpus: Corpus, n_folds: int) -> list[Corpus]:
    """Give one corpus for each outer fold, in which that fold is the test split."""
    if corpus.only("dev"):
        raise InputError(
            "--outer-folds scores a search by cross-validation, but this corpus would be searched "
            "on its dev split. Call the dev rows train, or pass --split-column ''."
        )
    training = corpus.only("train")

    def with_test(rows: Array) -> Corpus:
        held_out = set(rows.tolist())
        utterances = tuple(
            replace(utterance, split="test" if row in held_out else "train")
            for row, utterance in enumerate(training.utterances)
        )
        return Corpus(corpus.source, utterances)

    corpora = [with_test(fold.held_out) for fold in trainer.folds(training, n_folds)]
    for each in corpora:
        try:
            trainer.folds(each.only("train"), trainer.settings.folds)
        except InputError as error:
            raise InputError(
                f"With --outer-folds {n_folds}, too few speakers are left for the inner search. "
                f"Use more outer folds, or leave the option out. {error}"
            ) from None
    return corpora


def nested_predictions(trainer: Trainer, corpora: list[Corpus], parent: Run) -> Predictions:
    parts = []
    for number, corpus in enumerate(corpora, start=1):
        log.info("Outer fold %d of %d", number, len(corpora))
        run = parent.child(corpus.digest, f"outer fold {number}", "outer fold")
        with run.active():
            results = trainer.train(corpus, run)
            log_scores(run, results, Summary.of(results, run.id))
        parts.append(results.test)
    utterances = [utterance for part in parts for utterance in part.utterances]
    task = trainer.task([utterance.label for utterance in utterances])
    return Predictions(task, utterances, np.concatenate([part.outputs for part in parts]))
