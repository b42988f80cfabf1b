"""From a corpus to a model and its results: tune on the training rows, then meet the test rows."""

import logging
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.records import Array
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.frontends import Voiceprint
from boaw_mlops.frontends.base import BaseFrontEnd
from boaw_mlops.frontends.extraction import extract
from boaw_mlops.frontends.frames import FrameFile, Pieces
from boaw_mlops.learning.speakers import SpeakerSpace
from boaw_mlops.learning.units import Units
from boaw_mlops.model.predictor import VOICEPRINT, Model, SpeakerScaling, prefer_groups
from boaw_mlops.model.screening import Screening, unless_declined
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.deciding import task_for, with_threshold
from boaw_mlops.training.folding import rows_in, search_folds
from boaw_mlops.training.gating import fit_gate
from boaw_mlops.training.lengths import learn_lengths
from boaw_mlops.training.problem import Problem
from boaw_mlops.training.results import Predictions, Results
from boaw_mlops.training.study import Storage, Studies
from boaw_mlops.training.testing import Exam
from boaw_mlops.training.trials import TrialLog
from boaw_mlops.training.tuning import Tuned, tune
from boaw_mlops.training.variants import CONDITION_VARIANTS, Variants, bounded_sample
from boaw_mlops.waveform.cuts import Lengths
from boaw_mlops.waveform.degradations import Copy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Material:
    """The train and dev utterances in all their variants. Outer folds use parts of the same."""

    variants: Variants
    lengths: Lengths
    frames: Mapping[str, FrameFile]
    pieces: Pieces


