"""The finished model's one meeting with the test utterances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boaw_mlops.base.cache import Cache
from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, Record, digest
from boaw_mlops.base.workers import Workers
from boaw_mlops.corpus.utterances import Corpus
from boaw_mlops.frontends.frames import FrameFile
from boaw_mlops.learning.speakers import clustering_quality
from boaw_mlops.model.ensemble import Fusion, Member
from boaw_mlops.model.predictor import VOICEPRINT, Model, prefer_groups
from boaw_mlops.training.results import EnsembleResult, Predictions, SpeakerResult, StreamResult
from boaw_mlops.training.tuning import Tuned


class _Outputs(Record):
    values: Array


@dataclass(frozen=True)
class Exam:
    model: Model
    corpus: Corpus
    frames: Mapping[str, FrameFile]
    cache: Cache
    workers: Workers

    def predictions(self) -> tuple[Predictions, SpeakerResult | None]:
        """Give the model's outputs and, with speaker scaling, those without speaker IDs."""
        task, utterances, scaling = self.model.task, self.corpus.utterances, self.model.by_speaker
        single = Predictions(task, utterances, self._fused(self.model.fusion, ()))
        if scaling is None or not utterances:
            return single, None

        def scaled(groups: Sequence[Array]) -> Predictions:
            outputs = prefer_groups(single.outputs, self._fused(scaling.fusion, groups), groups)
            return Predictions(task, utterances, outputs)

        found = scaling.find_speakers(self.frames[VOICEPRINT].open())
        quality = clustering_quality(self.corpus.speakers, np.array(found, dtype=int))
        return scaled(self._groups), SpeakerResult(scaled(scaling.groups(found)), single, quality)

    def stream(self, name: str, main: Tuned, plain: Tuned, width: int) -> StreamResult:
        stream = main.streams[name]
        finalists = [
            EnsembleResult(f.params, f.members, f.cv, self._outputs(name, f.members, self._groups))
            for f in stream.finalists
        ]
        return StreamResult(
            weight=main.weights[name],
            trials=stream.trials,
            chosen=finalists[stream.choice],
            finalists=finalists,
            width=width,
            globally_scaled=plain.streams[name].chosen.members,
        )

    @cached_property
    def _groups(self) -> list[Array]:
        return self.model.by_speaker.groups(self.corpus.speakers) if self.model.by_speaker else []

    def _fused(self, fusion: Fusion, groups: Sequence[Array]) -> Array:
        outputs = {n: self._outputs(n, s.members, groups) for n, s in fusion.streams.items()}
        return fusion.combine({name: each.mean(axis=0) for name, each in outputs.items()})

    def _outputs(self, stream: str, members: Sequence[Member], groups: Sequence[Array]) -> Array:
        """Give (n_members, n_utterances, n_outputs)."""
        if not self.corpus:
            return np.empty((len(members), 0, len(members[0].calibration.bias)))
        frames = self.frames[stream]

        def predict(member: Member) -> Array:
            def compute() -> _Outputs:
                vectors = member.encoder.encode(frames.open())
                return _Outputs(values=member.predict(self.model.task, vectors, groups))

            key = digest(scoring_digest(), self.model.task, member, frames.key, groups)
            return self.cache.get_or_compute("scores", key, _Outputs, compute).values

        return np.stack(self.workers.map(predict, members, f"{stream}: test"))
