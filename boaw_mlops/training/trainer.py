"""From a corpus to a model and its results: tune on the training rows, then meet the test rows."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.frontends import FrontEnd, Voiceprint
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.learning.speakers import SpeakerSpace
from boaw_mlops.learning.tasks import Classification, Regression, Task
from boaw_mlops.model.predictor import VOICEPRINT, Model, SpeakerScaling, prefer_groups
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.folding import search_folds
from boaw_mlops.training.problem import Problem, Rows
from boaw_mlops.training.results import Predictions, Results
from boaw_mlops.training.study import Storage, Studies
from boaw_mlops.training.testing import Exam
from boaw_mlops.training.trials import TrialLog
from boaw_mlops.training.tuning import Tuned, tune

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trainer:
    name: str
    settings: Settings
    cache: Cache
    storage: Storage
    workers: Workers
    local: Workers
    """For work on fitted models, which would be costly to send to a cluster."""

    def task(self, labels: Sequence[str]) -> Task:
        if self.settings.task == "regression":
            return Regression.of(labels, rounded=self.settings.round)
        return Classification.of(labels)

    def frames(self, corpus: Corpus) -> dict[str, FrameFile]:
        frontends: dict[str, FrontEnd] = {n: s.frontend for n, s in self.settings.streams.items()}
        if self.settings.speaker_scaling:
            frontends[VOICEPRINT] = Voiceprint()
        if not corpus:
            return {}
        files = extract(corpus.utterances, list(frontends.values()), self.cache, self.workers)
        return dict(zip(frontends, files, strict=True))

    def train(self, corpus: Corpus, record: Callable[[str], TrialLog]) -> Results:
        """`record` gives the log for the trials with ``global`` or ``speaker`` scaling."""
        settings, training, test = self.settings, corpus.only("train", "dev"), corpus.only("test")
        task, rows = self.task(training.labels), Rows.of(training.speakers)
        folds = search_folds(training, settings)
        problem = Problem(task, task.targets(training.labels), rows, folds, settings.seed)
        log.info("Extracting features")
        frames, test_frames = self.frames(training), self.frames(test)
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
            voiceprints = frames[VOICEPRINT].open().values
            by_speaker = SpeakerScaling(
                fusion=main.fusion,
                min_utterances=minimum,
                voiceprint=Voiceprint(),
                space=SpeakerSpace.fit(voiceprints, training.speakers, training.labels),
            )
        frontends = {name: stream.frontend for name, stream in settings.streams.items()}
        widths = {name: stream.width for name, stream in main.streams.items()}
        model = Model.of(task, frontends, widths, plain.fusion, by_speaker)

        held_out = training.take(problem.held_out)
        cv = prefer_groups(plain.cv, main.cv, model.groups(held_out.speakers))
        exam = Exam(model, test, test_frames, self.cache, self.local)
        return Results(
            settings=settings,
            training=training,
            folds=folds,
            model=model,
            streams={name: exam.tested(name, stream) for name, stream in main.streams.items()},
            fusion_trials=main.fusion_trials,
            cv=Predictions(task, held_out.utterances, cv),
            test=exam.predictions(test.speakers),
            speakers=exam.without_speakers(),
            warnings=[*corpus.warnings, *(w for s in main.streams.values() for w in s.warnings)],
            globally_scaled=plain.streams,
            studies=names,
        )