@dataclass(frozen=True)
class Trainer:
    name: str
    settings: Settings
    copies: Sequence[Copy]
    cache: Cache
    storage: Storage
    workers: Workers

    def exam(self, model: Model, variants: Variants, *, every_stream: bool = False) -> Exam:
        wanted = None if every_stream else model.needed_frontends(cluster_speakers=False)
        frames, pieces = self._frames(variants, model.lengths, wanted)
        return Exam(model, variants.corpus, frames, pieces, self.cache, self.workers)

    def material(self, corpus: Corpus) -> Material:
        training = corpus.only("train", "dev")
        variants = Variants.of(training, self.copies)
        if not any(corpus.only("test").labels):  # Then the folds are scored under the conditions.
            held_out = np.concatenate([f.held_out for f in search_folds(training, self.settings)])
            variants = variants.with_conditions(self._sample(training, held_out))
        log.info("Extracting features")
        return self.cut_like(training, variants)

    def cut_like(self, examples: Corpus, variants: Variants) -> Material:
        """Hear all variants in pieces that are like these utterances."""
        lengths = learn_lengths(examples, self.settings, self.cache, self.workers)
        return Material(variants, lengths, *self._frames(variants, lengths))

    def train(
        self,
        material: Material,
        folds: Sequence[Fold],
        test: Corpus,
        record: Callable[[str], TrialLog] | None = None,
    ) -> Results:
        """Search and fit on the rows of `folds` alone.

        `record` gives the log for the trials with ``global`` or ``speaker`` scaling. Without it,
        as for an outer fold, no trial is kept and no condition is simulated.
        """
        problem, names = self._problem(material, folds), dict[str, str]()

        def search(problem: Problem, scaling: str) -> Tuned:
            evaluators = [
                StreamEvaluator(name, s, material.frames[name], problem, self.cache, self.workers)
                for name, s in self.settings.streams.items()
            ]
            studies = Studies(None, self.name, self.settings.seed, lambda *_: "")
            if record:
                studies = replace(studies, storage=self.storage, log=record(scaling))
            tuned = tune(evaluators, self.settings.search, studies)
            names.update({f"{scaling}.{subject}": name for subject, name in studies.names.items()})
            return tuned

        plain = main = search(problem, "global")
        if self.settings.speaker_scaling:
            log.info("Searching again, with speaker-wise scaling")
            minimum = self.settings.min_speaker_utterances
            main = search(replace(problem, min_speaker_utterances=minimum), "speaker")
        model, cv = self._assemble(material, problem, plain, main)

        exam, robustness = self.exam(model, Variants.of(test), every_stream=True), {}
        if record and not model.tables:  # The user's features cannot degrade.
            robustness = self._robustness(model, test, material, problem, plain)
        return Results(
            settings=self.settings,
            training=material.variants.source,
            folds=folds,
            model=model,
            streams={name: exam.tested(name, stream) for name, stream in main.streams.items()},
            fusion_trials=main.fusion_trials,
            cv=cv,
            test=exam.predictions(test.speakers),
            robustness=robustness,
            speakers=exam.without_speakers(),
            warnings=[warning for stream in main.streams.values() for warning in stream.warnings],
            globally_scaled=plain.streams,
            studies=names,
        )

    def _problem(self, material: Material, folds: Sequence[Fold]) -> Problem:
        variants, pieces = material.variants, material.pieces
        task = task_for(variants.source.take(rows_in(folds)), self.settings)
        rows = variants.rows(pieces, per_speaker=task.per_speaker)
        targets = task.targets(variants.corpus.labels)[pieces.owners]
        return Problem(task, targets, rows, folds, self.settings.seed)

    def _assemble(
        self, material: Material, problem: Problem, plain: Tuned, main: Tuned
    ) -> tuple[Model, Predictions]:
        """Give the model and its held-out predictions. `main` differs with speaker scaling."""
        settings, source, frames = self.settings, material.variants.source, material.frames
        training, by_speaker = source.take(problem.utterances), None
        if main is not plain:
            of_pieces = frames[VOICEPRINT].open().values[problem.originals]
            voiceprints = problem.rows.by_utterance(problem.originals).pool(of_pieces)
            by_speaker = SpeakerScaling(
                fusion=main.fusion,
                min_utterances=settings.min_speaker_utterances,
                voiceprint=Voiceprint(),
                space=SpeakerSpace.fit(voiceprints, training.speakers, training.labels),
                guarded=settings.spare_one_mood,
            )
        scored, lengths = source.take(problem.held_out_utterances()), material.lengths
        alone = Predictions(problem.task, scored.utterances, problem.of_utterances(plain.cv))
        gate = fit_gate(settings, source, frames, lengths, problem, self.cache, self.workers)
        model = Model(
            task=problem.task,
            frontends={name: stream.frontend for name, stream in settings.streams.items()},
            widths={name: stream.width for name, stream in main.streams.items()},
            fusion=plain.fusion,
            by_speaker=by_speaker,
            preparation=settings.audio,
            lengths=lengths,
            screening=Screening(gate=gate, answers_silence=_has_silent_class(material, problem)),
            shifts=alone.speaker_shifts(),
        ).slimmed()
        groups = model.groups(scored.speakers, alone.outputs)
        outputs = prefer_groups(alone.outputs, problem.of_utterances(main.cv), groups)
        cv = with_threshold(replace(alone, outputs=outputs), settings)
        return model.model_copy(update={"task": cv.task}), cv

    def _frames(
        self, variants: Variants, lengths: Lengths, wanted: Container[str] | None = None
    ) -> tuple[dict[str, FrameFile], Pieces]:
        settings = self.settings
        frontends: dict[str, BaseFrontEnd] = {n: s.frontend for n, s in settings.streams.items()}
        if settings.speaker_scaling:
            frontends[VOICEPRINT] = Voiceprint()
        frontends = {name: f for name, f in frontends.items() if wanted is None or name in wanted}
        if not (corpus := variants.corpus):
            return {}, Pieces(*np.empty((4, 0), int))
        work = corpus.utterances, list(frontends.values()), self.cache, self.workers
        files, pieces = extract(*work, settings.audio, variants.degradations, lengths)
        return dict(zip(frontends, files, strict=True)), pieces

    def _sample(self, corpus: Corpus, rows: Array) -> Array:
        return bounded_sample(corpus, rows, self.settings.robustness_clips, self.settings.task)

    def _robustness(
        self, model: Model, test: Corpus, material: Material, problem: Problem, tuned: Tuned
    ) -> dict[str, Predictions]:
        if not any(test.labels):
            frames = {name: file.open() for name, file in material.frames.items()}
            status = model.screen(frames, material.pieces).piece_status[problem.held_out]
            outputs, source = unless_declined(tuned.cv, status), material.variants.source
            return {
                name: Predictions(
                    model.task, source.take(rows).utterances, problem.of_utterances(outputs, number)
                )
                for name, number in CONDITION_VARIANTS.items()
                if len(rows := problem.held_out_utterances(number))
            }
        sample = self._sample(test, np.flatnonzero(list(map(bool, test.labels))))
        variants = Variants(test, {}).with_conditions(sample)
        outputs = self.exam(model, variants).predictions().outputs
        return {
            name: Predictions(model.task, test.take(sample).utterances, outputs[own])
            for name, number in CONDITION_VARIANTS.items()
            if (own := variants.numbers == number).any()
        }


def _has_silent_class(material: Material, problem: Problem) -> bool:
    if problem.task.kind != "classification":
        return False
    rows = problem.originals
    classes = Units.of(problem.targets[rows], problem.rows.shares[rows])
    return bool(classes.pool(material.pieces.silent[rows, None] * 1.0).max() > 0.5)
