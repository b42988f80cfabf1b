"""How a fitted model does on the test utterances, and under simulated conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.progress import doing
from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, Values, digest
from boaw_mlops.config.settings import Settings
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.errors import BoawError
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.learning.averaging import Units
from boaw_mlops.learning.decision import OK, Answers
from boaw_mlops.learning.scaling import rows_by_speaker
from boaw_mlops.learning.speakers import clustering_quality
from boaw_mlops.learning.tasks import Task
from boaw_mlops.model.ensemble import Member
from boaw_mlops.model.model import VOICEPRINT, Model
from boaw_mlops.training.results import (
    EnsembleResult,
    Predictions,
    Results,
    SpeakerResult,
    StreamResult,
)
from boaw_mlops.training.targets import with_source
from boaw_mlops.training.trainer import Fit
from boaw_mlops.training.variants import (
    CONDITION_VARIANTS,
    Extractor,
    Features,
    Variants,
    condition_sample,
)


def assess(
    fits: Mapping[str, Fit], test: Corpus, extractor: Extractor, *, conditions: bool
) -> dict[str, Results]:
    """Score each target's head, its streams and its members. `test` may be empty."""
    model, settings = next(iter(fits.values())).model, extractor.settings
    features, degraded = extractor.extract(Variants.of(test), model.lengths), None
    conditions &= not model.feature_tables  # The user's features cannot be degraded.
    if conditions and any(test.labels):
        sample = condition_sample(test, np.flatnonzero(list(map(bool, test.labels))), settings)
        variants = Variants(test, {}).with_conditions(sample)
        with doing("simulating conditions"):
            degraded = extractor.extract(variants, model.lengths, model.frontends)
    results = {}
    for target, own in settings.by_target().items():
        fit, labels = fits[target], test.for_target(target)
        assessor, robustness = Assessor(fit.model, with_source(features, labels), extractor), {}
        if degraded:
            robustness = _test_conditions(replace(assessor, features=with_source(degraded, labels)))
        elif conditions:
            robustness = _cv_conditions(fit)
        results[target] = _results(fit, own, assessor, robustness)
    return results


def _results(
    fit: Fit, settings: Settings, assessor: "Assessor", robustness: Mapping[str, Predictions]
) -> Results:
    search = fit.searches.get("speaker", fit.searches["global"])
    return Results(
        settings=settings,
        training=fit.features.variants.source,
        folds=fit.problem.utterance_folds,
        model=fit.model,
        streams={name: assessor.with_test(name, stream) for name, stream in search.streams.items()},
        fusion_trials=search.fusion_trials,
        cv=fit.cv,
        test=assessor.predictions(assessor.features.variants.source.speakers),
        robustness=robustness,
        speakers=assessor.without_speakers(),
        warnings=[warning for stream in search.streams.values() for warning in stream.warnings],
        globally_scaled=fit.searches["global"].streams,
        studies=fit.studies,
    )


def _test_conditions(assessor: "Assessor") -> dict[str, Predictions]:
    variants, answers = assessor.features.variants, assessor.answers()
    decision, found = assessor.model.head.decision, {}
    for name, number in CONDITION_VARIANTS.items():
        rows = np.flatnonzero(variants.numbers == number)
        found[name] = Predictions(
            decision, variants.corpus.take(rows).utterances, answers.take(rows)
        )
    return {name: each for name, each in found.items() if each.speakers}


def _cv_conditions(fit: Fit) -> dict[str, Predictions]:
    """Without test labels, the conditions were among the rows that the search held out."""
    features, problem, found = fit.features, fit.problem, {}
    status = fit.model.screen(features.frames(), features.pieces)
    assert status is not None
    of_pieces = Answers(fit.searches["global"].of_pieces, status[problem.held_out])
    for name, number in CONDITION_VARIANTS.items():
        if len(places := problem.places(number)):
            clips = features.variants.source.take(problem.held_out_utterances(number))
            answers = of_pieces.take(places).averaged(
                problem.rows.by_utterance(problem.held_out[places])
            )
            found[name] = Predictions(fit.cv.decision, clips.utterances, answers)
    return found


@dataclass(frozen=True)
class Assessor:
    """Asks a model as a server would, but keeps each member's outputs in the cache."""

    model: Model
    features: Features
    extractor: Extractor

    def answers(self, speakers: Sequence[str] = ()) -> Answers:
        """Speaker scaling uses these `speakers`, which need not be those of the manifest."""
        return self.model.head.answer(self._outputs, self.features.pieces, self._status, speakers)

    def predictions(self, speakers: Sequence[str] = ()) -> Predictions:
        utterances = self.features.variants.corpus.utterances
        return Predictions(self.model.head.decision, utterances, self.answers(speakers))

    def without_speakers(self) -> SpeakerResult | None:
        """Give what a model with speaker scaling answers when it is told no speakers."""
        if self.model.clustering is None or not (corpus := self.features.variants.corpus):
            return None
        voiceprints = self.features.files[VOICEPRINT].open()
        found = self.model.clustering.speakers(voiceprints, self.features.pieces, self._status)
        quality = clustering_quality(corpus.speakers, found)
        return SpeakerResult(self.predictions(found), self.predictions(), quality)

    def with_test(self, name: str, stream: StreamResult) -> StreamResult:
        """Add each member's outputs. Unlike the head, members decline nothing."""
        scaling, speakers = self.model.head.speaker_scaling, self.features.variants.corpus.speakers
        scaled = rows_by_speaker(speakers, scaling.min_utterances) if scaling else []
        utterances = Units.of_pieces(self.features.pieces, self._status == OK)

        def tested(ensemble: EnsembleResult) -> EnsembleResult:
            outputs = self._outputs(name, ensemble.members, list(map(utterances.rows_of, scaled)))
            return replace(ensemble, test=np.stack(list(map(utterances.average, outputs))))

        return stream.with_each(tested)

    @cached_property
    def _status(self) -> Array | None:
        if not self.features.files:
            return np.empty(0, object)
        return self.model.screen(self.features.frames(), self.features.pieces)

    def _outputs(self, stream: str, members: Sequence[Member], scaled: Sequence[Array]) -> Array:
        """Serve as the head's `MemberOutputs`."""
        task, cache, workers = self.model.head.task, self.extractor.cache, self.extractor.workers
        if not self.features.files:
            return np.empty((len(members), 0, task.n_outputs))
        predict = partial(_predict, task, self.features.files[stream], scaled, cache)
        sent: list[Member | str] = list(members)
        if workers.remote:  # A cluster gets a member by its key in the cache, where it is put once.
            sent = [digest(member) for member in members]
            for key, member in zip(map(str, sent), members, strict=True):
                cache.get_or_compute("members", key, Member, member.model_copy)
        return np.stack(workers.map(predict, sent, f"asking {stream}", "members"))


def _predict(
    task: Task, frames: FrameFile, scaled: Sequence[Array], cache: Cache, sent: Member | str
) -> Array:
    def compute() -> Values:
        member = sent if isinstance(sent, Member) else cache.get("members", sent, Member)
        if member is None:
            raise BoawError(
                f"A worker cannot use the member {cache.path('members', name)}. It was deleted or "
                "damaged during the job. The same command resumes from here."
            )
        return Values(values=member.predict(task, frames.open(), scaled))

    name = sent if isinstance(sent, str) else digest(sent)
    key = digest(scoring_digest(), task.kind, name, frames.key, scaled)
    return cache.get_or_compute("scores", key, Values, compute).values
