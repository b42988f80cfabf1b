"""Nested cross-validation: the whole search, repeated without each outer fold's speakers."""

import logging

import numpy as np

from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.tracking.journal import log_scores
from boaw_mlops.tracking.runs import Run
from boaw_mlops.training.folding import nested_corpora
from boaw_mlops.training.results import Predictions
from boaw_mlops.training.summary import Summary
from boaw_mlops.workflow.training import Trainer

log = logging.getLogger(__name__)


def nested_predictions(trainer: Trainer, whole: Corpus, n_folds: int, parent: Run) -> Predictions:
    corpora, parts = nested_corpora(whole, trainer.settings, n_folds), []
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
