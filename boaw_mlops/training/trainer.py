"""From the training utterances' features to a model. Nothing here sees a test utterance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.progress import doing
from boaw_mlops.base.workers import Workers
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.splits.folds import Fold
from boaw_mlops.frontends import Voiceprint
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import Answers, Decision
from boaw_mlops.learning.speakers import SpeakerSpace
from boaw_mlops.model.head import Head, SpeakerScaling, with_scaled
from boaw_mlops.model.model import DEFAULT_HEAD, VOICEPRINT, Clustering, Model
from boaw_mlops.model.screening import Screening
from boaw_mlops.training.crossval import StreamEvaluator
from boaw_mlops.training.folding import rows_in
from boaw_mlops.training.gating import fit_gate
from boaw_mlops.training.planning import decision_for, positive_class
from boaw_mlops.training.problem import Problem
from boaw_mlops.training.results import Predictions, TrialLog
from boaw_mlops.training.study import Storage, Studies
from boaw_mlops.training.tuning import Tuned, tune
from boaw_mlops.training.variants import Features


@dataclass(frozen=True)
class Fit:
    """A model, and what its training leaves for `assess` and the report."""

    model: Model
    cv: Predictions
    features: Features
    problem: Problem
    searches: Mapping[str, Tuned]
    """Under ``global`` and, with speaker scaling, also under ``speaker``."""
    studies: Mapping[str, str]
    """Their names, by ``<scaling>.<subject>``."""


@dataclass(frozen=True)
class Trainer:
    name: str
    settings: Settings
    cache: Cache
    storage: Storage
    workers: Workers

    def fit(
        self,
        features: Features,
        folds: Sequence[Fold],
        trial_log: Callable[[str], TrialLog] | None = None,
    ) -> Fit:
        """Search and fit on the utterances of `folds` alone.

        `trial_log` gives the log for the trials with ``global`` or ``speaker`` scaling. Without
        it, as for an outer fold, no trial is kept.
        """
        settings, variants, pieces = self.settings, features.variants, features.pieces
        decision = decision_for(variants.source.take(rows_in(folds)), settings)
        targets = decision.task.targets(variants.corpus.labels)[pieces.owners]
        rows, names = variants.rows(pieces, decision), dict[str, str]()
        problem = Problem(
            decision.task, targets, rows, folds, settings.seed, paired=variants.has_sampled_copies
        )

        def search(problem: Problem, scaling: str) -> Tuned:
            evaluators = [
                StreamEvaluator(name, s, features.files[name], problem, self.cache, self.workers)
                for name, s in settings.streams.items()
            ]
            studies = Studies(None, self.name, settings.seed, lambda *_: "")
            if trial_log:
                studies = replace(studies, storage=self.storage, log=trial_log(scaling))
            tuned = tune(evaluators, settings.search, studies)
            names.update({f"{scaling}.{subject}": name for subject, name in studies.names.items()})
            return tuned

        searches = {"global": search(problem, "global")}
        if settings.speaker_scaling:
            scaled = replace(problem, min_speaker_utterances=settings.min_speaker_utterances)
            with doing("with speaker scaling"):
                searches["speaker"] = search(scaled, "speaker")
        head, cv = self._head(decision, features, problem, searches)
        model = Model(
            heads={settings.data.label_column or DEFAULT_HEAD: head},
            frontends={name: stream.frontend for name, stream in settings.streams.items()},
            widths={name: stream.width for name, stream in searches["global"].streams.items()},
            preparation=settings.audio,
            lengths=features.lengths,
            screening=Screening(
                gate=fit_gate(settings, features, problem, self.cache, self.workers),
                answers_silence=_has_silent_class(features, problem),
            ),
            clustering=_fit_clustering(features, problem) if settings.speaker_scaling else None,
        )
        return Fit(model.slimmed(), cv, features, problem, searches, names)

    def _head(
        self,
        decision: Decision,
        features: Features,
        problem: Problem,
        searches: Mapping[str, Tuned],
    ) -> tuple[Head, Predictions]:
        """Give the head and its held-out predictions, which choose its threshold."""
        settings, held_out = (
            self.settings,
            features.variants.source.take(problem.held_out_utterances()),
        )
        answers = Answers(problem.of_utterances(searches["global"].of_pieces))
        cv = Predictions(decision, held_out.utterances, answers)
        head = Head(decision=decision, fusion=searches["global"].fusion, shifts=cv.speaker_shifts())
        if scaled := searches.get("speaker"):
            scaling = SpeakerScaling(
                fusion=scaled.fusion,
                min_utterances=settings.min_speaker_utterances,
                guarded=settings.spare_one_mood,
            )
            head = head.model_copy(update={"speaker_scaling": scaling})
            chosen = head.speakers_to_scale(answers, held_out.speakers)
            cv = replace(
                cv, answers=with_scaled(answers, problem.of_utterances(scaled.of_pieces), chosen)
            )
        if positive := positive_class(
            features.variants.source.take(problem.utterances).labels, settings
        ):
            decision = decision.with_threshold(
                positive, cv.targets, cv.of_labelled(), settings.sensitivity
            )
        return head.model_copy(update={"decision": decision}), replace(cv, decision=decision)


def _fit_clustering(features: Features, problem: Problem) -> Clustering:
    of_pieces = features.files[VOICEPRINT].open().values[problem.originals]
    voiceprints = problem.rows.by_utterance(problem.originals).average(of_pieces)
    training = features.variants.source.take(problem.utterances)
    space = SpeakerSpace.fit(voiceprints, training.speakers, training.labels)
    return Clustering(voiceprint=Voiceprint(), space=space)


def _has_silent_class(features: Features, problem: Problem) -> bool:
    if problem.task.kind != "classification":
        return False
    rows = problem.originals
    classes = Units.of(problem.targets[rows], problem.rows.shares[rows])
    return bool(classes.average(features.pieces.silent[rows, None] * 1.0).max() > 0.5)
