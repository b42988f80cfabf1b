"""From a corpus to a model and its results: tune on the training rows, then meet the test rows."""

import logging
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.frontends import Voiceprint
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.frontends.silence import Silence
from boaw_mlops.learning.speakers import SpeakerSpace
from boaw_mlops.learning.tasks import Classification, Regression, Task
from boaw_mlops.model.predictor import VOICEPRINT, Model, SpeakerScaling, prefer_groups
from boaw_mlops.model.screening import SILENCE, Screening, unless_declined
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.folding import search_folds
from boaw_mlops.training.gating import fit_gate
from boaw_mlops.training.problem import Problem
from boaw_mlops.training.results import Predictions, Results
from boaw_mlops.training.study import Storage, Studies
from boaw_mlops.training.testing import Exam
from boaw_mlops.training.trials import TrialLog
from boaw_mlops.training.tuning import Tuned, tune
from boaw_mlops.training.versions import CONDITION_VERSIONS, Versions, bounded_sample
from boaw_mlops.waveform.degradations import Copy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trainer:
    name: str
    settings: Settings
    copies: Sequence[Copy]
    cache: Cache
    storage: Storage
    workers: Workers
    local: Workers
    """For work on fitted models, which would be costly to send to a cluster."""

    def task(self, labels: Sequence[str]) -> Task:
        if self.settings.task == "regression":
            return Regression.of(labels, rounded=self.settings.round)
        return Classification.of(labels)

    def exam(self, model: Model, versions: Versions, *, every_stream: bool = False) -> Exam:
        wanted = None if every_stream else model.needed_frontends(cluster_speakers=False)
        return Exam(model, versions.corpus, self._frames(versions, wanted), self.cache, self.local)

    def train(self, corpus: Corpus, record: Callable[[str], TrialLog]) -> Results:
        """`record` gives the log for the trials with ``global`` or ``speaker`` scaling."""
        settings, training, test = self.settings, corpus.only("train", "dev"), corpus.only("test")
        task, folds = self.task(training.labels), search_folds(training, settings)
        versions = Versions.of(training, self.copies)
        if not any(test.labels):  # Then each fold's members are scored under the conditions.
            held_out = np.concatenate([fold.held_out for fold in folds])
            versions = versions.with_conditions(self._sample(training, held_out))
        targets = task.targets(versions.corpus.labels)
        problem = Problem(task, targets, versions.rows, folds, settings.seed)
        log.info("Extracting features")
        frames = self._frames(versions)
        names: dict[str, str] = {}

        def search(problem: Problem, scaling: str) -> Tuned:
            evaluators = [
                StreamEvaluator(name, stream, frames[name], problem, self.cache, self.workers)
                for name, stream in settings.streams.items()
            ]
            studies = Studies(self.storage, self.name, settings.seed, record(scaling))
            tuned = tune(evaluators, settings.search, studies)
            names.update({f"{scaling}.{subject}": name for subject, name in studies.names.items()})
            return tuned

        log.info("Searching, on %s", "the dev split" if len(folds) == 1 else f"{len(folds)} folds")
        plain = main = search(problem, "global")
        by_speaker = None
        if settings.speaker_scaling:
            log.info("Searching again, with speaker-wise scaling")
            minimum = settings.min_speaker_utterances
            main = search(replace(problem, min_speaker_utterances=minimum), "speaker")
            voiceprints = frames[VOICEPRINT].open().values[problem.rows.originals]
            by_speaker = SpeakerScaling(
                fusion=main.fusion,
                min_utterances=minimum,
                voiceprint=Voiceprint(),
                space=SpeakerSpace.fit(voiceprints, training.speakers, training.labels),
                guarded=settings.spare_one_mood,
            )
        originals = problem.places()
        scored = training.take(problem.held_out[originals])
        alone = Predictions(task, scored.utterances, plain.cv[originals])
        gate = fit_gate(settings, training, frames, problem, self.cache, self.local)
        model = Model(
            task=task,
            frontends={name: stream.frontend for name, stream in settings.streams.items()},
            widths={name: stream.width for name, stream in main.streams.items()},
            fusion=plain.fusion,
            by_speaker=by_speaker,
            preparation=settings.audio,
            screening=Screening(gate=gate),
            shifts=alone.speaker_shifts(),
            utterance_seconds=float(np.median([u.seconds for u in training.utterances])),
        ).slimmed()

        log.info("Testing")
        groups = model.groups(scored.speakers, alone.outputs)
        exam = self.exam(model, Versions.of(test), every_stream=True)
        if any(test.labels):
            robustness = self._tested_robustness(model, test)
        else:
            status = model.status({name: file.open() for name, file in frames.items()})
            outputs = unless_declined(plain.cv, np.asarray(status)[problem.held_out])
            robustness = _by_condition(task, versions, problem.held_out, outputs)
        return Results(
            settings=settings,
            training=training,
            folds=folds,
            model=model,
            streams={name: exam.tested(name, stream) for name, stream in main.streams.items()},
            fusion_trials=main.fusion_trials,
            cv=replace(alone, outputs=prefer_groups(alone.outputs, main.cv[originals], groups)),
            test=exam.predictions(test.speakers),
            robustness={} if model.tables else robustness,  # The user's features cannot degrade.
            speakers=exam.without_speakers(),
            warnings=[*corpus.warnings, *(w for s in main.streams.values() for w in s.warnings)],
            globally_scaled=plain.streams,
            studies=names,
        )

    def _frames(
        self, versions: Versions, wanted: Container[str] | None = None
    ) -> dict[str, FrameFile]:
        settings = self.settings
        frontends: dict[str, BaseFrontEnd] = {n: s.frontend for n, s in settings.streams.items()}
        frontends[SILENCE] = Silence()
        if settings.speaker_scaling:
            frontends[VOICEPRINT] = Voiceprint()
        frontends = {name: f for name, f in frontends.items() if wanted is None or name in wanted}
        if not (corpus := versions.corpus):
            return {}
        work = corpus.utterances, list(frontends.values()), self.cache, self.workers
        files = extract(*work, settings.audio, versions.degradations)
        return dict(zip(frontends, files, strict=True))

    def _sample(self, corpus: Corpus, rows: Array) -> Array:
        return bounded_sample(corpus, rows, self.settings.robustness_clips, self.settings.task)

    def _tested_robustness(self, model: Model, test: Corpus) -> dict[str, Predictions]:
        sample = self._sample(test, np.flatnonzero(list(map(bool, test.labels))))
        versions = Versions(test, {}).with_conditions(sample)
        outputs = self.exam(model, versions).predictions().outputs
        return _by_condition(model.task, versions, np.arange(len(outputs)), outputs)


def _by_condition(
    task: Task, versions: Versions, rows: Array, outputs: Array
) -> dict[str, Predictions]:
    """Sort the outputs of these rows of `versions` by condition."""
    numbers, corpus = versions.rows.versions[rows], versions.corpus
    return {
        name: Predictions(task, corpus.take(rows[own]).utterances, outputs[own])
        for name, number in CONDITION_VERSIONS.items()
        if (own := numbers == number).any()
    }
